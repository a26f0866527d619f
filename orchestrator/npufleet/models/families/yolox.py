"""YOLOX: for each cell a box, an objectness and class scores, from three convolutions for each stride."""

from __future__ import annotations

from dataclasses import replace

from npufleet.models.families.base import (
    Clues,
    Conventions,
    Head,
    family_guess,
)
from npufleet.models.families.grids import (
    GridLevel,
    convolution_results,
    read_pyramid,
)
from npufleet_agent.layout import HeadSpec

_CONVENTIONS = Conventions(pixels="0..255", bgr=True, letterbox=True, centred=False)
_COCO_KEYPOINT_VALUES = 17 * 3


def recognise(clues: Clues) -> Head | None:
    return read_pyramid(clues, _joined, _apart)


def _joined(clues: Clues, levels: list[GridLevel]) -> Head | None:
    """One output for all strides, or one for each. YOLOv6's has this shape, but no objectness of its own."""
    block = levels[0].blocks[0]
    classes, ops = block.width - 5, block.output.head
    shown = set(ops.widths) == {4, 1, classes} and len(ops.widths) == 3 * len(levels[0].grids)
    decoded = None if not ops.convolutions else not ops.only_rearranges
    if decoded and "exp" not in ops.names:
        shown = False
    usual = classes == (clues.label_count or 80) and (block.axis > 1 or len(levels) > 1)
    hidden = not ops.convolutions or None in ops.widths
    if classes < 1 or not (shown or clues.family or (usual and hidden and decoded is not True)):
        return None
    entries = [level.entry(level.blocks[0].parts(boxes=4, objectness=1, scores=classes)) for level in levels]
    logits = bool(ops.convolutions) and not ops.has_sigmoid
    head = _head(clues, classes, HeadSpec(logits=logits, decoded=decoded, levels=entries), shown)
    return replace(head, cuts=convolution_results(clues.outputs) if shown else ())


def _apart(clues: Clues, levels: list[GridLevel]) -> Head | None:
    widths = list(levels[0].widths)
    if len(widths) != 3 or widths[0] != 1 or 4 not in widths or clues.settings.get("task") == "obb":
        return None
    first = levels[0].blocks[0].output
    posed = "kpt_shape" in clues.settings or (_COCO_KEYPOINT_VALUES in widths and clues.label_count < 2)
    if posed and not clues.family:
        return None
    # Vendors' cuts of other YOLOs have these shapes too, where the one feature sums the class scores.
    if not clues.family and (
        first.head.names & {"sum", "reducesum"} or (64 in widths and clues.label_count != 64)
    ):
        return None
    entries = []
    for level in levels:
        objectness, *others = level.blocks
        boxes, scores = sorted(others, key=lambda block: (block.width != 4, block.output.squashed))
        entry = level.entry(
            boxes.parts(boxes=4) | objectness.parts(objectness=1) | scores.parts(scores=scores.width)
        )
        if scores.width == 4 and not scores.output.squashed:
            entry["rival"] = "boxes"
        entries.append(entry)
    ops = boxes.output.head
    if not clues.family and ops.convolutions and not ops.only_rearranges and "exp" not in ops.names:
        return None
    decoded = not ops.only_rearranges if ops.convolutions else None
    decoding = HeadSpec(logits=first.logits is not False, decoded=decoded, levels=entries)
    # YOLO26's oriented head, cut, has these shapes too, but no Focus stem.
    focus = bool(clues.op_names & {"slice", "strided_slice", "space_to_depth", "spacetodepth", "gather"})
    attention = bool(clues.op_names & {"matmul", "batch_matmul"})
    return _head(clues, scores.width, decoding, bool(ops.convolutions) and focus and not attention)


def _head(clues: Clues, classes: int, decoding: HeadSpec, shown: bool) -> Head:
    sure = shown or bool(clues.family)
    guesses = () if sure else (family_guess("the outputs are YOLOX's, from their shapes alone", "yolox"),)
    decoding.update({"kind": "yolox", "conf": 0.3, "iou": 0.45, "unconfirmed": not sure})
    return Head("detect", "yolox", classes, decoding, guesses, _CONVENTIONS)
