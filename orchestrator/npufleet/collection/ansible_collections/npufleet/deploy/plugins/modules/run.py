"""Runs as the action `task`. Its page is run.yml."""
