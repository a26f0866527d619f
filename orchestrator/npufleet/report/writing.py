"""Reports, by the name of their format."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path

from npufleet.local_paths import write_file
from npufleet.results.stored import StoredRun

# Format -> its module here, and its suffix.
FORMATS = {
    "html": ("page", ".html"),
    "csv": ("spreadsheet", ".csv"),
    "markdown": ("markdown", ".md"),
    "junit": ("junit", ".xml"),
}


def render(runs: Sequence[StoredRun], form: str) -> str:
    text: str = importlib.import_module(f"{__package__}.{FORMATS[form][0]}").render(runs)
    return text


def write_report(runs: Sequence[StoredRun], form: str, path: Path) -> None:
    text = render(runs, form)
    # Without the mark, Excel reads anything beyond ASCII in a legacy code page.
    write_file(path, text.encode("utf-8-sig" if form == "csv" and not text.isascii() else "utf-8"))
