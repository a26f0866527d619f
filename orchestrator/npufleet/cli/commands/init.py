"""`init`."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import json_option
from npufleet.cli.tables import show_line
from npufleet.errors import FileError
from npufleet.inventory import starter_text
from npufleet.inventory.sources import default_sources
from npufleet.local_paths import write_file
from npufleet.results.boards import ChangeResult
from npufleet.results.document import Run


@click.command(params=[json_option()])
@click.argument("addresses", metavar="[ADDRESS]...", nargs=-1)
@click.option(
    "-i", "--inventory", default="inventory.yml", metavar="PATH", help="Where to write it (inventory.yml)."
)
def init(addresses: tuple[str, ...], inventory: str, as_json: bool) -> int:
    """Write a first inventory: of the board at each ADDRESS (root@192.168.1.7), or else of this computer."""
    is_folder = os.path.isdir(inventory) or inventory.endswith(("/", os.sep))
    path = Path(inventory, "boards.yml") if is_folder else Path(inventory)
    if path.exists():
        raise FileError(path, "exists already", "Edit it, or name another file with -i.")
    write_file(path, starter_text(*addresses).encode())
    is_default = default_sources()[:1] == [os.path.normpath(inventory)]
    ping = "deploy ping" if is_default else f"deploy ping -i {shlex.quote(inventory)}"
    advice = "Try" if addresses else "Add your boards, then try"
    run = Run(
        command="init", options={"inventory": str(path)}, results=(ChangeResult(board=None, changed=True),)
    )
    return Invocation(as_json).present(run, lambda _: show_line(f"Wrote {path}. {advice}: {ping}"))
