"""A board's live agent: start it, call it, move files."""
