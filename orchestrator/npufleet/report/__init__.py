"""Stored runs as HTML, Markdown, CSV and JUnit."""
