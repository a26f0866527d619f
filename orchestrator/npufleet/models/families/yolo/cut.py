"""YOLO heads that were cut at their last convolutions, and so give outputs for each stride."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from npufleet.models.families.base import Clues, Head
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.blocks import (
    BINNED_BOX,
    Extras,
    FeatureBlock,
    extras_of,
    on_grid,
    yolo_head,
)
from npufleet.models.families.yolo.split import assign_roles, with_rival_guess
from npufleet_agent.layout import HeadSpec, LevelSpec

_V5_ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]


def cut_head(
    clues: Clues, size: tuple[int, int], outputs: list[Output], prototypes: FeatureBlock | None
) -> Head | None:
    """The outputs of the head's last convolutions, a set for each stride."""
    if all(len(output.shape) == 5 and output.shape[1] == 3 for output in outputs):
        return _anchored(clues, [FeatureBlock(output, 4) for output in outputs], prototypes)
    readings = [{block.axis: block for block in on_grid(output, size)} for output in outputs]
    axis = next((axis for axis in (1, 3) if all(axis in reading for reading in readings)), None)
    by_grid: dict[Any, list[FeatureBlock]] = defaultdict(list)
    for reading in readings if axis else ():
        by_grid[reading[axis or 0].rest].append(reading[axis or 0])
    widths = {tuple(sorted(block.width for block in blocks)) for blocks in by_grid.values()}
    if len(by_grid) < 2 or len(widths) != 1 or (None, None) in by_grid:
        return None
    grids = sorted(by_grid, reverse=True)
    if len(by_grid[grids[0]]) == 1:
        return _cut_whole(clues, [by_grid[grid][0] for grid in grids], prototypes)
    levels = [level for grid in grids if (level := assign_roles(clues, by_grid[grid], prototypes))]
    if len(levels) != len(grids):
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
    extras = extras_of(clues, prototypes, width - BINNED_BOX)
    classes = width - BINNED_BOX - extras.width
    anchored_classes = width // 3 - 5 - extra if width % 3 == 0 else 0
    expected = clues.label_count or 80
    joined = bool(blocks[0].output.joined)
    if anchored_classes > 0 and classes != expected and not (joined and classes > 0):
        return _anchored(clues, blocks, prototypes)
    if not (joined or classes == expected or "task" in clues.settings):
        return None
    levels: list[LevelSpec] = [
        {"parts": block.parts(boxes=BINNED_BOX, scores=classes, **extras.widths), "grids": [block.grid]}
        for block in blocks
    ]
    return yolo_head(clues, "yolo", classes, extras, HeadSpec(logits=True, levels=levels))


def _anchored(clues: Clues, blocks: list[FeatureBlock], prototypes: FeatureBlock | None) -> Head | None:
    anchors = clues.settings.get("anchors", _V5_ANCHORS)
    if len(anchors) != len(blocks) or any(None in block.rest for block in blocks):
        return None
    extras, stacked = Extras(prototypes), len(blocks[0].rest) == 3
    width = blocks[0].width // (1 if stacked else 3)
    classes = width - 5 - extras.width
    levels: list[LevelSpec] = []
    for block, sizes in zip(sorted(blocks, key=lambda block: block.rest, reverse=True), anchors, strict=True):
        pairs = [list(sizes[start : start + 2]) for start in (0, 2, 4)]
        for index, group in enumerate([pairs] if stacked else [[pair] for pair in pairs]):
            parts = block.parts(index * width, boxes=4, objectness=1, scores=classes, **extras.widths)
            levels.append({"parts": parts, "grids": [block.grid] * len(group), "anchors": group})
    head = yolo_head(
        clues, "yolov5", classes, extras, HeadSpec(logits=blocks[0].output.logits is not False, levels=levels)
    )
    if head is None or "anchors" in clues.settings:
        return head
    hint = "If training chose others, set `anchors` in a YAML file beside the model."
    return replace(head, guesses=(("the anchors are YOLOv5's defaults", hint),))
