"""`push`, `status` and `rollback`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click
from rich.text import Text

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import Duration, fleet_options, gate_options, lock_timeout_option, model_options
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    short_hash,
    show_table,
    size,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import text
from npufleet.inference.gates import GateOptions
from npufleet.inference.request import ModelOptions
from npufleet.results.document import Run
from npufleet.results.records import typical_ms
from npufleet.results.releases import PushResult, StatusResult


@click.command()
@click.argument("model")
@click.option("--name", metavar="NAME", help="The release's name (the file's stem).")
@click.option("--check", is_flag=True, help="Only say what would change.")
@click.option("--serial", metavar="SIZES", help="Roll out in batches, such as 1,25%.")
@click.option("--verify", metavar="INPUT", multiple=True, help="Verify on each board before the switch.")
@gate_options
@click.option("--stop", metavar="CMD", help="Stops your application, which frees the NPU.")
@click.option("--start", metavar="CMD", help="Starts it again, on every outcome.")
@click.option("--health", metavar="CMD", help="Must succeed after the switch.")
@click.option("--health-timeout", "health_timeout_s", type=Duration("s"), help="How long to repeat it (30s).")
@lock_timeout_option
@fleet_options(must_be_told=True)
@model_options()
def push(
    call: Invocation,
    model: str,
    verify: tuple[str, ...],
    gates: GateOptions,
    options: ModelOptions,
    **rest: Any,
) -> int:
    """Make MODEL each board's current release of its name. An unchanged file is not sent again.

    With --serial, --verify, a gate or an application command it is a rollout: a failure on any board stops
    it, and every board that it switched gets back what it had.
    """
    return call.perform(
        lambda fleet: fleet.push(model, verify=verify or None, out=call.out, **gates, **options, **rest),
        show_push,
    )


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
    columns: dict[str, Callable[[PushResult], object]] = {
        "Board": board_cell,
        ">Batch": lambda it: it.batch,
        "Status": _outcome,
        "SHA-256": lambda it: short_hash(it.model.sha256 if it.model else None),
        "Backend": lambda it: backend_cell(it.backend),
        "NPU": lambda it: verdict_cell(it.verify.npu) if it.verify else None,
        "Answer": lambda it: it.verify.agreement.verdict if it.verify and it.verify.agreement else None,
        ">ms": lambda it: milliseconds(typical_ms(it.verify.timing)) if it.verify else None,
        ">Sent": lambda it: None if it.check else size(it.sent_bytes),
        "Path": lambda it: None if it.rollout else it.path,
    }
    filled = {name: cell for name, cell in columns.items() if any(cell(it) is not None for it in run.results)}
    show_table(list(filled), [[cell(it) for cell in filled.values()] for it in run.results])


def _outcome(result: PushResult) -> Text:
    if result.rollout is None:
        changed = "would change" if result.check else "changed"
        return status_cell(result, changed if result.changed else "unchanged")
    words = result.rollout.replace("-", " ")
    if result.status in ("ok", "skipped"):
        return text(words, "green" if result.status == "ok" else "yellow")
    return status_cell(result) + text(f", {words}")


def _show_status(run: Run[StatusResult]) -> None:
    rows: list[tuple[object, ...]] = []
    for result in run.results:
        if not result.models:
            rows.append((board_cell(result), status_cell(result, "no releases")))
        for it in result.models:
            digest = short_hash(it.sha256) if it.intact else text("damaged", "bold red")
            if it.intact and it.name in result.drifted:
                digest = text(f"{digest} (drifted)", "yellow")
            earlier = "\n".join(before[:12] for before in it.history) or None
            rows.append((board_cell(result), it.name, digest, it.backend, earlier, it.path))
    show_table(["Board", "Release", "SHA-256", "Backend", "Before it", "Path"], rows)
