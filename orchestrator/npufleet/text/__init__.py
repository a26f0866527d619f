"""Text as users write it: files, YAML, templates and durations."""
