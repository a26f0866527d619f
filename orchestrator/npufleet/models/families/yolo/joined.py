"""YOLO heads with one output: every cell's candidate, or only the rows that the model chose."""

from __future__ import annotations

from npufleet.models.families.base import Clues, Head
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.blocks import (
    Extras,
    FeatureBlock,
    candidate_axis,
    extras_of,
    grids_of,
    yolo_head,
)
from npufleet_agent.layout import HeadSpec

_CHOOSING_OPS = {"topk", "topk_v2", "nonmaxsuppression", "non_max_suppression_v4", "non_max_suppression_v5"}
_USUAL_ROW_COUNTS = (100, 300, 1000)


def chosen_head(
    clues: Clues, size: tuple[int, int], block: FeatureBlock, prototypes: FeatureBlock | None
) -> Head | None:
    """Rows of x1, y1, x2, y2, score, class and extras, from an NMS-free head or NMS inside the model."""
    (count,) = block.rest
    # With features first this is also the shape of a raw head, so only the count of rows can tell.
    told = block.axis == 2 and (clues.settings.get("end2end") or clues.op_names & _CHOOSING_OPS)
    gridded = grids_of(size, count, 2) or grids_of(size, (count or 0) / 3, 2)
    if grids_of(size, block.width, 2) or not (told or (count in _USUAL_ROW_COUNTS and not gridded)):
        return None
    extras = extras_of(clues, prototypes, block.width - 5)
    if block.width != 6 + extras.width:
        return None
    parts = block.parts(boxes=4, scores=1, classes=1, **extras.widths)
    return yolo_head(
        clues, "yolo-end2end", None, extras, HeadSpec(kind="rows", y_first=False, levels=[{"parts": parts}])
    )


def joined_head(
    clues: Clues, size: tuple[int, int], output: Output, prototypes: FeatureBlock | None
) -> Head | None:
    axis = candidate_axis(clues, size, output)
    if axis is None:
        return None
    block, count = FeatureBlock(output, 3 - axis), output.shape[axis]
    if _has_objectness(clues, size, block, count, prototypes.width if prototypes else 0):
        extras = Extras(prototypes)
        classes = block.width - 5 - extras.width
        parts = block.parts(boxes=4, objectness=1, scores=classes, **extras.widths)
        return yolo_head(clues, "yolov5", classes, extras, HeadSpec(logits=False, levels=[{"parts": parts}]))
    pieces = _pieces_after_box(block)
    if len(pieces) == 2 and pieces[1] == 1:
        return None  # The last feature is the angle of an oriented box.
    extras = extras_of(clues, prototypes, block.width - 4, pieces)
    classes = block.width - 4 - extras.width
    parts = block.parts(boxes=4, scores=classes, **extras.widths)
    return yolo_head(clues, "yolo", classes, extras, HeadSpec(logits=False, levels=[{"parts": parts}]))


def _has_objectness(
    clues: Clues, size: tuple[int, int], block: FeatureBlock, count: int | None, extra: int
) -> bool:
    if clues.label_count == block.width - 4 - extra and not (count and grids_of(size, count / 3, 2)):
        return False
    if count and grids_of(size, count):
        return block.axis == 2 and block.width - 5 - extra == (clues.label_count or 80)
    return bool(count and grids_of(size, count / 3)) or block.axis == 2


def _pieces_after_box(block: FeatureBlock) -> list[int]:
    widths = [shape[block.axis] or 0 for shape in block.output.joined if len(shape) == 3]
    if sum(widths) != block.width:
        return []
    return next((widths[taken:] for taken in range(1, 5) if sum(widths[:taken]) == 4), [])
