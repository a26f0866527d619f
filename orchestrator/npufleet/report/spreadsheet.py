"""CSV: one row for each result."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from typing import Any

from npufleet.report import sections
from npufleet.report.tables import reason, showable
from npufleet.results.bench import BenchTiming, Conditions
from npufleet.results.records import Backend, ModelId
from npufleet.results.stored import StoredResult, StoredRun

_TIMING = (
    *("load_ms", "first_ms", "p50_ms", "p90_ms", "p99_ms", "mean_ms", "stdev_ms", "min_ms", "max_ms"),
    *("per_second", "runs", "pre_ms", "post_ms"),
)


def render(runs: Sequence[StoredRun]) -> str:
    """Write the CSV: the same columns for every run, and after them a command's own plain fields."""
    rows = [_row(stored, result) for stored in runs for result in stored.run.results]
    blank = _row(runs[0], StoredResult(board=None))
    names = list(dict.fromkeys(name for row in (blank, *rows) for name in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_escape_formula, names))
    writer.writerows([_escape_formula(row.get(name)) for name in names] for row in rows)
    return text.getvalue()


def _escape_formula(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, float):
        return round(value, 6)
    if type(value) is int:
        return value
    text = showable(sections.as_text(value))
    return "'" + text if text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith("\t") else text


def _row(stored: StoredRun, result: StoredResult) -> dict[str, Any]:
    timing, conditions = result.timing or BenchTiming(), result.conditions or Conditions()
    model, backend = result.model or ModelId("", None), result.backend or Backend("", None, None, None)
    cell, npu = result.cell, result.npu
    low_ms, high_ms = timing.ci95_ms or (None, None)
    row = {
        "run": stored.name,
        "command": stored.run.command,
        "started": stored.run.started,
        "board": result.board,
        "simulated": result.simulated,
        "status": result.status,
        "model": cell.model if cell else model.name,
        "requested_backend": cell and cell.backend,
        "requested_threads": cell and cell.threads,
        "backend": backend.name,
        "threads": backend.threads,
        "verdict": npu and npu.verdict,
        "delegated_ops": npu and npu.delegated_ops,
        "total_ops": npu and npu.total_ops,
        **{name: getattr(timing, name) for name in _TIMING},
        "ci95_low_ms": low_ms,
        "ci95_high_ms": high_ms,
        "speedup": result.speed and result.speed.speedup,
        "peak_memory_bytes": result.peak_memory_bytes,
        "soc": conditions.soc,
        "bsp": conditions.bsp,
        "runtime": backend.runtime,
        "runtime_version": backend.runtime_version,
        "governor": conditions.governor,
        "cpu_mhz": conditions.cpu_mhz,
        "peak_c": conditions.peak_c,
        "sha256": model.sha256,
        "compiled_sha256": model.compiled_sha256,
        "findings": " ".join(dict.fromkeys(finding.code for finding in result.findings)),
        "error": reason(result),
    }
    own = {f"power_w.{rail}": watts for rail, watts in conditions.power_w.items()} | sections.scalars(result)
    return row | {name: value for name, value in own.items() if name not in row}
