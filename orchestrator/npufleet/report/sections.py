"""A stored run of any command, sorted into the parts that the written reports share."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npufleet.report import tables
from npufleet.report.tables import Field, Table, board_field, number, table, word
from npufleet.results.bench import BenchResult
from npufleet.results.comparison import Comparison
from npufleet.results.document import Run
from npufleet.results.encoding import from_data, to_data
from npufleet.results.findings import Finding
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
# The page shows these as pictures.
_DRAWN = ("agreement.inputs",)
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
    return [SIMULATED] * any(it.simulated for it in run.results) + [UNFINISHED] * (not run.complete)


def headline(run: Run[StoredResult]) -> Table | None:
    """The table that answers the run's question, if it has one."""
    if run.command == "compare":
        try:
            data = [{**to_data(result), **result.rest} for result in run.results]
            return tables.changes(from_data(list[Comparison], data))
        except ValueError:
            return None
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
    for it in run.results:
        if it.model and it.model.sha256:
            found.setdefault((it.model.name, it.model.sha256, it.model.compiled_sha256 or ""), set()).add(
                it.board
            )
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
    """Errors first, and within one severity the rarer kinds."""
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
    ordered = sorted(found, key=lambda it: (_SEVERITIES.index(it.severity), counts[it.code], it.code))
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


def details(run: Run[StoredResult]) -> list[Table]:
    """A command's own fields, which need no code here: one table of the plain ones, and one for each list."""
    if run.command == "bench" or (run.command == "compare" and headline(run)):
        return []
    lists: dict[str, list[dict[str, Field]]] = {"": []}
    repeated = len({it.board for it in run.results}) < len(run.results)
    for result in run.results:
        who = {"Board": board_field(result)}
        who |= {"Backend": word(result.backend.name)} if repeated and result.backend else {}
        plain = scalars(result)
        classes = [name for name in plain if name.startswith(f"{_PER_CLASS}.")]
        scores = [{"class": name.partition(".")[2], "score": plain.pop(name)} for name in classes]
        if own := _row(plain):
            lists[""].append(who | own)
        for name, value in _flat(result.rest):
            if _is_records(value) and name not in _DRAWN:
                records = map(_task if name == "tasks" else _narrow, value)
                lists.setdefault(name, []).extend(who | _row(record) for record in records)
        lists.setdefault(_PER_CLASS, []).extend(who | _row(score) for score in scores)
    # A list inside another field is a detail of a detail, and comes last.
    return [_detail(name, lists[name]) for name in sorted(lists, key=lambda it: "." in it) if lists[name]]


def as_text(value: Any) -> str:
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return ", ".join(map(as_text, value))
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    if value is None or value == {}:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _measured(run: Run[StoredResult]) -> bool:
    return any(it.cell or (it.model and it.timing) for it in run.results)


def _board(results: Sequence[StoredResult]) -> dict[str, Field]:
    def each(values: Any) -> Field:
        return word(", ".join(dict.fromkeys(str(value) for value in values if value)))

    conditions = [it.conditions for it in results if it.conditions]
    backends = [it.backend for it in results if it.backend]
    bad = [it.status for it in results if it.status != "ok"]
    share = f"{len(bad)} of {len(results)}" if 0 < len(bad) < len(results) else ""
    return {
        "Board": board_field(max(results, key=lambda it: bool(it.simulated))),
        "Status": Field(bad[0], tone=bad[0], note=share) if bad else word("ok", "ok"),
        "SoC": each(it.soc for it in conditions),
        "BSP": each(it.bsp for it in conditions),
        "Kernel": each(it.kernel for it in conditions),
        "Backends": each(it.name for it in backends),
        "Runtimes": each(" ".join(filter(None, (it.runtime, it.runtime_version))) for it in backends),
        "Governor": each(it.governor for it in conditions),
        "CPU MHz": number(max(filter(None, (it.cpu_mhz for it in conditions)), default=None), "{:.0f}"),
        "Peak °C": number(max(filter(None, (it.peak_c for it in conditions)), default=None), "{:.0f}"),
    }


def _flat(data: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        if isinstance(value, dict) and prefix.count(".") < 2:
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _narrow(record: dict[str, Any]) -> dict[str, Any]:
    flat = dict(_flat(record))
    return flat if len(flat) <= _MOST_COLUMNS else record


def _task(record: dict[str, Any]) -> dict[str, Any]:
    flat = dict(_flat(record))
    said = {name: flat.get(f"result.{name}") for name in _TASK_WORDS}
    return {name: value for name, value in record.items() if name != "result"} | said


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _detail(name: str, rows: Sequence[dict[str, Field]]) -> Table:
    title = name.replace(".", " ").replace("_", " ").capitalize() or "Results"
    caption = f"The first {_MOST_ROWS} of {len(rows)}." if len(rows) > _MOST_ROWS else ""
    found = table(title, rows[:_MOST_ROWS], caption)
    if name or len(found.headings) <= _MOST_COLUMNS or len(rows) > _MOST_COLUMNS:
        return found
    turned = [
        [replace(it, value=None) for it in line] for line in zip(found.headings, *found.rows, strict=True)
    ]
    return Table(title, turned[0], turned[1:])


def _row(values: dict[str, Any]) -> dict[str, Field]:
    row = {}
    for name, value in values.items():
        if text := as_text(value).rstrip():
            numeric = type(value) in (int, float) and abs(value) < 1e100
            longest = _LONGEST_TEXT if isinstance(value, str) else _LONGEST_TEXT // 10
            tone = _TONES.get(text, "") if name.endswith(_JUDGEMENTS) else "code" * ("\n" in text)
            row[name] = Field(
                text[:longest] + "..." * (len(text) > longest), value if numeric else None, tone
            )
    return row
