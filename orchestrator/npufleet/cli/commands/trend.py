"""`report --trend`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import click

from npufleet.cli.notes import show_notes
from npufleet.cli.own_report import point_to_report
from npufleet.cli.tables import show_line
from npufleet.cli.terminal import console, show_json, wrapped
from npufleet.errors import UsageError
from npufleet.grouping import grouped
from npufleet.local_paths import write_file
from npufleet.report.trend import page
from npufleet.report.trend.reading import CHARTED, read_runs
from npufleet.report.trend.regressions import Regression, regressions_of
from npufleet.report.trend.series import series_of
from npufleet.results.comparison import Difference
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.records import Result
from npufleet.text.words import plural, short_list

_MOST_LINES = 24


@dataclass(frozen=True, kw_only=True)
class RegressionEntry:
    """`began` and `ended` name runs. `tags` and `differences` are those of the run at which it began."""

    board: str
    simulated: bool
    model: str
    setting: str
    measure: str
    message: str
    began: str
    ended: str | None
    confirmed: bool
    tags: dict[str, str]
    differences: tuple[Difference, ...]


@dataclass(frozen=True, kw_only=True)
class TrendResult(Result):
    path: str
    format: str = "html"
    runs: int
    regressions: tuple[RegressionEntry, ...]


def report_trend(places: Sequence[str], out: str, as_json: bool) -> int:
    """Write the page to the file `out`, or for `-` to stdout, and name the open regressions."""
    if out.lower().endswith(".json") or (os.path.exists(out) and not os.path.isfile(out)):
        raise UsageError(f"{out} cannot take the page", "Name a file such as trend.html, or - for stdout.")
    runs, faults = read_runs(places)
    series = series_of(runs)
    if not series:
        nothing = UsageError("these runs hold nothing to chart", f"Name runs of: {', '.join(CHARTED)}.")
        raise faults[0] if faults else nothing
    regressions = [found for one in series for found in regressions_of(one)]
    html = page.render(runs, series, regressions, [fault.message for fault in faults]).encode()
    entries = tuple(map(_entry, regressions))
    run = Run(
        command="report",
        findings=tuple(Finding("run-unread", "warning", f"left out {fault.message}") for fault in faults),
        results=(TrendResult(board=None, path=out, runs=len(runs), regressions=entries),),
    )
    show_notes(run)
    if out == "-":
        click.echo(html, nl=False)
        return 0
    write_file(Path(out), html)
    if as_json:
        show_json(run)
    else:
        _show(regressions, len(runs))
    point_to_report(Path(out))
    return 0


def _entry(found: Regression) -> RegressionEntry:
    return RegressionEntry(
        board=found.series.board,
        simulated=found.series.simulated,
        model=found.series.model,
        setting=found.series.setting,
        measure=found.measure,
        message=found.words,
        began=found.began.run.name,
        ended=found.ended.run.name if found.ended else None,
        confirmed=found.confirmed,
        tags=found.began.run.tags,
        differences=found.changes,
    )


def _show(regressions: Sequence[Regression], runs: int) -> None:
    standing = [found for found in regressions if not found.ended]
    lines = []
    for run, began in page.by_beginning(standing):
        lines.append(f"Since {run.name} {run.tag_text}".strip())
        for first, *others in grouped(began, lambda one: (one.series.model, one.series.setting, one.measure)):
            model, setting = first.series.model, first.series.setting
            simulated = " (simulated)" if first.series.simulated else ""
            doubt = "" if first.confirmed else ", not yet confirmed"
            lines.append(f"  {model} ({setting}) on {first.series.board}{simulated}: {first.words}{doubt}")
            lines += [f"    also on {short_list(one.series.board for one in others)}"] if others else []
        if changes := dict.fromkeys(str(change) for found in began for change in found.changes):
            lines.append(f"  What changed: {'; '.join(changes)}")
    for line in lines if len(lines) <= _MOST_LINES else [*lines[:_MOST_LINES], "The page has the rest."]:
        show_line(wrapped(line, console().width))
    ended = len(regressions) - len(standing)
    show_line(f"{plural(runs, 'run')}: {plural(len(standing), 'open regression')}, {ended} ended.")
