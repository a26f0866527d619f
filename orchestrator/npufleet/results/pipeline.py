"""The result of a traced pipeline. Figures describe the steady state, after the first frame."""

from __future__ import annotations

from dataclasses import dataclass

from npufleet.results.records import Backend, ModelId, Npu, Result


@dataclass(frozen=True, kw_only=True)
class Element:
    """One element. `p50_ms` runs from a frame's entry to its exit; for a queue that is waiting, not work."""

    name: str
    queue: bool
    frames: int
    fps: float | None
    p50_ms: float
    p95_ms: float


@dataclass(frozen=True, kw_only=True)
class PipelineResult(Result):
    """A pipeline's run on one board. `cpu_percent` is the whole board's: 100 is every core busy."""

    model: ModelId | None = None
    backend: Backend | None = None
    npu: Npu | None = None
    command: str | None = None
    tracer: str | None = None
    frames: int | None = None
    fps: float | None = None
    first_frame_ms: float | None = None
    latency_ms: float | None = None
    cpu_percent: float | None = None
    bottleneck: str | None = None
    elements: tuple[Element, ...] = ()
    log: str | None = None
    trace: str | None = None
