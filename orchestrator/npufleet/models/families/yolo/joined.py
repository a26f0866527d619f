"""YOLO heads with one output: every cell's candidate, or only the rows that the model chose."""

from __future__ import annotations

from dataclasses import replace

from npufleet.models.families.base import Clues, Head, family_guess
from npufleet.models.families.grids import FeatureBlock, grids_of
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.blocks import (
    Extras,
    candidate_axis,
    extras_of,
    is_compiled,
    is_oriented,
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
    told = block.axis == 2 and (
        clues.settings.get("end2end") or clues.op_names & _CHOOSING_OPS or clues.family == "yolo-end2end"
    )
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


def batch_rows_head(clues: Clues, output: Output) -> Head | None:
    """YOLOv7's end-to-end export: a table of seven columns, with no batch axis."""
    named = clues.family in ("yolov7", "yolo-end2end")
    shown = bool(clues.op_names & _CHOOSING_OPS)
    # A classifier of seven classes has this shape too, but ends in a dense layer or a softmax.
    classifies = output.head.convolutions or output.squashed or clues.label_count == 7 or is_compiled(clues)
    if output.shape[1] != 7 or not (named or shown or not (classifies or clues.family)):
        return None
    parts = FeatureBlock(output, -1).parts(images=1, boxes=4, classes=1, scores=1)
    decoding = HeadSpec(kind="batch-rows", levels=[{"parts": parts}])
    head = yolo_head(clues, "yolov7", None, Extras(), decoding)
    assert head
    head.decoding["unconfirmed"] = not (named or shown)
    guess = family_guess("the output is YOLOv7's table of boxes, from its shape alone", "yolov7")
    return replace(head, guesses=() if named or shown else (guess,))


def joined_head(
    clues: Clues, size: tuple[int, int], output: Output, prototypes: FeatureBlock | None
) -> Head | None:
    axis = candidate_axis(clues, size, output)
    if axis is None or output.head.only_rearranges:
        return None
    block, count = FeatureBlock(output, 3 - axis), output.shape[axis]
    if _has_objectness(clues, size, block, count, prototypes.width if prototypes else 0):
        extras = Extras(prototypes)
        classes = block.width - 5 - extras.width
        parts = block.parts(boxes=4, objectness=1, scores=classes, **extras.widths)
        family = "yolov7" if clues.family == "yolov7" else "yolov5"
        return yolo_head(clues, family, classes, extras, HeadSpec(logits=False, levels=[{"parts": parts}]))
    pieces = _pieces_after_box(block)
    angled = len(pieces) == 2 and pieces[1] == 1
    extras = Extras(oriented=True) if angled else extras_of(clues, prototypes, block.width - 4, pieces)
    classes = block.width - 4 - extras.width
    parts = block.parts(boxes=4, scores=classes, **extras.widths)
    return yolo_head(clues, "yolo", classes, extras, HeadSpec(logits=False, levels=[{"parts": parts}]))


def _has_objectness(
    clues: Clues, size: tuple[int, int], block: FeatureBlock, count: int | None, extra: int
) -> bool:
    if is_oriented(clues) or clues.family:
        return clues.family in ("yolov5", "yolov7")
    if clues.label_count == block.width - 4 - extra and not (count and grids_of(size, count / 3, 2)):
        return False
    if count and grids_of(size, count):
        # YOLOv6 adds a constant objectness to the scores that its convolutions give.
        classes, widths = block.width - 5 - extra, block.output.head.widths
        shown = classes in widths and (classes + 1 not in widths or classes + 1 == 4)
        return block.axis == 2 and (shown or classes == (clues.label_count or 80))
    return bool(count and grids_of(size, count / 3)) or block.axis == 2


def _pieces_after_box(block: FeatureBlock) -> list[int]:
    widths = [shape[block.axis] or 0 for shape in block.output.joined if len(shape) == 3]
    if sum(widths) != block.width:
        return []
    return next((widths[taken:] for taken in range(1, 5) if sum(widths[:taken]) == 4), [])
