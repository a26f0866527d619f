"""A module or package per command: its options, and its work before, on and after the boards."""
