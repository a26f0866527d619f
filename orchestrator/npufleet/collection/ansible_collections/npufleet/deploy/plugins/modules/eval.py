"""Runs as the action `task`. Its page is eval.yml."""
