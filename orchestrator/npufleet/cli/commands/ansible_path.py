"""`ansible-path`."""

from __future__ import annotations

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import json_option
from npufleet.local_paths import COLLECTIONS
from npufleet.results.document import Run
from npufleet.results.records import Result


@click.command("ansible-path", params=[json_option()])
def ansible_path(as_json: bool) -> int:
    """Print the folder that holds the collection npufleet.deploy, for ANSIBLE_COLLECTIONS_PATH."""
    run = Run[Result](command="ansible-path", options={"path": str(COLLECTIONS)})
    return Invocation(as_json).present(run, lambda _: click.echo(COLLECTIONS))
