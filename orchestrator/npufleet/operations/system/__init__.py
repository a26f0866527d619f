"""Commands, files and services on a board."""
