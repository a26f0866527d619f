"""What a model file holds, whatever its format."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Shape = tuple[int | None, ...]
NUMBER_TYPES = (
    *("bool", "float16", "float32", "float64"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
# Ops that change only their input's type, and those that change at most its type and shape. In lower case.
RETYPING_OPS = {"quantize", "dequantize", "quantizelinear", "dequantizelinear", "cast", "identity"}
RESHAPING_OPS = RETYPING_OPS | {"reshape", "transpose", "squeeze", "unsqueeze", "expand_dims", "flatten"}
# Enough for a constant with a value for each colour.
MOST_VALUES = 3


class DamageError(Exception):
    """The bytes do not hold what their format promises. Never leaves this package."""


@dataclass(frozen=True)
class Tensor:
    """None in `shape` is a dynamic size. Where ONNX states no type, `dtype` is "unknown" and `shape` is ().

    `scale` and `zero_point` are None unless the tensor is quantized with a single scale. `values` are the
    real values of a constant of up to MOST_VALUES numbers.
    """

    name: str
    shape: Shape
    dtype: str
    scale: float | None = None
    zero_point: int | None = None
    index: int = 0
    constant: bool = False
    per_channel: bool = False
    values: tuple[float, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Op:
    """`inputs` and `outputs` index `ModelFile.tensors`; -1 is an optional one that was left out.

    An ONNX op's `version` is the opset of its domain, and it is `custom` outside the standard domains.
    """

    index: int
    name: str
    custom: bool
    version: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Signature:
    """A named entry point of a TFLite file. `inputs` gives its name for each tensor, by index."""

    name: str
    subgraph: int
    inputs: Mapping[int, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class ModelFile:
    """The main graph of a model. A .dla is opaque: it has no tensors and no ops.

    `metadata` is plain JSON, keyed by ONNX property, TFLite metadata entry or the name of an appended file.
    `opsets` is keyed by domain, with "ai.onnx" for the default one. A `stateful` model keeps values from one
    inference to the next.
    """

    path: Path
    format: Literal["tflite", "onnx", "dla"]
    sha256: str
    size: int
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    ops: tuple[Op, ...] = field(default=(), repr=False, compare=False)
    tensors: tuple[Tensor, ...] = field(default=(), repr=False, compare=False)
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    ir_version: int | None = None
    opsets: Mapping[str, int] = field(default_factory=dict, compare=False)
    min_runtime_version: str | None = None
    compiled_for: Literal["ethos-u", "neutron", "mdla"] | None = None
    signatures: tuple[Signature, ...] = ()
    stateful: bool = False

    @property
    def signature(self) -> Signature | None:
        """That of the main graph."""
        return next((signature for signature in self.signatures if signature.subgraph == 0), None)


def producers(file: ModelFile) -> dict[int, Op]:
    """The op that makes each tensor, by the tensor's index."""
    return {tensor: op for op in file.ops for tensor in op.outputs if tensor >= 0}


def downstream(file: ModelFile, tensors: Iterable[int]) -> set[int]:
    """These tensors and all that are computed from them, by index."""
    readers: dict[int, list[int]] = {}
    for op in file.ops:
        for tensor in op.inputs:
            readers.setdefault(tensor, []).extend(made for made in op.outputs if made >= 0)
    found: set[int] = set()
    waiting = list(tensors)
    while waiting:
        if (tensor := waiting.pop()) not in found:
            found.add(tensor)
            waiting += readers.get(tensor, ())
    return found
