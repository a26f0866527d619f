"""Sorts the runs' results into series: one model, measured in one way on one board, by date."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PureWindowsPath

from npufleet.report.trend.reading import DatedRun, Measurement
from npufleet.results.comparison import Difference
from npufleet.results.evaluation import MAIN_METRICS
from npufleet.results.records import Verdict, typical_ms


@dataclass(frozen=True)
class Point:
    """`changes` are those since the point before."""

    run: DatedRun
    failure: str | None
    verdict: Verdict | None
    # By `latency_ms`, or a metric's name.
    values: dict[str, float]
    changes: tuple[Difference, ...]


@dataclass(eq=False)
class Series:
    """`setting` names the command, and what was asked of it."""

    model: str
    setting: str
    board: str
    simulated: bool
    points: list[Point] = field(default_factory=list)
    _software: dict[str, str] = field(default_factory=dict)

    @property
    def measures(self) -> list[str]:
        return list(dict.fromkeys(name for point in self.points for name in point.values))

    def add(self, run: DatedRun, found: Measurement) -> None:
        software = _software(found)
        changes = tuple(
            Difference(name, self._software[name], value)
            for name, value in software.items()
            if self._software.get(name, value) != value
        )
        self._software |= software
        values = {name: (found.metrics or {}).get(name) for name in MAIN_METRICS}
        values["latency_ms"] = typical_ms(found.timing) or None
        known = {name: value for name, value in values.items() if value is not None and value >= 0}
        failure = (found.error.message if found.error else "failed") if found.status == "failed" else None
        self.points.append(Point(run, failure, found.npu.verdict if found.npu else None, known, changes))


def series_of(runs: Sequence[DatedRun]) -> list[Series]:
    """A board that was not reached leaves a gap. Simulated results never join a real board's series."""
    found: dict[tuple[str, str, str, bool], Series] = {}
    for run in runs:
        per_board = Counter(measured.board for measured in run.measurements)
        for measured in run.measurements:
            model = measured.cell.model if measured.cell else measured.model.name if measured.model else None
            if model and measured.board and measured.status in ("ok", "failed"):
                setting = _setting(run, measured, several=per_board[measured.board] > 1)
                key = (model, setting, measured.board, bool(measured.simulated))
                if key not in found:
                    found[key] = Series(*key)
                found[key].add(run, measured)
    return [found[key] for key in sorted(found)]


def _setting(run: DatedRun, found: Measurement, several: bool) -> str:
    """A board's only result stays in its series whatever ran it, so that a fall to the CPU shows."""
    parts = [run.command]
    if run.command == "eval":
        # This kind of path splits at both kinds of slash.
        parts.append("/".join(PureWindowsPath(str(run.options.get("dataset") or "")).parts[-2:]))
        parts.append(f"{run.options['limit']} photos" if run.options.get("limit") else "")
    if found.cell:
        parts.append(found.cell.setting)
    elif several and found.backend:
        parts.append(found.backend.name)
    return ", ".join(filter(None, parts))


def _software(found: Measurement) -> dict[str, str]:
    """What is unknown is left out, so that it does not read as a change."""
    known = {"BSP": found.conditions.bsp if found.conditions else None}
    if backend := found.backend:
        runtime = backend.runtime_version and f"{backend.runtime} {backend.runtime_version}"
        known = {"BSP": known["BSP"] or backend.bsp, "runtime": runtime, "backend": backend.name}
    if model := found.model:
        known["model"] = model.sha256 and model.sha256[:8]
        known["compiled model"] = model.compiled_sha256 and model.compiled_sha256[:8]
    return {name: value for name, value in known.items() if value}
