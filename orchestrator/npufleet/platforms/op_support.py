"""The tables of what accelerators, runtimes and BSPs support, as records."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass, field
from typing import Literal

from npufleet.caching import once
from npufleet.platforms.catalogue import BackendSpec, read_table
from npufleet.results.boards import Facts
from npufleet.results.encoding import from_data

Version = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class InputLimit:
    """These ops are refused if their first input has one of these types, and this rank if one is given."""

    ops: tuple[str, ...]
    types: tuple[str, ...]
    rank: int | None = None
    # The last BSP that refuses them, if a later one is known not to.
    until: str | None = None


@dataclass(frozen=True, kw_only=True)
class OpSupport:
    """The ops, types and sizes that one accelerator takes."""

    name: str
    backends: tuple[str, ...]
    npu: str | None = None
    # It leaves nothing to the CPU, so one op that it refuses fails the compilation.
    whole_graph: bool = False
    floats: Literal["slow", "fp16", "refused"]
    dynamic_range: Literal["unknown", "refused"]
    # The ops known to run. Up to the BSP `complete_until`, no other does; else the others are not known.
    ops: tuple[str, ...] = ()
    custom_ops: tuple[str, ...] = ()
    # All the builtin ops that its compiler can read, with their versions.
    readable_versions: dict[str, tuple[int, ...]] = field(default_factory=dict)
    complete_until: str | None = None
    lacked_until: dict[str, tuple[str, ...]] = field(default_factory=dict)
    refused_ops: tuple[str, ...] = ()
    refused_types: tuple[str, ...] = ()
    refused_inputs: tuple[InputLimit, ...] = ()
    # It takes these layers with float activations and int8 weights too.
    dynamic_range_ops: tuple[str, ...] = ()
    # All inputs of these ops but the first must be constants.
    constant_operand_ops: tuple[str, ...] = ()
    # Some of MediaTek's own ops may run, although no list says which.
    mediatek_ops: bool = False
    max_rank: int | None = None
    any_rank_ops: tuple[str, ...] = ()
    max_side: int | None = None
    max_kernel: dict[str, int] = field(default_factory=dict)
    ungrouped: bool = False
    # Tensors of this size have exhausted its memory.
    large_tensor_bytes: int | None = None
    slow_per_channel: bool = False
    warms_up: bool = False
    wants_uint8: bool = False
    doubts_convolutions: bool = False
    # The codes of the repairs that `convert` makes for it, where a model has the fault.
    repairs: tuple[str, ...] = ()


@dataclass(frozen=True)
class OnnxLimits:
    opset: int
    ir: int


@dataclass(frozen=True)
class RuntimeLimits:
    tflite: dict[str, dict[str, int]]
    tflite_plain: dict[str, tuple[int, int]]
    tflite_dynamic_range: dict[str, str]
    onnxruntime: dict[str, OnnxLimits]


@dataclass(frozen=True)
class Bsp:
    tflite: str
    onnxruntime: str
    providers: tuple[str, ...] = ()
    neutron: str | None = None


@once
def _accelerators() -> tuple[OpSupport, ...]:
    return from_data(tuple[OpSupport, ...], read_table("accelerators"))


@once
def runtime_limits() -> RuntimeLimits:
    return from_data(RuntimeLimits, read_table("runtimes"))


@functools.cache
def bsps(family: str) -> dict[str, Bsp]:
    """A family's BSPs by version, oldest first."""
    return from_data(dict[str, Bsp], read_table("bsps").get(family, {}))


def op_support_of(spec: BackendSpec, facts: Facts) -> OpSupport | None:
    fitting = (one for one in _accelerators() if spec.id in one.backends and one.npu in (None, facts.npu))
    return next(fitting, None)


def version(text: str | None, parts: int = 3) -> Version:
    """The leading numbers of a version; empty if it has none."""
    found = re.match(r"\d{1,9}(\.\d{1,9})*", text or "")
    return tuple(map(int, found[0].split(".")))[:parts] if found else ()
