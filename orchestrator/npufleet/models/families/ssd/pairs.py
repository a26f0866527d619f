"""Reads outputs as an SSD's boxes and scores: one pair for all priors, or a pair for each layer."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from npufleet.models.families.grids import (
    FeatureBlock,
)
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import LevelSpec

if TYPE_CHECKING:
    from npufleet_agent.vision.records import Array


@dataclass(frozen=True)
class Layer:
    """Each of its `cells` has the features of `depth` priors side by side."""

    boxes: FeatureBlock
    scores: FeatureBlock
    cells: int
    depth: int


@dataclass(frozen=True)
class Pairs:
    """One way to read the outputs. A prior has `box_width` offsets and `score_width` scores."""

    layers: tuple[Layer, ...]
    box_width: int
    score_width: int

    @property
    def count(self) -> int:
        return sum(layer.cells * layer.depth for layer in self.layers)

    @property
    def boxes(self) -> Output:
        return self.layers[0].boxes.output

    @property
    def scores(self) -> Output:
        return self.layers[0].scores.output

    def levels(self, priors: Array | None) -> list[LevelSpec]:
        from npufleet_agent.vision.priors import pack_priors

        levels, start = [], 0
        for layer in self.layers:
            stop = start + layer.cells * layer.depth
            for index in range(layer.depth):
                parts = layer.boxes.parts(index * self.box_width, boxes=4, points=self.box_width - 4)
                level = LevelSpec(
                    parts=parts | layer.scores.parts(index * self.score_width, scores=self.score_width)
                )
                if priors is not None:
                    level["priors"] = pack_priors(priors[start + index : stop : layer.depth])
                if self.score_width == self.box_width and not self.scores.squashed and self.scores.logits:
                    level["rival"] = "boxes"
                levels.append(level)
            start = stop
        return levels


def pair_readings(outputs: Sequence[Output]) -> Iterator[Pairs]:
    """Boxes of four offsets, or else of more, with one score each."""
    if len(outputs) % 2 or any(len(output.shape) not in (3, 4) for output in outputs):
        return
    for last in (True, False):
        by_cells: dict[int, list[FeatureBlock]] = defaultdict(list)
        for output in outputs:
            block = FeatureBlock(output, len(output.shape) - 1 if last else 1)
            by_cells[_cells(block)].append(block)
        if 0 in by_cells or any(len(blocks) != 2 for blocks in by_cells.values()):
            continue
        pairs = [
            (cells, sorted(blocks, key=lambda block: (block.width, block.output.squashed)))
            for cells, blocks in sorted(by_cells.items(), reverse=True)
        ]
        for step, with_points in ((1, False), (-1, False), (-1, True)):
            layers = []
            for cells, blocks in pairs:
                boxes, scores = blocks[::step]
                layers.append(Layer(boxes, scores, cells, scores.width if with_points else boxes.width // 4))
            widths = {
                (one.boxes.width / one.depth, one.scores.width / one.depth) for one in layers if one.depth
            }
            box_width, score_width = min(widths, default=(0.0, 0.0))
            fits = box_width > 4 and box_width % 2 == 0 if with_points else box_width == 4
            gridded = all(one.depth == 1 or (one.depth and len(one.boxes.rest) == 2) for one in layers)
            if (
                fits
                and gridded
                and len(widths) == 1
                and score_width.is_integer()
                and not boxes.output.squashed
            ):
                yield Pairs(tuple(layers), int(box_width), int(score_width))


def _cells(block: FeatureBlock) -> int:
    """A file with a dynamic batch may not state the count, which its convolutions then give."""
    if not block.width or None not in block.rest:
        return block.width and math.prod(size or 0 for size in block.rest)
    sizes = [(one.cells or 0) * (one.width or 0) for one in block.output.head.convolutions]
    return sum(sizes) // block.width if all(sizes) else 0
