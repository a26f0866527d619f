"""The `deploy` command: options in, tables and progress out."""

from npufleet.cli.app import main

__all__ = ["main"]
