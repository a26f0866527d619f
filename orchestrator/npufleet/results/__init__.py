"""Typed records, findings, the run folder and statistics."""
