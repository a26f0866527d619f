"""The `deploy` command: options in, tables and progress out."""

from npufleet.cli.app import main, program

__all__ = ["main", "program"]
