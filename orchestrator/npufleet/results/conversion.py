"""What `convert` did to a model, and what became of it."""

from __future__ import annotations

from dataclasses import dataclass

from npufleet.results.findings import Finding
from npufleet.results.inspection import Forecast
from npufleet.results.records import Backend, ModelId, Result
from npufleet.results.verification import Conversion


@dataclass(frozen=True)
class Step:
    code: str
    message: str


@dataclass(frozen=True)
class LayerLoss:
    """An op of the int8 graph. Errors are shares of the float values; `error` includes that of its inputs."""

    op: str
    output: str
    added_error: float
    error: float


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What `inspect` expects of one file on a target. `findings` are its warnings and errors."""

    backend: Backend | None = None
    forecast: Forecast | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TargetOutlook:
    target: str
    bsp: str | None = None
    before: Outlook
    after: Outlook


@dataclass(frozen=True, kw_only=True)
class ConvertResult(Result):
    """`model` and `source_bytes` are the source's. `changed` tells whether `path` held other bytes before."""

    model: ModelId | None = None
    path: str | None = None
    sha256: str | None = None
    changed: bool = False
    source_bytes: int | None = None
    size_bytes: int | None = None
    steps: tuple[Step, ...] = ()
    conversion: Conversion | None = None
    # The inputs of --calibrate that were kept for that comparison.
    checked_on: tuple[str, ...] = ()
    # Where quantization did harm, the layers that lose most, worst first.
    layers: tuple[LayerLoss, ...] = ()
    targets: tuple[TargetOutlook, ...] = ()
