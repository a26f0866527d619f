"""Gates: the limits that a result must meet. A value that is unknown meets none."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from npufleet.errors import BoardError, UsageError
from npufleet.inventory import Settings
from npufleet.operations import parsers
from npufleet.operations.options import OptionSet, option
from npufleet.platforms import catalogue
from npufleet.platforms.availability import compiler_of
from npufleet.platforms.plan import Plan
from npufleet.results.records import Npu, Timing, typical_ms
from npufleet.results.verification import Agreement, Gate, Speed
from npufleet.text.words import plural

_PASSING = {"delegated": ("proven", "delegated"), "proven": ("proven",)}


@dataclass(frozen=True)
class GateOutcome:
    """A gate, with what to say if it did not pass."""

    gate: Gate
    message: str
    hint: str | None = None


def at_least(name: str, limit: float, value: float | None, words: Callable[[float], str]) -> GateOutcome:
    return _bounded(Gate(name, limit, value, value is not None and value >= limit), value, words)


def at_most(name: str, limit: float, value: float | None, words: Callable[[float], str]) -> GateOutcome:
    # Rounded, so that a difference of exactly the limit passes.
    return _bounded(Gate(name, limit, value, value is not None and round(value, 9) <= limit), value, words)


def _bounded(gate: Gate, value: float | None, words: Callable[[float], str]) -> GateOutcome:
    if value is None:
        message = f"{gate.name} cannot be checked, since its value is unknown"
        return GateOutcome(gate, message, f"Leave out --{gate.name} for this backend.")
    return GateOutcome(gate, words(value))


def gate_failure(outcomes: Sequence[GateOutcome]) -> BoardError | None:
    """Join the gates that did not pass into one error."""
    missed = [outcome for outcome in outcomes if not outcome.gate.passed]
    return BoardError("; ".join(outcome.message for outcome in missed), missed[0].hint) if missed else None


class GateOptions(OptionSet):
    """The gates of a verification. An inventory can set the same ones for each board."""

    require = option(parsers.one_of(*_PASSING), "The least NPU verdict that passes.", choices=tuple(_PASSING))
    min_delegated = option(
        parsers.share, "The least share of ops on the accelerator: 0.9 or 90%.", metavar="SHARE"
    )
    max_latency_ms = option(parsers.duration_ms, "The slowest median inference, as 30ms.", metavar="DURATION")
    min_speedup = option(parsers.ratio, "The least speed-up over the board's CPU.", metavar="RATIO")

    @property
    def has_gates(self) -> bool:
        return any(getattr(self, gate.name) is not None for gate in GateOptions.declared())

    def gates_for(self, settings: Settings) -> GateOptions:
        """Give one board's gates: these, and the inventory's where these are silent. Raises UsageError."""
        limits = {}
        for gate in GateOptions.declared():
            own, stored = getattr(self, gate.name), settings.gates.get(gate.key)
            try:
                stored = None if stored is None else gate.parse(stored, gate.key)
            except UsageError as fault:
                raise UsageError(
                    f"{settings.endpoint.name}: in the inventory, {fault.message}", fault.hint
                ) from None
            limits[gate.name] = stored if own is None else own
        return GateOptions(**limits)

    def npu_gates(self, npu: Npu | None, wanted: bool) -> Iterator[GateOutcome]:
        verdict = npu.verdict if npu else None
        if least := self.require or ("delegated" if wanted else None):
            yield GateOutcome(
                Gate("npu", least, verdict, verdict in _PASSING[least]),
                f"the NPU verdict is '{verdict}', and '{least}' is needed",
                "The evidence says why; `deploy doctor` checks the board.",
            )
        if (limit := self.min_delegated) is not None:
            yield at_least(
                "min-delegated",
                limit,
                _delegated_share(npu) if npu else None,
                lambda share: f"the accelerator took {share:.1%} of the ops, under {limit:.1%}",
            )

    def speed_gates(self, timing: Timing | None, speed: Speed) -> Iterator[GateOutcome]:
        if (most_ms := self.max_latency_ms) is not None:
            yield at_most(
                "max-latency",
                most_ms,
                typical_ms(timing),
                lambda latency: f"an inference takes {latency:.2f} ms, over the limit of {most_ms:g} ms",
            )
        if (least := self.min_speedup) is not None:
            yield at_least(
                "min-speedup",
                least,
                speed.speedup,
                lambda ratio: f"the speed-up is {ratio:.2f}x, under {least:g}x",
            )


def answer_gates(
    agreement: Agreement, check_errors: int, conclusive: bool, plan: Plan | None
) -> Iterator[GateOutcome]:
    """With `conclusive`, an answer that could not be verified fails too."""
    yield GateOutcome(
        Gate("checks", 0, check_errors, not check_errors),
        f"the model's checks found {plural(check_errors, 'error')}",
        "`deploy inspect` lists each with its fix.",
    )
    verdict, cause = agreement.verdict, agreement.evidence[0].message.rstrip(".")
    gate = Gate(
        "agreement", "match", verdict, verdict == "match" or (verdict != "mismatch" and not conclusive)
    )
    if verdict == "mismatch":
        hint = "`deploy bisect` finds the op at fault."
        if plan and (flag := _accuracy_flag(plan)):
            hint += f" Or try --compiler-args={flag}."
        if agreement.evidence[0].code == "conversion-differs":
            hint = "Check the converted model's preprocessing and calibration photos, and convert it again."
        yield GateOutcome(gate, f"the answer is wrong. {cause}", hint)
    else:
        hint = "Give a photo in which the model finds something."
        yield GateOutcome(gate, f"the answer could not be verified. {cause}", hint)


def _accuracy_flag(plan: Plan) -> str | None:
    spec = catalogue.backends().get(plan.backend)
    compiler = compiler_of(spec) if spec and plan.compiled_by else None
    return compiler.accuracy_flag if compiler else None


def _delegated_share(npu: Npu) -> float | None:
    if npu.delegated_ops is not None and npu.total_ops:
        return npu.delegated_ops / npu.total_ops
    # Fusing hides the count, but with no op left on the CPU it is all of them.
    return 0.0 if npu.partitions == 0 else 1.0 if npu.partitions and npu.cpu_ops == {} else None
