"""The parts of a result document. Unknown is None, never 0."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from npufleet.errors import DeployError, UnreachableError
from npufleet.results import codes
from npufleet.results.encoding import IF_SET
from npufleet.results.findings import Finding

Status = Literal["ok", "failed", "unreachable", "skipped"]
Verdict = Literal["proven", "delegated", "gpu", "cpu", "unknown"]
Signal = Literal["confirmed", "absent", "flat", "busy", "unreadable"]


@dataclass(frozen=True)
class Problem:
    message: str
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a command did on one board. `simulated` is None for a board that was not reached."""

    board: str | None
    status: Status = "ok"
    error: Problem | None = None
    simulated: bool | None = None
    findings: tuple[Finding, ...] = ()


def missed_npu(result: Result) -> bool:
    return any(finding.code == codes.NPU_NOT_USED for finding in result.findings)


def failure(error: DeployError) -> dict[str, Any]:
    """The `status` and `error` of a result that ended in this error."""
    status = "unreachable" if isinstance(error, UnreachableError) else "failed"
    return {"status": status, "error": Problem(error.message, error.hint)}


@dataclass(frozen=True)
class ModelId:
    """A model's identity. `sha256` is the source's, where known; `compiled_sha256` is that of what ran."""

    name: str
    sha256: str | None
    compiled_sha256: str | None = None


@dataclass(frozen=True)
class Backend:
    name: str
    runtime: str | None
    accelerator: str | None
    threads: int | None
    runtime_version: str | None = None
    # The BSP that supplied the runtime and its driver.
    bsp: str | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True)
class Evidence:
    code: str
    message: str
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CpuOp:
    """An op that stays on the CPU. `index` is among the source model's ops, and `shape` is its output's."""

    index: int | None
    op: str
    output: str | None
    shape: tuple[int | None, ...] | None
    reason: str | None = None


@dataclass(frozen=True)
class Split:
    """The ops of each of an accelerator's partitions, unless a compiler hides them, and those left over."""

    partitions: tuple[tuple[int, ...], ...] | None
    cpu_ops: tuple[CpuOp, ...]


@dataclass(frozen=True)
class Npu:
    verdict: Verdict
    signal: Signal | None = None
    delegated_ops: int | None = None
    total_ops: int | None = None
    partitions: int | None = None
    # How many ops of each kind stayed on the CPU, beside an accelerator.
    cpu_ops: dict[str, int] | None = None
    evidence: tuple[Evidence, ...] = ()
    split: Split | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class Timing:
    """A model's times. `p50_ms`, `mean_ms` and `runs` describe steady inference, without the first."""

    load_ms: float | None = None
    first_ms: float | None = None
    p50_ms: float | None = None
    mean_ms: float | None = None
    runs: int | None = None
    pre_ms: float | None = None
    post_ms: float | None = None
    # Of a video or a camera: the frames answered per second, with all the work around the model.
    fps: float | None = field(default=None, metadata=IF_SET)

    @property
    def typical_ms(self) -> float | None:
        """The median, or the mean where the route gives nothing else."""
        return self.mean_ms if self.p50_ms is None else self.p50_ms


def typical_ms(timing: Timing | None) -> float | None:
    return timing.typical_ms if timing else None


@dataclass(frozen=True)
class Detection:
    """One detected object. `box` is x1, y1, x2, y2 in the upright photo's pixels. `mask` is COCO RLE."""

    class_id: int
    label: str | None
    score: float
    box: tuple[float, float, float, float]
    mask_area: int | None = field(default=None, metadata=IF_SET)
    mask: dict[str, Any] | None = field(default=None, metadata=IF_SET)
    keypoints: tuple[tuple[float, float, float | None], ...] | None = field(default=None, metadata=IF_SET)
    # The four corners of an oriented box, which `box` then encloses.
    corners: tuple[tuple[float, float], ...] | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    label: str | None
    score: float | None


@dataclass(frozen=True)
class Segment:
    class_id: int
    label: str | None
    mask_area: int
    mask: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class InputResult:
    """The model's answer for one input. `picture` and `raw` are relative to the run's folder."""

    input: str
    # Of a video or a camera: the number from 0, and the time since the first frame.
    frame: int | None = field(default=None, metadata=IF_SET)
    time_s: float | None = field(default=None, metadata=IF_SET)
    status: Status = "ok"
    error: Problem | None = None
    picture: str | None = None
    raw: str | None = field(default=None, metadata=IF_SET)
    width: int | None = field(default=None, metadata=IF_SET)
    height: int | None = field(default=None, metadata=IF_SET)
    detections: tuple[Detection, ...] | None = field(default=None, metadata=IF_SET)
    classes: tuple[ClassScore, ...] | None = field(default=None, metadata=IF_SET)
    segments: tuple[Segment, ...] | None = field(default=None, metadata=IF_SET)
    tensors: tuple[dict[str, Any], ...] | None = field(default=None, metadata=IF_SET)
    embedding: tuple[float, ...] | None = field(default=None, metadata=IF_SET)
    # Why the values were not decoded as the family that their shapes suggested.
    undecoded: str | None = field(default=None, metadata=IF_SET)
    # Whatever else the user's decode hook returned.
    extra: Any = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class ModelResult(Result):
    """A model's run on one board. `log` (the runtime's output) and `videos` are paths in the run's folder."""

    model: ModelId | None = None
    backend: Backend | None = None
    npu: Npu | None = None
    timing: Timing | None = None
    log: str | None = None
    inputs: tuple[InputResult, ...] = ()
    videos: tuple[str, ...] | None = field(default=None, metadata=IF_SET)
