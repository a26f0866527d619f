"""`compare`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import click

from npufleet.cli.fitting import in_sections
from npufleet.cli.invocation import Invocation
from npufleet.cli.options import output_options
from npufleet.cli.tables import (
    alike,
    board_cell,
    board_list,
    right,
    show_line,
    show_prose,
    show_report_table,
    show_table,
)
from npufleet.cli.terminal import console, text, wrapped
from npufleet.errors import FileError, UsageError
from npufleet.operations import parsers
from npufleet.report.leads.compare import tally
from npufleet.report.tables import changes
from npufleet.results import comparison
from npufleet.results.board_comparison import MAX_DROP, BoardComparison, compare_accuracy, compare_answers
from npufleet.results.comparison import THRESHOLD_PERCENT, Comparison
from npufleet.results.document import Run, exit_code_of
from npufleet.results.evaluation import METRIC_NAMES
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder, distinct_places
from npufleet.results.records import Result
from npufleet.results.stored import StoredResult, read_run
from npufleet.text.names import file_names
from npufleet.text.words import plural, short_list

_MOST_PHOTOS = 20


@click.command(params=output_options())
@click.argument("base")
@click.argument("new")
@click.argument("more", nargs=-1, metavar="")
@click.option("--threshold", metavar="PERCENT", help="For bench: the slowdown that passes (10%).")
@click.option("--max-drop", metavar="SCORE", help="For eval: the loss of accuracy that passes (0.01).")
@click.option(
    "--allow-unreachable",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Pass with up to N boards absent from NEW.",
)
def compare(
    base: str,
    new: str,
    more: tuple[str, ...],
    threshold: str | None,
    max_drop: str | None,
    allow_unreachable: int,
    **shared: Any,
) -> int:
    """Show what changed between two runs of bench (speed), eval (accuracy) or run (each photo's answer).

    Exits 1 on a slowdown beyond both the threshold and the noise, on a drop in accuracy, on a worse NPU
    verdict, and on anything that stopped working or is missing.
    """
    call = Invocation.take(shared)
    if more:
        # With two runs, results/* names results/latest as well.
        places = distinct_places([base, new, *more])
        if len(places) != 2:
            raise UsageError(
                f"{len(places)} runs are named", "Name two, or chart many with `deploy report --trend`."
            )
        base, new = places
    percent, most = _percent(threshold), _drop(max_drop)
    command, before, after = _read_pair(base, new)
    for flag, value, owner in (("--threshold", threshold, "bench"), ("--max-drop", max_drop, "eval")):
        if value is not None and command != owner:
            raise UsageError(
                f"{flag} is for runs of `{owner}`, and these are of `{command}`", "Leave it out."
            )
    results: Sequence[Result]
    options: dict[str, Any] = {"base": base, "new": new}
    if command == "bench":
        results = cells = comparison.compare(before.results, after.results, percent, allow_unreachable)
        options["threshold_percent"], findings = percent, _doubts(cells)
    elif command == "eval":
        options["max_drop"], findings = most, _unlike_evaluations(before.options, after.options)
        results = compare_accuracy(before.results, after.results, most, allow_unreachable)
    else:
        results, findings = compare_answers(before.results, after.results, allow_unreachable), []
    folder = RunFolder.create(call.out, "compare") if call.out else None
    run: Run[Any] = Run(
        command="compare",
        exit_code=exit_code_of(results),
        folder=folder.path if folder else None,
        options=options,
        tags=call.tags,
        findings=tuple(findings),
        results=tuple(results),
    )
    if folder:
        folder.save(run)
    return call.present(run, _SHOWS[command])


def _percent(threshold: str | None) -> float:
    if threshold is None:
        return THRESHOLD_PERCENT
    try:
        percent = float(threshold.strip().removesuffix("%"))
    except ValueError:
        raise UsageError(f"--threshold is '{threshold}'", "Give a percentage, such as 5%.") from None
    if 0 < percent < 1 and "%" not in threshold:
        raise UsageError(
            f"--threshold {threshold} is ambiguous", f"Write {percent * 100:g}% or {percent:g}%."
        )
    return percent


def _drop(max_drop: str | None) -> float:
    try:
        return MAX_DROP if max_drop is None else parsers.fraction(max_drop)
    except ValueError as fault:
        raise UsageError(f"--max-drop is '{max_drop}'", str(fault)) from None


def _read_pair(base: str, new: str) -> tuple[str, Run[StoredResult], Run[StoredResult]]:
    before, after = read_run(base), read_run(new)
    for stored in (before, after):
        if stored.run.command not in _SHOWS or stored.run.command != before.run.command:
            hint = "compare takes two runs of `bench`, two of `eval` or two of `run`."
            raise FileError(stored.path, f"is a run of `{stored.run.command}`", hint)
    return str(before.run.command), before.run, after.run


def _unlike_evaluations(base: dict[str, Any], new: dict[str, Any]) -> list[Finding]:
    """Refuse scores of different samples. A dataset's path may differ only because the folder moved."""
    if base.get("limit") != new.get("limit"):
        limits = " and ".join(str(options.get("limit") or "none") for options in (base, new))
        raise UsageError(f"the runs scored different photos: --limit was {limits}", "Give both the same.")
    hint = "The scores compare only if the photos and thresholds were the same."
    return [
        Finding("unlike-runs", "warning", f"{name} was {base.get(name)}, and is {new.get(name)}", hint)
        for name in ("dataset", "conf", "iou")
        if base.get(name) != new.get(name)
    ]


def _doubts(results: list[Comparison]) -> list[Finding]:
    noisy = sum(pair.outcome == "noisy" for pair in results)
    message = f"{plural(noisy, 'cell')} changed by more than the threshold, but within their noise"
    hint = "To tell, repeat both sweeps on a quiet board with --governor performance and a longer --min-time."
    return [Finding("noisy", "warning", message, hint)] if noisy else []


def _show_sweeps(run: Run[Comparison]) -> None:
    whole = changes(run.results, with_differences=False)
    for table in in_sections(whole, console().width, []):
        if table.title:
            show_line(text(table.title, "bold"))
        show_report_table(table)
    changed: dict[str, list[str]] = {}
    for pair in run.results:
        if pair.differences:
            changed.setdefault("; ".join(map(str, pair.differences)), []).append(pair.board or "")
    for differences, boards in changed.items():
        show_line(wrapped(f"What else changed on {short_list(boards)}: {differences}", console().width))
    _show_summary(run, f" at a threshold of {run.options['threshold_percent']:g}%")


def _show_scores(run: Run[BoardComparison]) -> None:
    rows: list[tuple[object, ...]] = []
    for pair in run.results:
        figures: list[tuple[str | None, ...]] = [
            (
                METRIC_NAMES.get(score.metric, score.metric),
                f"{score.base:.3f}",
                f"{score.new:.3f}",
                f"{score.change:+.3f}",
            )
            for score in pair.scores or ()
        ]
        outcome = text(pair.outcome, "bold red" if pair.status == "failed" else "")
        rows += [(board_cell(pair), pair.backend_name, *row, outcome) for row in figures or [(None,) * 4]]
    show_table(
        ["Board", "Backend", "Metric", *right("Base", "New", "Change"), "Outcome"], rows, spare=("Backend",)
    )
    _show_summary(run, f" at a drop of {run.options['max_drop']:g}")


def _show_photos(run: Run[BoardComparison]) -> None:
    """Boards on which the same happened share their lines."""
    for group in alike(run.results, lambda pair: (pair.outcome, pair.photos)):
        outcome, photos, boards = group[0].outcome, group[0].photos or (), board_list(group).plain
        names = file_names(photo.input for photo in photos)
        counts = Counter(photo.outcome for photo in photos)
        told = ", ".join(f"{count} {name}" for name, count in counts.items())
        lines = [f"{boards}: of {plural(len(photos), 'photo')}, {told}" if photos else f"{boards}: {outcome}"]
        notable = [photo for photo in photos if photo.outcome != "same"]
        lines += [
            f"  {names[photo.input]}: {', '.join(photo.changes) or photo.outcome}"
            for photo in notable[:_MOST_PHOTOS]
        ]
        if len(notable) > _MOST_PHOTOS:
            lines.append(f"  and {len(notable) - _MOST_PHOTOS} more, which --json lists")
        for line in lines:
            show_line(wrapped(line, console().width))
    _show_summary(run, "")


def _show_summary(run: Run[Comparison] | Run[BoardComparison], limit: str) -> None:
    show_prose(tally(run.results, limit))


_SHOWS: dict[str, Callable[[Run[Any]], None]] = {
    "bench": _show_sweeps,
    "eval": _show_scores,
    "run": _show_photos,
}
