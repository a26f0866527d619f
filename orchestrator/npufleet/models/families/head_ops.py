"""Traces an output back to the model's last convolutions, and notes what is done after them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from npufleet.models.graph import RETYPING_OPS, ModelFile, Op, Tensor

_CONVOLUTIONS = {"conv", "conv_2d", "qlinearconv", "convinteger", "fusedconv", "depthwise_conv_2d"}
_CONVOLUTIONS |= {"convtranspose", "transpose_conv", "fully_connected", "gemm", "qgemm"}
_ARITHMETIC = {"add", "sub", "mul", "div", "exp", "pow", "matmul", "batch_matmul", "qlinearadd", "qlinearmul"}
SIGMOIDS = {"sigmoid", "logistic", "mtkext_logistic", "qlinearsigmoid"}


@dataclass(frozen=True)
class Convolution:
    """`width` is its channels and `cells` its grid's size, if the file says."""

    result: Tensor
    width: int | None
    cells: int | None


@dataclass(frozen=True)
class HeadOps:
    """The last convolutions, in the order of their results, and the names of the ops after them.

    There are no convolutions where the graph is compiled, and so shows nothing.
    """

    convolutions: tuple[Convolution, ...] = ()
    names: frozenset[str] = frozenset()

    @property
    def widths(self) -> list[int | None]:
        return [convolution.width for convolution in self.convolutions]

    @property
    def has_sigmoid(self) -> bool:
        return bool(self.names & SIGMOIDS)

    @property
    def only_rearranges(self) -> bool:
        """Whether the values are the convolutions' own, or their sigmoid, and so are no finished boxes."""
        return bool(self.convolutions) and not self.names & _ARITHMETIC


def head_ops(graph: ModelFile, made_by: Mapping[int, Op], output: int) -> HeadOps:
    convolutions, names, seen = [], set(), set()
    waiting = [output]
    while waiting:
        tensor = waiting.pop()
        op = made_by.get(tensor)
        if op is None or tensor in seen or op.name.lower() == "shape":
            continue
        seen.add(tensor)
        convolution = op if op.name.lower() in _CONVOLUTIONS else _rescaled_convolution(made_by, op)
        if convolution is None:
            names.add(op.name.lower())
            waiting += reversed(op.inputs)
        elif len(graph.tensors[tensor].shape) != 3:
            convolutions.append(_described(graph, made_by, convolution, tensor))
    return HeadOps(tuple(convolutions), frozenset(names))


def _rescaled_convolution(made_by: Mapping[int, Op], last: Op) -> Op | None:
    """Dynamic quantization writes a convolution as ConvInteger, Cast, Mul and, for a bias, Add."""
    op: Op | None = last
    for name in ("Add", "Mul", "Cast"):
        if op and op.name == name and op.inputs:
            op = made_by.get(op.inputs[0])
    return op if op and op.name == "ConvInteger" else None


def _described(graph: ModelFile, made_by: Mapping[int, Op], op: Op, result: int) -> Convolution:
    tensor = graph.tensors[result]
    if len(tensor.shape) == 4:
        _, *grid, width = tensor.shape if graph.format == "tflite" else (None, *tensor.shape[:0:-1])
        if width:
            return Convolution(tensor, width, math.prod(side or 0 for side in grid) or None)
    place = 3 if op.name == "QLinearConv" else 1
    weights = op.inputs[place] if len(op.inputs) > place else -1
    if (maker := made_by.get(weights)) and maker.name.lower() in RETYPING_OPS and maker.inputs:
        weights = maker.inputs[0]
    shape = graph.tensors[weights].shape if weights >= 0 else ()
    return Convolution(tensor, shape[0] if len(shape) == 4 else None, None)
