"""What `bisect` found."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from npufleet.results.encoding import IF_SET
from npufleet.results.records import ModelResult

FaultKind = Literal["wrong", "crash", "hang", "refused"]
# An `unsteady` model is right at one inference and wrong at another. One that `left` ran wholly on the CPU.
# One that was `measured` gave every op's output, and is judged op by op.
LoadOutcome = Literal["right", "measured", "wrong", "crash", "hang", "refused", "unsteady", "left"]
BisectVerdict = Literal[
    "culprit", "healthy", "drift", "intermittent", "left-accelerator", "everywhere", "unexplained"
]


@dataclass(frozen=True, kw_only=True)
class Culprit:
    """`window` lists the ops of the smallest model that showed the fault. `detail` says how it showed."""

    index: int
    op: str
    output: str
    kind: FaultKind
    detail: str
    window: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class LayerError:
    """An op's RMS error over its output's spread. `own_error` leaves out what its inputs brought."""

    index: int
    op: str
    output: str
    error: float | None
    own_error: float | None = None


@dataclass(frozen=True)
class CutLoad:
    """One load on the board. `cut` says in words which part of the model it was."""

    cut: str
    outcome: LoadOutcome


@dataclass(frozen=True, kw_only=True)
class BisectResult(ModelResult):
    """`verdict` is None if the search did not end. `reproducer` is relative to the run's folder."""

    verdict: BisectVerdict | None = None
    summary: str | None = None
    culprit: Culprit | None = None
    reproducer: str | None = None
    total_ops: int | None = None
    # The first and last op between which an unfinished search had placed the fault.
    suspects: tuple[int, int] | None = field(default=None, metadata=IF_SET)
    loads: tuple[CutLoad, ...] = ()
    layers: tuple[LayerError, ...] = ()
