"""`compare`."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import output_options
from npufleet.cli.tables import show_line, show_report_table
from npufleet.errors import FileError, UsageError
from npufleet.report.tables import changes
from npufleet.results import comparison
from npufleet.results.comparison import THRESHOLD_PERCENT, Comparison
from npufleet.results.document import Run, exit_code_of
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.stored import read_run


@click.command(params=output_options())
@click.argument("base")
@click.argument("new")
@click.option(
    "--threshold",
    default=f"{THRESHOLD_PERCENT:g}%",
    metavar="PERCENT",
    help="The slowdown that passes (10%).",
)
@click.option(
    "--allow-unreachable",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Pass with up to N boards absent from NEW.",
)
def compare(
    base: str, new: str, threshold: str, allow_unreachable: int, as_json: bool, out: str | None
) -> int:
    """Pair the cells of two sweeps, and show each change with its noise.

    Exits 1 on a slowdown beyond both the threshold and the noise, on a worse NPU verdict, and on a cell
    that stopped working or is missing.
    """
    try:
        percent = float(threshold.strip().removesuffix("%"))
    except ValueError:
        raise UsageError(f"--threshold is '{threshold}'", "Give a percentage, such as 5%.") from None
    if 0 < percent < 1 and "%" not in threshold:
        raise UsageError(
            f"--threshold {threshold} is ambiguous", f"Write {percent * 100:g}% or {percent:g}%."
        )
    before, after = read_run(base), read_run(new)
    for stored in (before, after):
        if stored.run.command != "bench":
            raise FileError(
                stored.path, f"is a run of `{stored.run.command}`", "compare takes runs of `bench`."
            )
    results = comparison.compare(before.run.results, after.run.results, percent, allow_unreachable)
    folder = RunFolder.create(out, "compare") if out else None
    run = Run(
        command="compare",
        exit_code=exit_code_of(results),
        options={"base": base, "new": new, "threshold_percent": percent},
        findings=tuple(_doubts(results)),
        results=tuple(results),
    )
    if folder:
        run = replace(run, folder=folder.path)
        folder.save(run)
    return Invocation(as_json).present(run, _show)


def _doubts(results: list[Comparison]) -> list[Finding]:
    noisy = sum(pair.outcome == "noisy" for pair in results)
    message = f"{noisy} cell(s) changed by more than the threshold, but within their noise"
    hint = "To tell, repeat both sweeps on a quiet board with --governor performance and a longer --min-time."
    return [Finding("noisy", "warning", message, hint)] if noisy else []


def _show(run: Run[Comparison]) -> None:
    show_report_table(changes(run.results))
    counts = ", ".join(
        f"{count} {outcome}" for outcome, count in Counter(pair.outcome for pair in run.results).items()
    )
    regressions = sum(pair.status == "failed" for pair in run.results)
    verdict = f"{regressions} regression{'s' * (regressions != 1)}" if regressions else "No regression"
    show_line(f"{verdict} at a threshold of {run.options['threshold_percent']:g}%: {counts}.")
