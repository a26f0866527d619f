"""`demo`."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from npufleet import samples
from npufleet.cli.commands.run import show_found, show_run
from npufleet.cli.invocation import Invocation
from npufleet.cli.options import output_options, parameters, take
from npufleet.cli.terminal import say
from npufleet.errors import UsageError
from npufleet.execution.login_options import LoginOptions
from npufleet.lab import Lab
from npufleet.operations.run import RunModel
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import ModelResult

_LEFT_OUT = ("model", "inputs", "runs", "raw", "every", "frames", "camera", "watch")


@click.command(params=[*parameters(RunModel, without=_LEFT_OUT), *output_options()])
@click.argument("model", required=False, type=click.Path(path_type=Path))
@click.argument("photos", metavar="[PHOTO]...", nargs=-1)
def demo(model: Path | None, photos: tuple[str, ...], **values: Any) -> int:
    """Run a model on three simulated boards, over SSH on this computer. It needs no set-up.

    With no MODEL it finds machine parts on a drawn belt. The inference is real, and runs on this
    computer's CPU, so its times say nothing about any board.
    """
    if os.name != "posix":
        raise UsageError("the simulated boards need Linux or macOS", "On Windows, run the demo under WSL.")
    call = Invocation.take(values)
    operation = take(
        RunModel, {**values, "model": model or samples.DETECTOR_TFLITE, "inputs": photos or samples.PHOTO}
    )
    with tempfile.TemporaryDirectory(prefix="deploy-demo-") as folder, Lab(folder) as lab:
        source = operation.source
        if source and os.path.isfile(source) and os.access(source, os.R_OK):
            for board in lab.boards.values():
                board.add_source(source)
        run = replace(call, login=LoginOptions(inventory=str(lab.inventory_path))).execute(operation)
    run = _explained(replace(run, command="demo"), lab.notes)
    if run.folder and not call.out:
        run = replace(run, folder=_renamed(run.folder))
    if run.folder:
        RunFolder(run.folder).save(run)
    code = call.present(run, show_run, show_found)
    if run.ok:
        _say_what_next(run, own_model=model is not None)
    return code


def _explained(run: Run[ModelResult], limits: list[str]) -> Run[ModelResult]:
    """Where the lab could not build the NPUs, advice about a board's image would mislead."""
    if not limits:
        return run
    hint = "With gcc or clang installed, the demo simulates their NPUs too."
    notes = [Finding("lab-limit", "warning", limit, hint) for limit in limits]
    results = [
        replace(result, findings=tuple(kept for kept in result.findings if kept.code != codes.NPU_NOT_USED))
        for result in run.results
    ]
    return replace(run, findings=(*run.findings, *notes), results=tuple(results))


def _say_what_next(run: Run[ModelResult], own_model: bool) -> None:
    picture = next((item.picture for result in run.results for item in result.inputs if item.picture), None)
    if run.folder and picture:
        say("next", f"open {run.folder / picture}")
    if not own_model:
        say("next", "try your own model: `deploy demo MODEL PHOTO`")
    say("next", "try a real board: `deploy run --board root@ADDRESS MODEL PHOTO`")


def _renamed(folder: Path) -> Path:
    """Move a run's files to a new folder that is named after `demo`."""
    claimed = RunFolder.create(None, "demo").path
    for entry in list(folder.iterdir()):
        entry.replace(claimed / entry.name)
    folder.rmdir()
    return claimed
