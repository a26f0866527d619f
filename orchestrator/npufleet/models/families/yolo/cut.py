"""YOLO heads that were cut at their last convolutions, and so give outputs for each stride."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from npufleet.models.families.base import Clues, Head
from npufleet.models.families.grids import FeatureBlock, on_grid
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.anchored import ANCHORED_FAMILIES, anchored_head
from npufleet.models.families.yolo.blocks import BINNED_BOX, extras_of, yolo_head
from npufleet.models.families.yolo.split import assign_roles, with_rival_guess
from npufleet_agent.layout import HeadSpec, LevelSpec


def cut_head(
    clues: Clues, size: tuple[int, int], outputs: list[Output], prototypes: FeatureBlock | None
) -> Head | None:
    """The outputs of the head's last convolutions, a set for each stride."""
    if all(len(output.shape) == 5 and output.shape[1] in (3, 4, 5) for output in outputs):
        return anchored_head(clues, [FeatureBlock(output, 4) for output in outputs], prototypes)
    readings = [{block.axis: block for block in on_grid(output, size)} for output in outputs]
    axis = next((axis for axis in (1, 3) if all(axis in reading for reading in readings)), None)
    by_grid: dict[Any, list[FeatureBlock]] = defaultdict(list)
    for reading in readings if axis else ():
        by_grid[reading[axis or 0].rest].append(reading[axis or 0])
    widths = {tuple(sorted(block.width for block in blocks)) for blocks in by_grid.values()}
    if len(widths) != 1 or (None, None) in by_grid:
        return None
    grids = sorted(by_grid, reverse=True)
    if len(by_grid[grids[0]]) == 1 and (len(grids) == 1 or clues.family in ANCHORED_FAMILIES):
        return anchored_head(clues, [by_grid[grid][0] for grid in grids], prototypes)
    if len(grids) == 1:
        return None
    if len(by_grid[grids[0]]) == 1:
        return _cut_whole(clues, [by_grid[grid][0] for grid in grids], prototypes)
    levels = [level for grid in grids if (level := assign_roles(clues, by_grid[grid], prototypes))]
    if len(levels) != len(grids) or len({(level.classes, *level.extras.widths) for level in levels}) > 1:
        return None
    entries: list[LevelSpec] = [
        {**level.entry, "grids": [list(grid)]} for level, grid in zip(levels, grids, strict=True)
    ]
    first = levels[0]
    head = yolo_head(
        clues, "yolo", first.classes, first.extras, HeadSpec(logits=first.logits is not False, levels=entries)
    )
    return with_rival_guess(head, first)


def _cut_whole(clues: Clues, blocks: list[FeatureBlock], prototypes: FeatureBlock | None) -> Head | None:
    """One output for each stride: YOLOv8's bins and scores, or YOLOv5's three anchors side by side."""
    width, extra = blocks[0].width, prototypes.width if prototypes else 0
    pieces = [piece or 0 for piece in blocks[0].output.head.widths]
    binned = pieces[:1] == [BINNED_BOX] and sum(pieces) == width
    extras = extras_of(clues, prototypes, width - BINNED_BOX, pieces[1:] if binned else ())
    classes = width - BINNED_BOX - extras.width
    anchored_classes = width // 3 - 5 - extra if width % 3 == 0 else 0
    expected = clues.label_count or 80
    joined = bool(blocks[0].output.joined) and (binned or not pieces)
    if len(pieces) > 1 and not binned and not clues.family:
        return None  # Some other head, whose parts have convolutions of their own.
    if not clues.family and anchored_classes > 0 and classes != expected and not (joined and classes > 0):
        return anchored_head(clues, blocks, prototypes)
    if not (joined or classes == expected or clues.told):
        return None
    levels: list[LevelSpec] = [
        {"parts": block.parts(boxes=BINNED_BOX, scores=classes, **extras.widths), "grids": [block.grid]}
        for block in blocks
    ]
    return yolo_head(clues, "yolo", classes, extras, HeadSpec(logits=True, levels=levels))
