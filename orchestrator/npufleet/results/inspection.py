"""What `inspect` says of a model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from npufleet.results.encoding import IF_SET
from npufleet.results.records import Backend, InputResult, ModelId, Result, Split


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model. None in `shape` is a dynamic size."""

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    scale: float | None
    zero_point: int | None


@dataclass(frozen=True)
class Compiled:
    npu: str
    compiler: str
    version: str | None
    target: str | None


@dataclass(frozen=True, kw_only=True)
class Description:
    """A model's contents. `arithmetic` is that of its convolutions and dense layers; `ops` counts kinds."""

    path: str
    format: str
    size_bytes: int
    task: str
    family: str
    arithmetic: str | None
    per_channel: bool | None
    compiled: Compiled | None
    opset: int | None
    ir_version: int | None
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    preprocessing: dict[str, Any] | None
    labels: tuple[str, ...]
    ops: dict[str, int]
    metadata: dict[str, Any]
    parameters: int | None = None
    multiply_adds: int | None = None
    # All of a TFLite file's signatures, and the one that is described.
    signatures: tuple[str, ...] = ()
    signature: str | None = None
    stateful: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """Where the ops will run, and what says so. `partitions` supposes that the unknown ops go to the CPU."""

    basis: str
    partitions: int | None = None
    cpu_ops: dict[str, int] = field(default_factory=dict)
    unknown_ops: dict[str, int] = field(default_factory=dict)
    split: Split | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class ScalingTrial:
    """One way to scale pixels, and its answers. `support` rates those from 0 to 1, if they have scores."""

    name: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool
    # It was in use before the trial, and it was written to the YAML file after.
    current: bool = False
    chosen: bool = False
    support: float | None = None
    fault: str | None = None
    inputs: tuple[InputResult, ...] = ()


@dataclass(frozen=True, kw_only=True)
class InspectResult(Result):
    """A model's checks for the SoC whose id is `target`. `backend` is the one that the findings concern."""

    target: str | None = None
    bsp: str | None = None
    model: ModelId | None = None
    backend: Backend | None = None
    description: Description | None = None
    forecast: Forecast | None = None
    scalings: tuple[ScalingTrial, ...] = ()
