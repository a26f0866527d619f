"""The usual ways to scale pixels, and which of them a graph's first ops call for."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from npufleet.models.families.tracing import real_range
from npufleet.models.graph import RESHAPING_OPS, ModelFile, Op, producers

# A mean and a std, for pixels of 0..255. Each has one value, or one for each channel.
Scaling = tuple[list[float], list[float]]
Span = tuple[float, float]

PIXELS: Scaling = ([0.0], [1.0])
UNIT: Scaling = ([0.0], [255.0])
SIGNED: Scaling = ([127.5], [127.5])
IMAGENET: Scaling = ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
CAFFE: Scaling = ([123.68, 116.779, 103.939], [1.0])
# By the names that users and families know them by. Three values are red, green, blue.
SCALINGS = {"0..1": UNIT, "-1..1": SIGNED, "0..255": PIXELS, "imagenet": IMAGENET, "caffe": CAFFE}

# These leave the range of their first input as it is.
_KEEPING = RESHAPING_OPS | {"resize", "resize_bilinear", "resize_nearest_neighbor", "upsample", "round"}
_KEEPING |= {"pad", "padv2", "mirror_pad", "reverse_v2"}
_ARITHMETIC = {"add", "sub", "mul", "div"}


@dataclass(frozen=True)
class InputPath:
    """What happens to a model's input before its first layer."""

    # The range to which it is quantized, before any arithmetic.
    held: Span | None = None
    # The arithmetic with constants, which comes to `input * gain + offset` for each channel.
    ops: tuple[Op, ...] = ()
    gains: tuple[float, ...] = (1.0, 1.0, 1.0)
    offsets: tuple[float, ...] = (0.0, 0.0, 0.0)

    def expected_scaling(self) -> Scaling | None:
        """The scaling that this arithmetic turns into a range that networks are trained on."""
        if max(abs(gain - 1) + abs(offset) for gain, offset in self._channels()) < 0.05:
            return None
        return next((one for one in (PIXELS, UNIT, SIGNED) if _is_usual(self.result(one))), None)

    def result(self, scaling: Scaling) -> Span:
        """The range that the first layer gets from pixels that are scaled so."""
        ends = [end * gain + offset for gain, offset in self._channels() for end in span(scaling)]
        return min(ends), max(ends)

    def _channels(self) -> list[tuple[float, float]]:
        return list(zip(self.gains, self.offsets, strict=True))


def span(scaling: Scaling) -> Span:
    """The least and the greatest value that scaled pixels take."""
    pairs = list(zip(*(values * (3 // len(values)) for values in scaling), strict=True))
    return min((0 - mean) / std for mean, std in pairs), max((255 - mean) / std for mean, std in pairs)


def distance(one: Span, other: Span) -> float:
    """How far apart two ranges' ends are, as a share of the second's width."""
    return (abs(one[0] - other[0]) + abs(one[1] - other[1])) / (other[1] - other[0])


def trace_input(graph: ModelFile) -> InputPath:
    """Follow the first input for as long as one op alone uses it."""
    users: dict[int, list[Op]] = defaultdict(list)
    for op in graph.ops:
        for tensor in set(op.inputs) if op.name.lower() != "shape" else ():
            users[tensor].append(op)
    path, tensor, made_by = InputPath(), graph.inputs[0].index, producers(graph)
    for _ in range(len(graph.ops) + 1):
        if not (path.ops or path.held):
            path = InputPath(real_range(graph.tensors[tensor]))
        if len(users[tensor]) != 1 or not users[tensor][0].outputs:
            break
        op = users[tensor][0]
        if op.name.lower() in _ARITHMETIC and len(op.inputs) == 2:
            other = op.inputs[op.inputs[0] == tensor]
            longer = _after(path, op, _values(graph, made_by, other), op.inputs[0] == tensor)
            if longer is None:
                break
            path = longer
        elif op.name.lower() not in _KEEPING or op.inputs[0] != tensor:
            break
        tensor = op.outputs[0]
    return path


def _values(graph: ModelFile, made_by: dict[int, Op], tensor: int) -> tuple[float, ...]:
    """A constant's values, also where it is stored in a narrower type or in another shape."""
    for _ in range(3):
        op = made_by.get(tensor)
        if op and op.inputs and op.name.lower() in RESHAPING_OPS:
            tensor = op.inputs[0]
    return graph.tensors[tensor].values


def _after(path: InputPath, op: Op, values: tuple[float, ...], input_first: bool) -> InputPath | None:
    name = op.name.lower()
    if len(values) not in (1, 3) or not all(map(math.isfinite, values)):
        return None
    if (name in ("mul", "div") and not all(values)) or (name == "div" and not input_first):
        return None
    gains, offsets = [], []
    for gain, offset, value in zip(path.gains, path.offsets, values * (3 // len(values)), strict=True):
        times, plus = {
            "add": (1.0, value),
            "sub": (1.0, -value) if input_first else (-1.0, value),
            "mul": (value, 0.0),
            "div": (1 / (value or 1), 0.0),
        }[name]
        gains.append(gain * times)
        offsets.append(offset * times + plus)
    return InputPath(path.held, (*path.ops, op), tuple(gains), tuple(offsets))


def _is_usual(values: Span) -> bool:
    """Whether it starts at zero as 0..1 and 0..255 do, or is centred with a spread like theirs."""
    low, high = values
    if any(distance(values, span(plain)) < 0.02 for plain in (UNIT, PIXELS)):
        return True
    centred = high > low and 0.25 < -low / (high - low) < 0.75
    return centred and (0.9 < high - low < 10 or 250 < high - low < 300)
