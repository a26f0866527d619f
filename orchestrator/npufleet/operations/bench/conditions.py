"""The circumstances of a measurement: setting them, recording them, and warning of bad ones."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Iterator, Sequence

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.results import codes
from npufleet.results.bench import BenchTiming, Conditions
from npufleet.results.findings import Finding
from npufleet.results.statistics import drift, outliers
from npufleet_agent.calls import CallName

_COOL_TO_PATIENCE_S = 300.0
_DRIFT = 0.15
_OUTLIER_SHARE = 0.02
_COOL_IT = "Cool the board, or wait between cells with --cool-to."


def cool_down(target: Target, seconds: float | None, to_c: float | None) -> list[Finding]:
    """Rest for `seconds`; or until every zone is at `to_c`, for at most that long."""
    if to_c is None:
        if seconds:
            target.report("cooling down")
            target.sleep(seconds)
        return []
    deadline = time.monotonic() + (_COOL_TO_PATIENCE_S if seconds is None else seconds)
    while zones := checked(dict[str, float], target.agent.call("conditions.temperatures")):
        if max(zones.values()) <= to_c:
            return []
        if time.monotonic() >= deadline:
            message = f"the board did not cool to {to_c:g} C, and was measured at {max(zones.values()):.0f} C"
            return [
                Finding("not-cooled", "warning", message, "Raise --cool-to, or wait longer with --cooldown.")
            ]
        target.report(f"cooling to {to_c:g} C")
        target.sleep(max(0, min(1, deadline - time.monotonic())))
    return [Finding("not-cooled", "warning", "the board has no temperature sensor", "Use --cooldown alone.")]


@contextlib.contextmanager
def tuned(target: Target, governor: str | None, cores: Sequence[int] | None) -> Iterator[list[Finding]]:
    """Set the governor and pin new processes. The agent undoes both by itself if the link is lost."""

    def undo(name: CallName) -> None:
        if target.agent.connected:
            with contextlib.suppress(BoardError):
                target.agent.call(name)

    def apply(name: CallName, /, **args: object) -> object:
        call = functools.partial(target.agent.call, name, **args)
        stack.enter_context(target.agent.renewing(call))
        return call()

    findings = []
    with contextlib.ExitStack() as stack:
        if cores:
            apply("tuning.pin", cores=list(cores))
            stack.callback(undo, "tuning.unpin")
        if governor:
            if not apply("tuning.set_governor", name=governor):
                findings.append(Finding("no-governor", "info", "the board has no CPU governor to set"))
            stack.callback(undo, "tuning.restore_governor")
        yield findings


def condition_findings(label: str, timing: BenchTiming | None, conditions: Conditions) -> list[Finding]:
    """Reasons to doubt a cell's figures. Nothing is taken out of them."""
    found = []
    if reason := _throttling(conditions):
        found.append(Finding(codes.THROTTLED, "warning", f"{label}: the board throttled: {reason}", _COOL_IT))
    series = timing.series_ms if timing else ()
    change = drift(series)
    if change is not None and abs(change) > _DRIFT:
        found.append(_drift_finding(label, change, conditions))
    slow = outliers(series) if len(series) >= 10 else []
    if slow and len(slow) >= _OUTLIER_SHARE * len(series):
        message = f"{label}: {len(slow)} of {len(series)} runs were outliers, of up to {max(slow):.4g} ms"
        found.append(Finding(codes.OUTLIERS, "warning", message, "They count in the mean and in p99."))
    if conditions.busy:
        message = f"{label}: other processes kept {conditions.other_load_cores:.1f} cores busy"
        found.append(Finding(codes.BOARD_BUSY, "warning", message, "Stop them, and repeat."))
    return found


def _drift_finding(label: str, change: float, conditions: Conditions) -> Finding:
    message = f"{label}: latency {'rose' if change > 0 else 'fell'} {abs(change):.0%} during the timing"
    degrees = [value for _, value in conditions.hottest_c]
    if change > 0 and degrees and degrees[-1] - degrees[0] >= 2:
        message += f", while the board went from {degrees[0]:.0f} to {degrees[-1]:.0f} C"
        return Finding(codes.DRIFT, "warning", message, _COOL_IT)
    return Finding(codes.DRIFT, "warning", message, "Try a longer --min-time, or --governor performance.")


def _throttling(conditions: Conditions) -> str | None:
    """A low clock alone is no sign: most governors lower the CPU's while an NPU works."""
    for reading in conditions.readings:
        first = conditions.readings[0]
        for name, state in reading.cooling.items():
            if state > 0 and "fan" not in name.lower():
                return f"the cooling device {name} was at step {state:g}"
        for name, mhz in reading.limits_mhz.items():
            if mhz < first.limits_mhz.get(name, mhz):
                return f"the limit of {name} fell from {first.limits_mhz[name]:.0f} to {mhz:.0f} MHz"
        for name, mhz in reading.clocks_mhz.items():
            if conditions.governors.get(name) == "performance" and mhz < 0.9 * first.clocks_mhz.get(name, 0):
                return f"the clock of {name} fell from {first.clocks_mhz[name]:.0f} to {mhz:.0f} MHz"
        for name, degrees in reading.temperatures_c.items():
            trip_c = conditions.passive_trips_c.get(name)
            if trip_c and degrees >= trip_c:
                return f"{name} reached {degrees:.0f} C, and its trip point is {trip_c:.0f} C"
    return None
