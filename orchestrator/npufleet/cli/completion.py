"""Shell completion of board and group names."""

from __future__ import annotations

import re

import click

from npufleet.errors import DeployError


def complete_boards(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Complete the last term of a pattern, from the inventory that the command line names so far."""
    from npufleet.inventory import Inventory

    try:
        inventory = Inventory.load(*(context.params.get("login_inventory") or ()))
    except DeployError:
        return []
    last = re.split(r"[,:!&]", typed)[-1]
    names = dict.fromkeys([*(board.name for board in inventory.boards), *inventory.groups])
    return [typed.removesuffix(last) + name for name in names if name.startswith(last) and name.isprintable()]
