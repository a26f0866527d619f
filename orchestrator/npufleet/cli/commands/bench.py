"""`bench`."""

from __future__ import annotations

import mimetypes
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click
from click.core import ParameterSource

from npufleet.cli.commands.report import show, write_own_report
from npufleet.cli.fitting import in_panels, in_sections
from npufleet.cli.invocation import Invocation
from npufleet.cli.options import Duration, fleet_options, lock_timeout_option, model_options
from npufleet.cli.tables import show_line
from npufleet.cli.terminal import console, say, show_json, show_notes, text
from npufleet.errors import UsageError
from npufleet.inference.request import ModelOptions
from npufleet.operations.bench.request import stored_order
from npufleet.report import sections, tables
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
_PER_CELL_CODES = ("outliers", "board-busy", "drift", "throttled")


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1)
@click.option(
    "--input", "inputs", multiple=True, metavar="PATH", help="A photo or tensor, in place of noise."
)
@click.option("--backend", "backends", multiple=True, metavar="LIST", help="Such as npu,cpu (auto).")
@click.option("--threads", multiple=True, metavar="LIST", help="CPU thread counts, such as 1,4 (all cores).")
@click.option("--runs", type=click.IntRange(1), metavar="N", help="Time exactly N inferences per cell.")
@click.option("--min-runs", type=click.IntRange(1), metavar="N", help="Time at least N inferences (30).")
@click.option("--min-time", "min_time_s", type=Duration("s"), help="Time each cell at least this long (2s).")
@click.option("--profile", is_flag=True, help="Add per-op times, from a separate pass.")
@click.option("--cooldown", "cooldown_s", type=Duration("s"), help="Rest before each cell.")
@click.option(
    "--cool-to", "cool_to_c", type=float, metavar="CELSIUS", help="Rest until the board is this cool."
)
@click.option("--cores", metavar="LIST", help="Pin the runtime to these cores, such as 4-7.")
@click.option("--governor", metavar="NAME", help="Use this CPU governor, such as performance, then restore.")
@lock_timeout_option
@click.option(
    "--allow-unreachable",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="Pass with up to N boards absent.",
)
@click.option("--resume", metavar="RUN", help="Measure only the cells that this sweep lacks.")
@fleet_options()
@model_options("backend", "threads")
def bench(
    call: Invocation,
    models: tuple[str, ...],
    inputs: tuple[str, ...],
    backends: tuple[str, ...],
    threads: tuple[str, ...],
    cores: str | None,
    resume: str | None,
    options: ModelOptions,
    **method: Any,
) -> int:
    """Measure every model x board x backend x thread count, and write a report.

    All boards work at once, each on one cell at a time. MODEL is a file or a release's name.
    """
    if resume and not call.board:
        call = replace(call, board=stored_order(read_run(resume)).boards)
    photos = tuple(filter(_is_input, models))
    bounded = click.get_current_context().get_parameter_source("forks") is ParameterSource.COMMANDLINE
    sweep = {
        "backends": [name.strip() for name in ",".join(backends).split(",")] if backends else (),
        "thread_counts": _numbers("--threads", ",".join(threads)) if threads else (),
        "cores": None if cores is None else _numbers("--cores", cores),
        "forks": call.forks if bounded else None,
        **method,
        **options,
    }
    named = [model for model in models if model not in photos]
    run = call.outcome(
        lambda fleet: fleet.bench(named, photos + inputs, resume=resume, out=call.out, **sweep)
    )
    # The notes come first, so that the command ends in its table.
    show_notes(_folded(run))
    (show_json if call.as_json else show_bench)(run)
    write_own_report(run.folder)
    if any(it.conditions is None or it.status == "unreachable" for it in run.results):
        words = [
            "deploy",
            "bench",
            "--resume",
            str(run.folder),
            *(f"--inventory={it}" for it in call.inventory),
        ]
        say("info", f"to measure what is missing: {shlex.join(words + ['--become'] * call.become)}")
    return run.exit_code or 0


def _is_input(argument: str) -> bool:
    kind = mimetypes.guess_type(os.path.basename(argument))[0] or ""
    return kind.startswith("image/") or argument.lower().endswith((".npy", ".npz", ".webp"))


def _numbers(flag: str, given: str) -> list[int]:
    numbers: list[int] = []
    for part in given.split(","):
        found = re.fullmatch(r"\s*(\d{1,3})(?:-(\d{1,3}))?\s*", part, re.ASCII)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else ()
        if not span:
            raise UsageError(f"{flag} is '{given}'", "Give numbers or ranges, such as 1,4 or 4-7.")
        numbers += span
    return numbers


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

    return replace(run, results=tuple(replace(it, findings=tuple(kept(it.findings))) for it in run.results))


def show_bench(run: Run[BenchResult]) -> None:
    for table in list(filter(None, map(sections.profile_table, run.results)))[:_PROFILES_SHOWN]:
        show(replace(table, caption=f"{table.title}. {table.caption}"))
    width = console().width
    figures = tables.figures(run.results)
    if not figures.rows:
        return
    several = len({it.board for it in run.results}) > 1
    # With one board there is no overview to give a failure's reason.
    needs_notes = not several and any(it.status != "ok" for it in run.results)
    shown = in_sections(figures, width, [name for name in _SPARE if not (needs_notes and name == "Notes")])
    if several:
        shown += in_panels(tables.overview(run.results), width)
    if any(it.simulated for it in run.results):
        shown[-1] = replace(shown[-1], caption=f"{shown[-1].caption}\n{sections.SIMULATED}")
    for table in shown:
        if table.title:
            show_line(text(table.title, "bold"))
        show(table)
