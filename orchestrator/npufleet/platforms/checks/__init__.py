"""Checks of a model against one backend of one board."""
