"""A run's page that an open browser loads again whenever the run is repeated."""

from __future__ import annotations

from pathlib import Path

from npufleet.local_paths import write_file
from npufleet.results.folder import REPORT
from npufleet.results.stored import read_run

# assets/following.js asks for this name.
_STAMP = "report-turn.js"


def write_following(folder: Path, turn: int) -> Path:
    from npufleet.report.page import render

    path = folder / REPORT
    write_file(path, render([read_run(folder)], turn).encode())
    write_file(folder / _STAMP, f"window.latestTurn = {turn};\n".encode())
    return path


def stop_following(folder: Path) -> None:
    """Call this once a plain page has taken the other's place."""
    (folder / _STAMP).unlink(missing_ok=True)
