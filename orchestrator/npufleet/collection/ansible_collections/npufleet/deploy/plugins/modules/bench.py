"""Runs as the action `task`. Its page is bench.yml."""
