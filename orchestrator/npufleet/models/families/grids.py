"""Reads outputs as blocks of features on the grids of a detector's strides."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from npufleet.models.families.base import Clues, Head
from npufleet.models.families.tracing import Output
from npufleet.models.graph import Tensor
from npufleet_agent.layout import LevelSpec, PartSpec

_STRIDES = (4, 8, 16, 32, 64)

Grid = tuple[int, int]
Parts = dict[str, PartSpec]


@dataclass(frozen=True)
class FeatureBlock:
    """An output, read as `width` features along `axis` for each of its candidates."""

    output: Output
    axis: int

    @property
    def width(self) -> int:
        return self.output.shape[self.axis] or 0

    @property
    def rest(self) -> tuple[int | None, ...]:
        return tuple(size for axis, size in enumerate(self.output.shape) if axis not in (0, self.axis))

    @property
    def grid(self) -> list[int]:
        """The height and width of its cells, for a block whose sizes are known."""
        return [size or 0 for size in self.rest[-2:]]

    def parts(self, start: int = 0, /, **widths: int) -> Parts:
        parts = {}
        for name, width in widths.items():
            if width:
                parts[name] = self.output.part(self.axis, start, start + width)
            start += width
        return parts


@dataclass(frozen=True)
class GridLevel:
    """The outputs that have a candidate for each cell of the same grids, narrowest first."""

    grids: tuple[Grid, ...]
    blocks: tuple[FeatureBlock, ...]

    @property
    def widths(self) -> tuple[int, ...]:
        return tuple(block.width for block in self.blocks)

    def entry(self, parts: Parts) -> LevelSpec:
        return {"parts": parts, "grids": [list(grid) for grid in self.grids]}


ReadLevels = Callable[[Clues, list[GridLevel]], Head | None]


def grid_at(size: tuple[int, int], stride: int) -> Grid:
    return math.ceil(size[1] / stride), math.ceil(size[0] / stride)


def grids_of(size: tuple[int, int], cells: float | None, fewest: int = 1) -> list[Grid]:
    """The run of strides that has this many cells in all."""
    for first in range(len(_STRIDES)):
        for last in range(first + fewest, len(_STRIDES) + 1):
            grids = [grid_at(size, stride) for stride in _STRIDES[first:last]]
            if sum(map(math.prod, grids)) == cells:
                return grids
    return []


def on_grid(output: Output, size: tuple[int, int]) -> list[FeatureBlock]:
    """The ways to read a 4-D output as features on one of the strides' grids."""
    grids = [grid_at(size, stride) for stride in (2, *_STRIDES)]
    blocks = [FeatureBlock(output, axis) for axis in (1, 3) if len(output.shape) == 4]
    return [block for block in blocks if block.width and (block.rest in grids or block.rest == (None, None))]


def grid_readings(outputs: Sequence[Output], size: tuple[int, int]) -> Iterator[list[GridLevel]]:
    """Each way to read all outputs as levels of the same widths, finest first: features last, then first."""
    for last in (True, False):
        by_grids: dict[tuple[Grid, ...], list[FeatureBlock]] = defaultdict(list)
        for output in outputs:
            block = FeatureBlock(output, len(output.shape) - 1 if last else 1)
            by_grids[_grids_under(block, size)].append(block)
        if () in by_grids:
            continue
        levels = [
            GridLevel(grids, tuple(sorted(by_grids[grids], key=lambda block: block.width)))
            for grids in sorted(by_grids, reverse=True)
        ]
        if len({level.widths for level in levels}) == 1:
            yield levels


def _grids_under(block: FeatureBlock, size: tuple[int, int]) -> tuple[Grid, ...]:
    if len(block.output.shape) not in (3, 4) or not block.width:
        return ()
    if len(block.rest) == 1:
        return tuple(grids_of(size, block.rest[0]))
    return tuple(grid for stride in _STRIDES if (grid := grid_at(size, stride)) == block.rest)[:1]


def read_pyramid(clues: Clues, joined: ReadLevels, apart: ReadLevels) -> Head | None:
    """The first head that fits, by the rule for one output a level or for several.

    Fewer than three strides fit too much else, unless the family is named.
    """
    for levels in grid_readings(clues.outputs, clues.size) if clues.size else ():
        read = joined if len(levels[0].blocks) == 1 else apart
        if grid_count(levels) >= (1 if clues.family else 3) and (head := read(clues, levels)):
            return head
    return None


def grid_count(levels: Sequence[GridLevel]) -> int:
    return sum(len(level.grids) for level in levels)


def convolution_results(outputs: Sequence[Output]) -> tuple[Tensor, ...]:
    """The tensors at which the head can be cut off."""
    return tuple(dict.fromkeys(one.result for output in outputs for one in output.head.convolutions))
