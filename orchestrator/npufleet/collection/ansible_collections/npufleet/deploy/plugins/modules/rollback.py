"""Runs as the action `task`. Its page is rollback.yml."""
