"""The limits that a verification must meet. A value that is unknown meets none."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from npufleet.errors import BoardError, UsageError
from npufleet.inference.request import check_positive
from npufleet.inventory import Settings
from npufleet.results.records import Npu, Timing, typical_ms
from npufleet.results.verification import Gate, Speed, VerifyResult
from npufleet.text.durations import parse_duration

_PASSING = {"delegated": ("proven", "delegated"), "proven": ("proven",)}


class GateOptions(TypedDict, total=False):
    require: str | None
    # A fraction, or text such as "90%".
    min_delegated: float | str | None
    max_latency_ms: float | None
    min_speedup: float | None


@dataclass(frozen=True)
class Gates:
    require: str | None = None
    min_delegated: float | None = None
    max_latency_ms: float | None = None
    min_speedup: float | None = None
    # Whether an `inconclusive` answer fails.
    conclusive: bool = False

    @classmethod
    def of(cls, options: GateOptions, settings: Settings, conclusive: bool = False) -> Gates:
        """One board's gates: the options, and the inventory's where they are silent. Raises UsageError."""
        asked = _checked({name.removesuffix("_ms"): limit for name, limit in options.items()})
        try:
            limits = {**_checked(settings.gates), **asked}
        except UsageError as fault:
            raise UsageError(
                f"{settings.endpoint.name}: in the inventory, {fault.message}", fault.hint
            ) from None
        return cls(**limits, conclusive=conclusive)

    def on_npu(self, npu: Npu | None, wanted: bool) -> list[Gate]:
        gates = []
        verdict = npu.verdict if npu else None
        least = self.require or ("delegated" if wanted else None)
        if least:
            gates.append(Gate("npu", least, verdict, verdict in _PASSING[least]))
        if self.min_delegated is not None:
            share = _delegated_share(npu) if npu else None
            gates.append(
                Gate(
                    "min-delegated",
                    self.min_delegated,
                    share,
                    share is not None and share >= self.min_delegated,
                )
            )
        return gates

    def on_answer(self, verdict: str, check_errors: int) -> list[Gate]:
        passing = ("match",) if self.conclusive else ("match", "inconclusive")
        return [
            Gate("checks", 0, check_errors, not check_errors),
            Gate("agreement", "match", verdict, verdict in passing),
        ]

    def on_speed(self, timing: Timing | None, speed: Speed) -> list[Gate]:
        gates = []
        if self.max_latency_ms is not None:
            latency = typical_ms(timing)
            gates.append(
                Gate(
                    "max-latency",
                    self.max_latency_ms,
                    latency,
                    latency is not None and latency <= self.max_latency_ms,
                )
            )
        if self.min_speedup is not None:
            gates.append(
                Gate("min-speedup", self.min_speedup, speed.speedup, (speed.speedup or 0) >= self.min_speedup)
            )
        return gates


def _delegated_share(npu: Npu) -> float | None:
    if npu.delegated_ops is not None and npu.total_ops:
        return npu.delegated_ops / npu.total_ops
    # Fusing hides the count, but with no op left on the CPU it is all of them.
    return 0.0 if npu.partitions == 0 else 1.0 if npu.partitions and npu.cpu_ops == {} else None


def _checked(given: Mapping[str, object]) -> dict[str, Any]:
    """The fields of Gates, from limits by their options' names."""
    texts = {name: str(limit).strip() for name, limit in given.items() if limit is not None}
    limits: dict[str, Any] = {}
    if "require" in texts:
        if texts["require"] not in _PASSING:
            raise UsageError(f"'{texts['require']}' cannot be required", "Use delegated or proven.")
        limits["require"] = texts["require"]
    if "min_delegated" in texts:
        share = texts["min_delegated"]
        limits["min_delegated"] = _number(share[:-1]) / 100 if share.endswith("%") else _number(share)
        if not 0 <= limits["min_delegated"] <= 1:
            raise UsageError(f"'{share}' is not a share of the ops", "Write it like 0.9 or 90%.")
    if "max_latency" in texts:
        limits["max_latency_ms"] = parse_duration(texts["max_latency"], "ms")
        check_positive("the latency limit", limits["max_latency_ms"])
    if "min_speedup" in texts:
        limits["min_speedup"] = _number(texts["min_speedup"].removesuffix("x"))
        if not 0 < limits["min_speedup"] < math.inf:
            raise UsageError(f"'{texts['min_speedup']}' is not a speed-up", "Write it like 2.5.")
    return limits


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def gate_failure(result: VerifyResult) -> BoardError | None:
    """The error for a result whose gates did not all pass."""
    failed = [_explained(gate, result) for gate in result.gates if not gate.passed]
    return BoardError("; ".join(message for message, _ in failed), failed[0][1]) if failed else None


def _explained(gate: Gate, result: VerifyResult) -> tuple[str, str | None]:
    value, limit = gate.value, gate.limit
    if gate.name == "npu":
        message = f"the NPU verdict is '{value}', and '{limit}' is needed"
        return message, "The evidence says why; `deploy doctor` checks the board."
    if gate.name == "checks":
        return f"the model's checks found {value} error(s)", "`deploy inspect` lists each with its fix."
    if gate.name == "agreement":
        cause = result.agreement.evidence[0].message.rstrip(".") if result.agreement else ""
        if value == "mismatch":
            hint = "Suspect the delegate or compiler: try a newer BSP, or on Genio --opt-accuracy."
            return f"the answer is wrong. {cause}", hint
        return (
            f"the answer could not be verified. {cause}",
            "Give a photo in which the model finds something.",
        )
    if value is None:
        return (
            f"{gate.name} cannot be checked, since its value is unknown",
            f"Leave out --{gate.name} for this route.",
        )
    return {
        "min-delegated": f"the accelerator took {value:.1%} of the ops, under {limit:.1%}",
        "max-latency": f"an inference takes {value:.2f} ms, over the limit of {limit:g} ms",
        "min-speedup": f"the speed-up is {value:.2f}x, under {limit:g}x",
    }[gate.name], None
