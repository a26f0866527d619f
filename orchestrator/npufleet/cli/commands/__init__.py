"""The commands, with the tables that show their results."""
