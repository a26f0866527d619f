"""The three answers of `verify`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from npufleet.results import codes
from npufleet.results.encoding import IF_SET
from npufleet.results.records import Evidence, InputResult, ModelResult

AgreementVerdict = Literal["match", "mismatch", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class PartComparison:
    """One part of one output. `error` is the difference over the reference's own spread."""

    input: str
    output: str
    part: str
    state: Literal["agrees", "dead", "garbage", "wrong"]
    error: float | None = None
    max_difference: float | None = None


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """Whether the answers match a reference. `reference` says whose CPU gave the answers in `inputs`."""

    verdict: AgreementVerdict
    reference: Literal["board", "host"] | None = None
    evidence: tuple[Evidence, ...] = ()
    parts: tuple[PartComparison, ...] = ()
    inputs: tuple[InputResult, ...] = ()


@dataclass(frozen=True)
class DifferingInput:
    """`difference` is the largest share of its limit that a measure takes on this input alone."""

    input: str
    difference: float
    # The source's answer beside the converted model's.
    picture: str | None = None


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """Whether a converted model gives the answers of `source`, the name of its original's file."""

    verdict: AgreementVerdict
    source: str | None = None
    evidence: tuple[Evidence, ...] = ()
    # The inputs that differ most, worst first.
    differing: tuple[DifferingInput, ...] = ()


def outcome_of(conversion: Conversion) -> str:
    """Give the verdict, or `doubtful` for a match that more inputs might undo."""
    is_doubted = any(evidence.code == codes.CONVERSION_DOUBTFUL for evidence in conversion.evidence)
    return "doubtful" if is_doubted and conversion.verdict == "match" else conversion.verdict


@dataclass(frozen=True)
class Speed:
    """The board's CPU at its best thread count."""

    cpu_p50_ms: float | None = None
    cpu_threads: int | None = None
    speedup: float | None = None


@dataclass(frozen=True)
class Gate:
    name: str
    limit: str | float | None
    value: str | float | None
    passed: bool


@dataclass(frozen=True, kw_only=True)
class VerifyResult(ModelResult):
    agreement: Agreement | None = None
    conversion: Conversion | None = field(default=None, metadata=IF_SET)
    speed: Speed | None = None
    gates: tuple[Gate, ...] = ()
    # The exit status of the user's program, with --command.
    rc: int | None = field(default=None, metadata=IF_SET)
