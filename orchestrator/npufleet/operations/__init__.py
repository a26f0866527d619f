"""What deploy can do, each on one board."""
