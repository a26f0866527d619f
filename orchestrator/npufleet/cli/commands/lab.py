"""`lab`."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from npufleet import samples
from npufleet.cli.options import json_option
from npufleet.cli.tables import show_line
from npufleet.cli.terminal import console, say, wrapped
from npufleet.errors import FileError, UsageError, suggestion
from npufleet.lab import DEMO_BOARDS, Lab, fixture_names
from npufleet.results.document import Run
from npufleet.results.records import Result

# Marks a folder as a lab's, and is locked while that runs.
_MARK = ".lab"


@dataclass(frozen=True, kw_only=True)
class LabBoard(Result):
    fixture: str
    inventory: str


@click.command(params=[json_option()])
@click.argument("fixtures", metavar="[KIND]...", nargs=-1)
@click.option(
    "--folder",
    default="deploy-lab",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where the boards keep their files (deploy-lab).",
)
def lab(fixtures: tuple[str, ...], folder: Path, as_json: bool) -> int:
    """Start simulated boards and write their inventory, to try any command. Ctrl-C stops them.

    Each KIND adds a board (imx8mp imx93 genio700). Their commands run as you, on this computer, and
    their times say nothing about any board.
    """
    if os.name != "posix":
        raise UsageError("the simulated boards need Linux or macOS", "On Windows, run the lab under WSL.")
    boards = _named(fixtures) or DEMO_BOARDS
    with _claimed(folder), Lab(folder, boards) as running, contextlib.suppress(KeyboardInterrupt):
        for note in running.notes:
            say("warning", note)
        inventory = str(running.inventory_path)
        if as_json:
            results = (
                LabBoard(board=name, simulated=True, fixture=fixture, inventory=inventory)
                for name, fixture in boards.items()
            )
            click.echo(Run(command="lab", results=tuple(results)).to_json())
        else:
            _show(list(boards), inventory, folder)
        threading.Event().wait()
    return 0


def _named(fixtures: Sequence[str]) -> dict[str, str]:
    known, counts, boards = fixture_names(), Counter[str](), {}
    for fixture in fixtures:
        if fixture not in known:
            hint = suggestion(fixture, known) or f"It has: {', '.join(known)}."
            raise UsageError(f"the lab has no board of the kind '{fixture}'", hint)
        counts[fixture] += 1
        boards[f"{fixture}-{counts[fixture]:02}"] = fixture
    return boards


@contextlib.contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Hold the folder, and put the samples in it. The lab must never write over a user's inventory or key."""
    import fcntl

    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            if os.listdir(folder) and not (folder / _MARK).exists():
                raise FileError(folder, "holds other files", "Name a new folder with --folder.")
            fcntl.flock(stack.enter_context((folder / _MARK).open("a")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            for sample in (samples.DETECTOR_TFLITE, samples.PHOTO):
                if not (folder / sample.name).exists():
                    shutil.copyfile(sample, folder / sample.name)
        except BlockingIOError:
            raise FileError(folder, "a lab is running there", "Use that one, or give --folder.") from None
        except OSError as fault:
            raise FileError(
                folder, f"cannot hold a lab: {fault.strerror}", "Give another --folder."
            ) from None
        yield


def _show(boards: Sequence[str], inventory: str, folder: Path) -> None:
    model, photo = (
        shlex.quote(str(folder / sample.name)) for sample in (samples.DETECTOR_TFLITE, samples.PHOTO)
    )
    show_line(wrapped(f"Simulated boards are up: {', '.join(boards)}", console().width))
    show_line("In another terminal, in this folder:\n")
    show_line(f"  export DEPLOY_INVENTORY={shlex.quote(inventory)}")
    show_line(f"  deploy facts\n  deploy verify {model} {photo}\n")
    show_line("Ctrl-C stops them. Their releases are kept for the next start.")
