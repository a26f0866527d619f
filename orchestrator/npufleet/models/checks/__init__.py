"""Checks of a model that hold on every board."""
