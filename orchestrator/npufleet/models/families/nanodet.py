"""NanoDet and NanoDet-Plus: for each cell class scores, then four distributions over distances."""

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
    grid_count,
    read_pyramid,
)
from npufleet_agent.layout import HeadSpec

_CONVENTIONS = Conventions(side=416, pixels="imagenet", bgr=True, letterbox=True, padding=0)
# Four sides of 8 bins, or of 11 in the larger models.
_BOX_WIDTHS = (32, 44)
_YOLO_BOX_WIDTHS = (4, 64)


def recognise(clues: Clues) -> Head | None:
    return read_pyramid(clues, _joined, _apart)


def _joined(clues: Clues, levels: list[GridLevel]) -> Head | None:
    """One output for all strides, or the one convolution of each."""
    block = levels[0].blocks[0]
    ops = block.output.head
    stated = clues.settings.get("num_classes") or clues.label_count
    classes = stated if block.width - stated in _BOX_WIDTHS else block.width - _BOX_WIDTHS[0]
    own = ops.only_rearranges and set(ops.widths) == {block.width}
    # Only this family takes the sigmoid of a part of a convolution's result, and leaves the rest.
    shown = own and ops.has_sigmoid and bool(ops.names & {"split", "split_v", "slice", "strided_slice"})
    usual = classes == (stated or 80) and (own or (not ops.convolutions and block.axis > 1))
    if classes < 1 or not (shown or usual or clues.family):
        return None
    entries = [
        level.entry(level.blocks[0].parts(scores=classes, boxes=block.width - classes)) for level in levels
    ]
    logits = not ops.has_sigmoid if ops.convolutions else len(block.rest) == 2
    # NanoDet-Plus has a fourth stride, and measures from a cell's corner.
    decoding = HeadSpec(logits=logits, cell_centre=0.0 if grid_count(levels) == 4 else 0.5, levels=entries)
    head = _head(clues, classes, decoding, shown or (own and usual))
    return replace(head, cuts=convolution_results(clues.outputs) if shown else ())


def _apart(clues: Clues, levels: list[GridLevel]) -> Head | None:
    if len(levels[0].blocks) != 2:
        return None
    entries = []
    for level in levels:
        boxes, scores = sorted(
            level.blocks,
            key=lambda block: (
                block.output.squashed,
                block.width == clues.label_count,
                block.width not in _BOX_WIDTHS,
            ),
        )
        named = scores.output.squashed or scores.width == clues.label_count or clues.family
        if boxes.width not in _BOX_WIDTHS or (scores.width in _YOLO_BOX_WIDTHS and not named):
            return None
        entry = level.entry(boxes.parts(boxes=boxes.width) | scores.parts(scores=scores.width))
        if scores.width == boxes.width and not scores.output.squashed:
            entry["rival"] = "boxes"
        entries.append(entry)
    logits = scores.output.logits
    decoding = HeadSpec(
        logits=len(scores.rest) == 2 if logits is None else logits, cell_centre=0.5, levels=entries
    )
    # PicoDet has this head with four strides, but takes other pixels.
    return _head(clues, scores.width, decoding, boxes.output.head.only_rearranges and grid_count(levels) == 3)


def _head(clues: Clues, classes: int, decoding: HeadSpec, shown: bool) -> Head:
    sure = shown or bool(clues.family)
    guesses = (
        () if sure else (family_guess("the outputs are NanoDet's, and so that it takes BGR", "nanodet"),)
    )
    decoding.update({"kind": "nanodet", "conf": 0.35, "iou": 0.6, "unconfirmed": not sure})
    return Head("detect", "nanodet", classes, decoding, guesses, _CONVENTIONS)
