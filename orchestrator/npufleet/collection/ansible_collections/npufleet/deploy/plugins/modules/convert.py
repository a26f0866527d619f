"""Runs as the action `task`. Its page is convert.yml."""
