"""Runs as the action `task`. Its page is verify.yml."""
