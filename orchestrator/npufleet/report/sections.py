"""A stored run of any command, sorted into the parts that the written reports share."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npufleet.report import tables
from npufleet.report.headings import heading
from npufleet.report.tables import Field, Table, board_field, number, table, word
from npufleet.results.bench import BenchResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.records import missed_npu
from npufleet.results.stored import StoredResult

SIMULATED = (
    "Simulated boards: their times are those of the computer that ran them, and say nothing about any board."
)
UNFINISHED = "This run did not finish, so results may be missing."
_SEVERITIES = ("error", "warning", "info")
_MOST_ROWS = 500
_LONGEST_TEXT = 4000
_OPS_SHOWN = 12
_MOST_COLUMNS = 8
# The page shows these as pictures, and a table of them would be endless.
_DRAWN = ("agreement.inputs", "layers")
_PER_CLASS = "per_class"
# What a playbook's task has to say. The rest of its result is for later tasks.
_TASK_WORDS = ("msg", "stdout", "stderr", "npu.verdict", "timing.p50_ms")
_JUDGEMENTS = ("status", "verdict", "state", "passed")
_TONES = {
    **dict.fromkeys(("ok", "true", "match", "agrees"), "ok"),
    **dict.fromkeys(("warning", "inconclusive"), "warning"),
    **dict.fromkeys(("failed", "unreachable", "false", "mismatch", "dead", "garbage", "wrong"), "failed"),
}


@dataclass(frozen=True)
class Note:
    """A finding or an error, said once for all the boards that have it."""

    finding: Finding
    boards: tuple[str, ...]


def banners(run: Run[StoredResult]) -> list[str]:
    return [SIMULATED] * any(result.simulated for result in run.results) + [UNFINISHED] * (not run.complete)


def headline(run: Run[StoredResult]) -> Table | None:
    """The table that answers the run's question, if it has one."""
    return tables.overview(run.results) if _measured(run) else None


def figures(run: Run[StoredResult]) -> Table | None:
    return tables.figures(run.results) if _measured(run) else None


def fleet(run: Run[StoredResult]) -> Table | None:
    boards: dict[str, list[StoredResult]] = {}
    for result in run.results:
        if result.board is not None:
            boards.setdefault(result.board, []).append(result)
    return table("Fleet", [_board(results) for results in boards.values()]) if boards else None


def models(run: Run[StoredResult]) -> Table | None:
    found: dict[tuple[str, str, str], set[str | None]] = {}
    for result in run.results:
        if result.model and result.model.sha256:
            found.setdefault(
                (result.model.name, result.model.sha256, result.model.compiled_sha256 or ""), set()
            ).add(result.board)
    rows = [
        {
            "Model": word(name, "name"),
            "SHA-256": word(digest[:16], "code"),
            "Compiled": word(compiled[:16], "code"),
            "Boards": number(len(boards - {None}) or None, "{}"),
        }
        for (name, digest, compiled), boards in found.items()
    ]
    return table("Models", rows) if rows else None


def notes(run: Run[StoredResult]) -> list[Note]:
    """Collect the run's findings and errors: errors first, and within one severity the rarer kinds."""
    found: dict[Finding, list[str]] = {finding: [] for finding in run.findings}
    if run.error:
        found[Finding("", "error", run.error.message, run.error.hint)] = []
    for result in run.results:
        error = result.error if result.error != run.error else None
        for finding in (
            *result.findings,
            *([Finding("", "error", error.message, error.hint)] if error else []),
        ):
            found.setdefault(finding, []).extend(filter(None, [result.board]))
    counts = Counter(finding.code for finding in found)
    ordered = sorted(
        found, key=lambda finding: (_SEVERITIES.index(finding.severity), counts[finding.code], finding.code)
    )
    return [Note(finding, tuple(dict.fromkeys(found[finding]))) for finding in ordered]


def profile_table(result: BenchResult) -> Table | None:
    if not (result.profile and result.cell):
        return None
    kinds = result.profile.by_op()
    total_ms = sum(ms for _, _, ms in kinds) or 1
    rows = [
        {
            "Op": word(op),
            "Count": number(count, "{}"),
            "ms": number(ms),
            "Share": number(ms / total_ms, "{:.0%}"),
        }
        for op, count, ms in kinds[:_OPS_SHOWN]
    ]
    title = f"{result.cell} on {board_field(result).plain}"
    return table(title, rows, f"Per inference, from {result.profile.source}.")


def scalars(result: StoredResult) -> dict[str, Any]:
    """A command's own plain fields, by dotted names such as `metrics.map50`."""
    return {name: value for name, value in _flat(result.rest) if not _is_records(value)}


def details(run: Run[StoredResult], covered: Collection[str]) -> list[Table]:
    """Tabulate a command's fields that are not `covered`: the plain ones together, and each list apart."""
    if run.command == "bench":
        return []
    lists: dict[str, list[dict[str, Field]]] = {"": []}
    repeated = len({result.board for result in run.results}) < len(run.results)
    for whole in run.results:
        result = replace(
            whole, rest={name: value for name, value in whole.rest.items() if name not in covered}
        )
        who = {"Board": board_field(result)}
        who |= {"Backend": word(result.backend.name)} if repeated and result.backend else {}
        plain = scalars(result)
        classes = [name for name in plain if name.startswith(f"{_PER_CLASS}.")]
        scores = [{"class": name.partition(".")[2], "score": plain.pop(name)} for name in classes]
        if own := _row(plain):
            lists[""].append(who | own)
        for name, value in _flat(result.rest):
            if _is_records(value) and name not in _DRAWN:
                records = map(_task if name == "tasks" else _flat_if_narrow, value)
                lists.setdefault(name, []).extend(who | _row(record) for record in records)
        lists.setdefault(_PER_CLASS, []).extend(who | _row(score) for score in scores)
    # A list inside another field is a detail of a detail, and comes last.
    return [_detail(name, lists[name]) for name in sorted(lists, key=lambda name: "." in name) if lists[name]]


def as_text(value: Any) -> str:
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ", ".join(map(as_text, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if value is None or value == {}:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _measured(run: Run[StoredResult]) -> bool:
    timed = (result.cell or (result.model and result.timing) for result in run.results)
    return run.command != "compare" and any(timed)


def _board(results: Sequence[StoredResult]) -> dict[str, Field]:
    def distinct(values: Any) -> Field:
        return word(", ".join(dict.fromkeys(str(value) for value in values if value)))

    conditions = [result.conditions for result in results if result.conditions]
    backends = [result.backend for result in results if result.backend]
    bad = [result.status for result in results if result.status != "ok"]
    doubtful = next((result for result in results if missed_npu(result)), results[0])
    share = f"{len(bad)} of {len(results)}" if 0 < len(bad) < len(results) else ""
    return {
        "Board": board_field(max(results, key=lambda result: bool(result.simulated))),
        "Status": Field(bad[0], tone=bad[0], note=share) if bad else tables.status_field(doubtful),
        "SoC": distinct(seen.soc for seen in conditions),
        "BSP": distinct(seen.bsp for seen in conditions),
        "Kernel": distinct(seen.kernel for seen in conditions),
        "Backends": distinct(backend.name for backend in backends),
        "Runtimes": distinct(
            " ".join(filter(None, (backend.runtime, backend.runtime_version))) for backend in backends
        ),
        "Governor": distinct(seen.governor for seen in conditions),
        "CPU MHz": number(max(filter(None, (seen.cpu_mhz for seen in conditions)), default=None), "{:.0f}"),
        "Peak °C": number(max(filter(None, (seen.peak_c for seen in conditions)), default=None), "{:.0f}"),
    }


def _flat(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _flat_if_narrow(record: dict[str, Any]) -> dict[str, Any]:
    flat = dict(_flat(record))
    return flat if len(flat) <= _MOST_COLUMNS else record


def _task(record: dict[str, Any]) -> dict[str, Any]:
    flat = dict(_flat(record))
    said = {name: flat.get(f"result.{name}") for name in _TASK_WORDS}
    return {name: value for name, value in record.items() if name != "result"} | said


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _detail(name: str, rows: Sequence[dict[str, Field]]) -> Table:
    title = heading(name) or "Results"
    caption = f"The first {_MOST_ROWS} of {len(rows)}." if len(rows) > _MOST_ROWS else ""
    found = table(title, rows[:_MOST_ROWS], caption)
    if name or len(found.headings) <= _MOST_COLUMNS or len(rows) > _MOST_COLUMNS:
        return found
    turned = [
        [replace(field, value=None) for field in line]
        for line in zip(found.headings, *found.rows, strict=True)
    ]
    return Table(title, turned[0], turned[1:])


def _row(values: dict[str, Any]) -> dict[str, Field]:
    row = {}
    for name, value in values.items():
        if text := as_text(value).rstrip():
            numeric = type(value) in (int, float) and abs(value) < 1e100
            longest = _LONGEST_TEXT if isinstance(value, str) else _LONGEST_TEXT // 10
            tone = _TONES.get(text, "") if name.endswith(_JUDGEMENTS) else "code" * ("\n" in text)
            text = ("yes" if value else "no") if isinstance(value, bool) else text
            # Two fields may differ only in what a heading leaves out.
            row[name if heading(name) in row else heading(name)] = Field(
                text[:longest] + "..." * (len(text) > longest), value if numeric else None, tone
            )
    return row
