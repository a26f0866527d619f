"""Traces the graph for evidence: which ops make each output, and what is first done to the input."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from npufleet.models.families.head_ops import SIGMOIDS, HeadOps, head_ops
from npufleet.models.graph import RESHAPING_OPS, RETYPING_OPS, ModelFile, Op, Shape, Tensor, producers
from npufleet_agent.layout import PartSpec

_RESIZING = {"resize", "resize_bilinear", "resize_nearest_neighbor", "upsample"}
_JOINING = {"concat", "concatenation"}
_SQUASHING = {"softmax", *SIGMOIDS}
_MOVING = RESHAPING_OPS | _JOINING | {"split", "split_v", "slice", "strided_slice", "constant"}
_LINEAR = {"conv", "conv_2d", "transpose_conv", "convtranspose", "qlinearconv", "fully_connected"}
_LINEAR |= {"gemm", "qgemm", "matmul", "add", "logsoftmax", "log_softmax"}


@dataclass(frozen=True)
class Output:
    """`makers` are the ops that computed the values, seen through those that only move or retype them."""

    index: int
    name: str
    shape: Shape
    tensor: Tensor
    makers: tuple[Op, ...] = ()
    slot: int = 0
    joined: tuple[Shape, ...] = ()
    maker_input: Shape = ()
    head: HeadOps = field(default_factory=HeadOps)

    def made_by(self, *names: str) -> bool:
        return bool(self.makers) and all(op.name.lower() in names for op in self.makers)

    @property
    def squashed(self) -> bool:
        return self.made_by(*_SQUASHING)

    @property
    def logits(self) -> bool | None:
        """Whether the values still need a sigmoid or a softmax; None if nothing shows it."""
        if self.squashed:
            return False
        if self.made_by(*_LINEAR) or (self.head.only_rearranges and self.head.names <= _MOVING):
            return True
        span = real_range(self.tensor)
        return None if span is None else span[0] < -1

    @property
    def resized(self) -> bool:
        return bool(self.head.names & _RESIZING)

    def part(self, axis: int | None, start: int = 0, stop: int | None = None) -> PartSpec:
        return {"output": self.index, "axis": axis, "start": start, "stop": stop}


def real_range(tensor: Tensor) -> tuple[float, float] | None:
    """The values that an 8-bit quantized tensor can hold."""
    if tensor.scale is None or tensor.dtype not in ("int8", "uint8"):
        return None
    lowest = (-128 if tensor.dtype == "int8" else 0) - (tensor.zero_point or 0)
    if abs(lowest) > 2**16:
        return None
    return lowest * tensor.scale, (lowest + 255) * tensor.scale


def traced(graph: ModelFile, index: int, own: Tensor, original: Tensor) -> Output:
    """`own` is the output of the file that runs, and `original` the same output in `graph`."""
    made_by = producers(graph)
    ends = list(_ends(made_by, original.index, RESHAPING_OPS | _RESIZING, _JOINING))
    joined = [
        graph.tensors[tensor].shape
        for op, _ in _ends(made_by, original.index, RETYPING_OPS, set())
        if op.name.lower() in _JOINING
        for tensor in op.inputs
    ]
    maker, made = ends[0] if len(ends) == 1 else (None, 0)
    return Output(
        index=index,
        name=original.name,
        shape=own.shape,
        tensor=own,
        makers=tuple(op for op, _ in ends),
        slot=maker.outputs.index(made) if maker else 0,
        joined=tuple(joined),
        maker_input=graph.tensors[maker.inputs[0]].shape if maker and maker.inputs else (),
        head=head_ops(graph, made_by, original.index),
    )


def _ends(
    made_by: Mapping[int, Op], start: int, first: set[str], every: set[str]
) -> Iterator[tuple[Op, int]]:
    """Walk back through the first input of the ops in `first`, and all inputs of those in `every`."""
    waiting, seen = [start], set()
    while waiting:
        tensor = waiting.pop()
        op = made_by.get(tensor)
        if op is None or tensor in seen:
            continue
        seen.add(tensor)
        if op.name.lower() in first | every:
            waiting += op.inputs if op.name.lower() in every else op.inputs[:1]
        else:
            yield op, tensor


def resizes_its_input(graph: ModelFile) -> bool:
    op = _first_use(graph, RESHAPING_OPS)
    return op is not None and op.name.lower() in _RESIZING


def _first_use(graph: ModelFile, passed: set[str]) -> Op | None:
    """The first op on the way from the input that is none of `passed`."""
    tensor = graph.inputs[0].index
    for op in graph.ops:
        if tensor in op.inputs and op.outputs:
            if op.name.lower() not in passed:
                return op
            tensor = op.outputs[0]
    return None
