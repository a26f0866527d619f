"""`push`, `status` and `rollback`."""

from __future__ import annotations

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import fleet_options, model_options
from npufleet.cli.tables import backend_cell, board_cell, short_hash, show_table, size, status_cell
from npufleet.cli.terminal import text
from npufleet.operations.request import ModelOptions
from npufleet.results.document import Run
from npufleet.results.releases import PushResult, StatusResult


@click.command()
@click.argument("model")
@click.option("--name", metavar="NAME", help="The release's name (the file's stem).")
@fleet_options(must_be_told=True)
@model_options("conf", "iou", "timeout_s")
def push(call: Invocation, model: str, name: str | None, options: ModelOptions) -> int:
    """Make MODEL each board's current release of its name. An unchanged file is not sent again."""
    return call.perform(lambda fleet: fleet.push(model, name=name, out=call.out, **options), show_push)


@click.command()
@fleet_options()
def status(call: Invocation) -> int:
    """List each board's current releases, and those before them."""
    return call.perform(lambda fleet: fleet.status(out=call.out), _show_status)


@click.command()
@click.argument("name")
@click.option("--to", metavar="HASH", help="The start of a model's SHA-256, as `status` lists it.")
@fleet_options(must_be_told=True)
def rollback(call: Invocation, name: str, to: str | None) -> int:
    """Make the release before the current one of NAME current again."""
    return call.perform(lambda fleet: fleet.rollback(name, to=to, out=call.out), show_push)


def show_push(run: Run[PushResult]) -> None:
    rows = [
        (
            board_cell(it),
            status_cell(it, "changed" if it.changed else "unchanged"),
            short_hash(it.model.sha256 if it.model else None),
            backend_cell(it.backend),
            size(it.sent_bytes),
            it.path,
        )
        for it in run.results
    ]
    show_table(["Board", "Status", "SHA-256", "Backend", ">Sent", "Path"], rows)


def _show_status(run: Run[StatusResult]) -> None:
    rows: list[tuple[object, ...]] = []
    for result in run.results:
        if not result.models:
            rows.append((board_cell(result), status_cell(result, "no releases")))
        for it in result.models:
            digest = short_hash(it.sha256) if it.intact else text("damaged", "bold red")
            earlier = "\n".join(before[:12] for before in it.history) or None
            rows.append((board_cell(result), it.name, digest, it.backend, earlier, it.path))
    show_table(["Board", "Release", "SHA-256", "Backend", "Before it", "Path"], rows)
