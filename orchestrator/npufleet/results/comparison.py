"""Two measurements of one cell, compared. Pure functions of results."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from npufleet.errors import UsageError
from npufleet.results.bench import BenchResult, BenchTiming, Cell, Conditions
from npufleet.results.pairing import by_pairing_key
from npufleet.results.records import Problem, Result
from npufleet.results.statistics import log_ratio, percentile

THRESHOLD_PERCENT = 10.0
# A new process lands on other memory and other cores, which no sample of the old one shows.
_LEAST_NOISE = 0.02
# A short run sees only a moment of the board's life. This much for one sample, falling with their root.
_SHORT_RUN_NOISE, _MOST_SHORT_RUN_NOISE = 0.4, 0.25
_PERCENTILES = (1, 10, 25, 50, 75)
# Interference that lifts the median above the quickest runs has probably reached those too.
_ROUGHNESS_WEIGHT = 1.5
# Other load slows even the quickest runs, through shared caches and memory.
_BUSY_ALLOWANCE = 0.2
VERDICT_RANKS = {"cpu": 0, "unknown": 1, "gpu": 2, "delegated": 3, "proven": 4}
# A change in one of these may be why the whole board is slower, and then that is no noise.
_PLATFORM = ("soc", "bsp", "kernel", "governor", "cpu_limit_mhz", "cores")

Outcome = Literal[
    "same", "faster", "noisy", "slower", "worse-verdict", "broken", "missing", "new", "fixed", "still-failing"
]


@dataclass(frozen=True)
class Difference:
    name: str
    base: str | None
    new: str | None

    def __str__(self) -> str:
        return f"{self.name.replace('_', ' ')} {self.base or 'none'} -> {self.new or 'none'}"


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """One cell in two runs. Its `status` is `failed` for a regression."""

    cell: Cell
    outcome: Outcome
    base_ms: float | None = None
    new_ms: float | None = None
    change_percent: float | None = None
    noise_percent: float | None = None
    differences: tuple[Difference, ...] = ()


def compare(
    base: Iterable[BenchResult],
    new: Iterable[BenchResult],
    threshold_percent: float = THRESHOLD_PERCENT,
    allow_unreachable: int = 0,
) -> list[Comparison]:
    """Pair cells by board, model name, requested backend and threads. Raises UsageError if none pair."""
    if not 0 <= threshold_percent < math.inf:
        raise UsageError(f"the threshold is {threshold_percent}", "Give a percentage, such as 10.")
    before, after = by_pairing_key(list(base), list(new))
    if not before.keys() & after.keys():
        held = (next((f"{cell} on {board}" for board, cell in run), "no cell") for run in (before, after))
        raise UsageError(
            "the two runs have no cell in common",
            "Cells pair by board, model name, requested backend and threads. "
            "The first run starts with {}, the second with {}.".format(*held),
        )
    found = [
        _compared(board, cell, before.get((board, cell)), after.get((board, cell)), threshold_percent)
        for board, cell in before | after
    ]
    absent = {key for key, result in after.items() if result.status == "unreachable"}
    if len({board for board, _ in absent}) > allow_unreachable or len(absent) == len(after):
        return found
    return [
        replace(pair, status="skipped", error=None) if (pair.board, pair.cell) in absent else pair
        for pair in found
    ]


def compare_pair(
    board: str | None, cell: Cell, base: BenchResult, new: BenchResult, threshold_percent: float
) -> Comparison:
    """Compare two cells that both worked."""
    changed = differences(base, new)
    found = Comparison(board=board, cell=cell, outcome="same", differences=changed)
    if base.timing and new.timing and base.typical_ms and new.typical_ms:
        by_median = base.timing.p50_ms is not None and new.timing.p50_ms is not None
        before, after = (
            timing.p50_ms if by_median else timing.mean_ms for timing in (base.timing, new.timing)
        )
        change = log_ratio(after or new.typical_ms, before or base.typical_ms)
        explained = any(difference.name in _PLATFORM for difference in changed)
        noise = _noise(base.timing, new.timing, change, 0 if explained else _machine_change(base, new))
        found = replace(
            found,
            outcome=_outcome(change, noise, threshold_percent),
            base_ms=before,
            new_ms=after,
            change_percent=_percent(change),
            noise_percent=_percent(noise if change >= 0 else -noise, signed=False),
        )
    if why := fallen_verdict(base, new):
        return _regression(found, "worse-verdict", why)
    if found.outcome == "slower":
        why = f"{found.change_percent:.0f}% slower, from {found.base_ms:.4g} to {found.new_ms:.4g} ms"
        return _regression(found, "slower", why)
    return found


def fallen_verdict(base: BenchResult, new: BenchResult) -> str | None:
    """Say how the NPU verdict got worse, if it did."""
    if not (base.npu and new.npu) or VERDICT_RANKS[new.npu.verdict] >= VERDICT_RANKS[base.npu.verdict]:
        return None
    signal = f" (its signal was {new.npu.signal})" if new.npu.signal else ""
    return f"the NPU verdict fell from {base.npu.verdict} to {new.npu.verdict}{signal}"


def differences(base: BenchResult, new: BenchResult) -> tuple[Difference, ...]:
    before, after = _circumstances(base), _circumstances(new)
    return tuple(
        Difference(name, *(None if value is None else str(value) for value in (before[name], after[name])))
        for name in before
        if name in after and before[name] != after[name]
    )


def _compared(
    board: str | None, cell: Cell, base: BenchResult | None, new: BenchResult | None, threshold_percent: float
) -> Comparison:
    simulated = next(
        (result.simulated for result in (base, new) if result and result.simulated),
        new.simulated if new else None,
    )
    if base and new and base.status == new.status == "ok":
        return replace(compare_pair(board, cell, base, new, threshold_percent), simulated=simulated)
    found = Comparison(
        board=board,
        cell=cell,
        outcome="new",
        simulated=simulated,
        base_ms=base.typical_ms if base else None,
        new_ms=new.typical_ms if new else None,
        differences=differences(base, new) if base and new else (),
    )
    if base is None:
        return found
    if base.status != "ok":
        return replace(found, outcome="fixed" if new and new.status == "ok" else "still-failing")
    why = f": {new.error.message}" if new and new.error else ""
    if new and new.status == "failed":
        return _regression(found, "broken", f"it stopped working{why}")
    return _regression(found, "missing", f"the new run did not measure it{why}")


def _regression(found: Comparison, outcome: Outcome, why: str) -> Comparison:
    changed = "; ".join(map(str, found.differences))
    problem = Problem(f"{found.cell}: {why}", f"What changed: {changed}." if changed else None)
    return replace(found, outcome=outcome, status="failed", error=problem)


def _outcome(change: float, noise: float, threshold_percent: float) -> Outcome:
    if abs(_percent(change)) <= threshold_percent + 1e-9:
        return "same"
    return "noisy" if abs(change) <= noise else "slower" if change > 0 else "faster"


def _noise(base: BenchTiming, new: BenchTiming, change: float, machine_change: float) -> float:
    """The change that two runs of the same thing could show, as a logarithm.

    A slower model shifts the whole distribution. Interference only adds time, and unevenly, so it changes
    the distribution's shape. Spread that both runs have alike is therefore no excuse.
    """
    direction = math.copysign(1, change)
    count = min(timing.runs or len(timing.series_ms) or 1 for timing in (base, new))
    noise = max(_LEAST_NOISE, min(_MOST_SHORT_RUN_NOISE, _SHORT_RUN_NOISE / math.sqrt(max(count, 1))))
    if base.series_ms and new.series_ms:
        before, after = sorted(base.series_ms), sorted(new.series_ms)
        shifts = {
            percent: direction * log_ratio(percentile(after, percent), percentile(before, percent))
            for percent in _PERCENTILES
        }
        unshared, roughness = shifts[50] - min(shifts.values()), shifts[50] - shifts[_PERCENTILES[0]]
        noise += unshared + _ROUGHNESS_WEIGHT * max(0, roughness)
    return noise + max(0, direction * machine_change)


def _machine_change(base: BenchResult, new: BenchResult) -> float:
    """How much slower the board as a whole was, as a logarithm. Another board's pace excuses nothing."""
    before, after = (result.conditions or Conditions() for result in (base, new))
    if base.board != new.board:
        return 0
    pace = log_ratio(after.pace_ms, before.pace_ms) if before.pace_ms and after.pace_ms else 0
    return pace + _BUSY_ALLOWANCE * (after.busy - before.busy)


def _percent(logarithm: float, signed: bool = True) -> float:
    percent = 100 * math.expm1(min(logarithm, 50))
    return percent if signed else abs(percent)


def _circumstances(result: BenchResult) -> dict[str, object]:
    """Collect what may explain a change. A part that the cell never reached is left out."""
    found: dict[str, object] = {}
    if model := result.model:
        found |= {"model": model.sha256 and model.sha256[:12]}
    if backend := result.backend:
        compiled = model and model.compiled_sha256
        runtime = " ".join(filter(None, (backend.runtime, backend.runtime_version))) or None
        found |= {"compiled_model": compiled and compiled[:12], "backend": backend.name}
        found |= {"runtime": runtime, "threads": backend.threads}
        found |= {"bsp": backend.bsp} if backend.bsp else {}
    if npu := result.npu:
        found |= {"verdict": npu.verdict, "delegated_ops": npu.delegated_ops, "partitions": npu.partitions}
    if seen := result.conditions:
        found |= {"soc": seen.soc, "bsp": seen.bsp, "kernel": seen.kernel, "input": seen.input or "generated"}
        found |= {"simulated": result.simulated, "cores": seen.cores and ",".join(map(str, seen.cores))}
        if seen.readings:
            limit = max(seen.readings[0].limits_mhz.values(), default=None)
            found |= {"governor": seen.governor, "cpu_limit_mhz": limit and round(limit)}
    return found
