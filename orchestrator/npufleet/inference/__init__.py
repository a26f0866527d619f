"""A model on one board: choose a backend, compile, load, feed, gather evidence, compare answers."""
