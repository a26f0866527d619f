"""`demo`."""

from __future__ import annotations

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import click

from npufleet import samples
from npufleet.cli.commands.report import write_own_report
from npufleet.cli.commands.run import show_run
from npufleet.cli.invocation import Invocation
from npufleet.cli.options import model_options, output_options
from npufleet.errors import UsageError
from npufleet.fleet import Fleet
from npufleet.lab import Lab
from npufleet.operations.request import ModelOptions
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import ModelResult


@click.command()
@click.argument("model", required=False, type=click.Path(path_type=Path))
@click.argument("photos", metavar="[PHOTO]...", nargs=-1)
@output_options
@model_options()
def demo(call: Invocation, model: Path | None, photos: tuple[str, ...], options: ModelOptions) -> int:
    """Run a model on three simulated boards, over SSH on this computer. It needs no set-up.

    With no MODEL it finds machine parts on a drawn belt. The inference is real, and runs on this
    computer's CPU, so its times say nothing about any board.
    """
    if os.name != "posix":
        raise UsageError("the simulated boards need Linux or macOS", "On Windows, run the demo under WSL.")

    def job(fleet: Fleet) -> Run[ModelResult]:
        return fleet.run(model or samples.DETECTOR_TFLITE, photos or samples.PHOTO, out=call.out, **options)

    with tempfile.TemporaryDirectory(prefix="deploy-demo-") as folder, Lab(folder) as lab:
        source = options.get("source")
        if source and os.path.isfile(source) and os.access(source, os.R_OK):
            for board in lab.boards.values():
                board.add_source(source)
        run = replace(call, inventory=(str(lab.inventory_path),)).outcome(job)
        notes = [Finding("lab-limit", "warning", note) for note in lab.notes]
    run = replace(run, command="demo", findings=(*run.findings, *notes))
    if run.folder and not call.out:
        run = replace(run, folder=_renamed(run.folder))
    if run.folder:
        RunFolder(run.folder).save(run)
    code = call.present(run, show_run)
    write_own_report(run.folder)
    return code


def _renamed(folder: Path) -> Path:
    """Move a run's files to a new folder that is named after `demo`."""
    claimed = RunFolder.create(None, "demo").path
    for entry in list(folder.iterdir()):
        entry.replace(claimed / entry.name)
    folder.rmdir()
    return claimed
