"""`bench`."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import click
from click.core import ParameterSource

from npufleet.cli.display import display
from npufleet.cli.fitting import in_panels, in_sections
from npufleet.cli.invocation import Invocation
from npufleet.cli.notes import show_notes
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.own_report import point_to_results
from npufleet.cli.tables import show_line, show_report_table
from npufleet.cli.terminal import console, say, show_json, text
from npufleet.operations.bench import Bench
from npufleet.operations.bench.request import stored_request
from npufleet.report import sections, tables
from npufleet.results import codes
from npufleet.results.bench import BenchResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.stored import read_run

# Columns that give way on a narrow terminal, in this order. The report has them all.
_SPARE = (
    *("W", "°C", "Runs", "Stdev", "Mean", "p90", "Notes", "Pre", "Post", "Load", "MB", "Inf/s", "First"),
    *("±", "p99"),
)
_PROFILES_SHOWN = 4
_PER_CELL_CODES = (codes.OUTLIERS, codes.BOARD_BUSY, codes.DRIFT, codes.THROTTLED)


class _BenchCommand(OperationCommand[Bench]):
    def execute(self, call: Invocation, operation: Bench) -> Run[BenchResult]:
        if click.get_current_context().get_parameter_source("login_forks") is ParameterSource.COMMANDLINE:
            operation.forks = call.login.forks
        resumed = operation.resume and not call.login.boards and stored_request(read_run(operation.resume))
        return call.execute(operation, resumed.boards if resumed else None)

    def present(self, call: Invocation, operation: Bench, run: Run[BenchResult]) -> None:
        show_notes(run if display().verbose else _folded(run))
        (show_json if call.as_json else show_bench)(run)
        point_to_results(run.folder)
        if any(result.conditions is None or result.status == "unreachable" for result in run.results):
            words = ["deploy", "bench", "--resume", str(run.folder)]
            words += [f"--inventory={path}" for path in call.login.inventory] + [
                "--become"
            ] * call.login.become
            say("info", f"to measure what is missing: {shlex.join(words)}")


def _folded(run: Run[BenchResult]) -> Run[BenchResult]:
    """A noisy fleet warns of the same thing for every cell, which would bury the rest. Say each once."""
    counts = Counter(finding.code for result in run.results for finding in result.findings)
    unsaid = set(_PER_CELL_CODES)

    def kept(findings: tuple[Finding, ...]) -> Iterator[Finding]:
        for finding in findings:
            if finding.code not in _PER_CELL_CODES:
                yield finding
            elif finding.code in unsaid:
                unsaid.remove(finding.code)
                more = counts[finding.code] - 1
                yield replace(finding, message=finding.message + f" ({more} more in the report)" * bool(more))

    return replace(
        run, results=tuple(replace(result, findings=tuple(kept(result.findings))) for result in run.results)
    )


def show_bench(run: Run[BenchResult]) -> None:
    for table in list(filter(None, map(sections.profile_table, run.results)))[:_PROFILES_SHOWN]:
        show_report_table(replace(table, caption=f"{table.title}. {table.caption}"))
    width = console().width
    figures = tables.figures(run.results)
    if not figures.rows:
        return
    several = len({result.board for result in run.results}) > 1
    # With one board there is no overview to give a failure's reason.
    needs_notes = not several and any(result.status != "ok" for result in run.results)
    spare = [name for name in _SPARE if not (needs_notes and name == "Notes")]
    shown = in_sections(figures, width, [] if display().verbose else spare)
    shown[-1] = replace(shown[-1], caption=tables.figures_caption(replace(shown[-1], rows=figures.rows)))
    if several:
        shown = [] if display().quiet else shown
        # The boards go down the side where that takes fewer tables.
        layouts = tables.overview(run.results), tables.overview(run.results, boards_across=0)
        across, down = (in_panels(layout, width) for layout in layouts)
        shown += down if len(down) < len(across) else across
    if any(result.simulated for result in run.results):
        shown[-1] = replace(shown[-1], caption=f"{shown[-1].caption}\n{sections.SIMULATED}")
    for table in shown:
        if table.title:
            show_line(text(table.title, "bold"))
        show_report_table(table)


command = _BenchCommand(Bench, show_bench)
