"""Each command's display, and the few commands that are not an operation."""

from __future__ import annotations

import click

from npufleet.commands import COMMANDS


def find_command(name: str) -> click.Command:
    """Import a command's module, and give the command."""
    values = vars(COMMANDS[name].load("cli.commands")).values()
    return next(value for value in values if isinstance(value, click.Command) and value.name == name)
