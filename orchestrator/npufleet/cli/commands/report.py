"""`report`."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

import click

from npufleet.cli.display import open_option, quiet_option
from npufleet.cli.options import json_option
from npufleet.cli.own_report import point_to_report
from npufleet.cli.terminal import show_json
from npufleet.errors import FileError, UsageError
from npufleet.report.writing import FORMATS, render, write_report
from npufleet.results.document import Run
from npufleet.results.folder import DOCUMENT, RunFolder, distinct_places
from npufleet.results.records import Result
from npufleet.results.stored import StoredRun, read_run

_BY_SUFFIX = {suffix: form for form, (_, suffix) in FORMATS.items()} | {
    ".htm": "html",
    ".markdown": "markdown",
}
# Any other name is a folder's, which may well hold a dot, as v1.2 does.
_FILE_SUFFIXES = (*_BY_SUFFIX, ".txt", ".json")


@dataclass(frozen=True, kw_only=True)
class ReportResult(Result):
    path: str
    format: str


@click.command(params=[json_option(), open_option(), quiet_option()])
@click.argument("places", metavar="RUN...", nargs=-1, required=True)
@click.option("--format", "form", type=click.Choice(list(FORMATS)), help="By the suffix of --out, else html.")
@click.option("-o", "--out", metavar="PATH", help="A folder, a file such as a.html, or - for stdout.")
@click.option("--trend", is_flag=True, help="Chart the runs by date, and say where each regression began.")
def report(places: tuple[str, ...], form: str | None, out: str | None, trend: bool, as_json: bool) -> int:
    """Render stored runs of any command. RUN is a run's folder, or its result.json.

    The HTML is one file that works offline. Several runs make one report, in the current folder.
    """
    if out == "-" and as_json:
        raise UsageError("--json and --out - both want stdout", "Give --out a file.")
    if trend:
        from npufleet.cli.commands.trend import report_trend

        if (form or _BY_SUFFIX.get(Path(out or "").suffix.lower(), "html")) != "html":
            raise UsageError("a trend is an HTML page", "For its regressions as data, add --json.")
        into_folder = out != "-" and (not out or _is_folder(out))
        return report_trend(
            places, os.path.join(out or "", "trend.html") if into_folder else str(out), as_json
        )
    runs = [read_run(place) for place in distinct_places(places)]
    form = form or _BY_SUFFIX.get(Path(out or "").suffix.lower(), "html")
    if out == "-":
        if hasattr(sys.stdout, "reconfigure"):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        sys.stdout.write(render(runs, form))
        return 0
    folder = Path(out) if out and _is_folder(out) else None
    path = _destination(runs, form, out, folder)
    own = folder if folder and _may_record(folder, runs) else None
    write_report(runs, form, path)
    run = Run(command="report", folder=own, results=(ReportResult(board=None, path=str(path), format=form),))
    if own:
        RunFolder(own).save(run)
    if as_json:
        show_json(run)
    point_to_report(path)
    return 0


def _is_folder(out: str) -> bool:
    if os.path.exists(out):
        return os.path.isdir(out)
    return out.endswith(("/", os.sep)) or Path(out).suffix.lower() not in _FILE_SUFFIXES


def _may_record(folder: Path, runs: list[StoredRun]) -> bool:
    """Whether the folder gets a document of its own. One of the runs' folders gets only the report."""
    document = folder / DOCUMENT
    if not os.path.exists(document):
        return True
    if any(document.samefile(stored.path) for stored in runs):
        return False
    if read_run(folder).run.command != "report":
        raise FileError(folder, "holds another run", "Choose a new folder for --out.")
    return True


def _destination(runs: list[StoredRun], form: str, out: str | None, folder: Path | None) -> Path:
    name = "report" + FORMATS[form][1]
    if folder or not out:
        return (folder or (runs[0].folder if len(runs) == 1 else Path())) / name
    path = Path(out)
    if os.path.exists(out) and not os.path.isfile(out):
        raise UsageError(f"{out} is not a plain file", "For stdout, use --out -.")
    if path.suffix.lower() == ".json" or (
        path.exists() and any(path.samefile(stored.path) for stored in runs)
    ):
        raise UsageError(f"{out} would be taken for a run, or replace one", f"Name a file such as {name}.")
    return path
