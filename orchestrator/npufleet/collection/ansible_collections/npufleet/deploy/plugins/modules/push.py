"""Runs as the action `task`. Its page is push.yml."""
