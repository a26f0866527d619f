"""Releases on a board: `push`, `status` and `rollback`."""
