"""FastestDet: one grid, with an objectness, a box and a softmax over the classes for each cell."""

from __future__ import annotations

from dataclasses import replace

from npufleet.models.families.base import (
    Clues,
    Conventions,
    Guess,
    Head,
    family_guess,
)
from npufleet.models.families.grids import (
    GridLevel,
    convolution_results,
    grid_at,
    grid_readings,
)
from npufleet_agent.layout import HeadSpec

_CONVENTIONS = Conventions(side=352, pixels="0..1", bgr=True, letterbox=True, padding=150)


def recognise(clues: Clues) -> Head | None:
    for level, *others in grid_readings(clues.outputs, clues.size) if clues.size else ():
        if not others and len(level.blocks[0].rest) == 2:
            read = _joined if len(level.blocks) == 1 else _apart
            if head := read(clues, level):
                return head
    return None


def _joined(clues: Clues, level: GridLevel) -> Head | None:
    block = level.blocks[0]
    classes, ops = block.width - 5, block.output.head
    # The softmax of one class is a constant, which a converter may fold away.
    shown = (
        ops.only_rearranges
        and ops.has_sigmoid
        and (ops.widths == [1, 4, classes] or (ops.widths, classes) == ([1, 4], 1))
    )
    if classes < 1 or not (shown or clues.family):
        return None
    entry = level.entry(block.parts(objectness=1, boxes=4, scores=classes))
    head = _head(classes, HeadSpec(logits=ops.only_rearranges and not ops.has_sigmoid, levels=[entry]))
    return replace(head, cuts=convolution_results(clues.outputs) if len(ops.widths) == 3 else ())


def _apart(clues: Clues, level: GridLevel) -> Head | None:
    if len(level.blocks) != 3 or level.widths[0] != 1 or 4 not in level.widths:
        return None
    if not clues.family and not (clues.size and level.grids[0] == grid_at(clues.size, 16)):
        return None
    objectness, *others = level.blocks
    boxes, scores = sorted(others, key=lambda block: block.width != 4)
    entry = level.entry(
        objectness.parts(objectness=1) | boxes.parts(boxes=4) | scores.parts(scores=scores.width)
    )
    head = _head(scores.width, HeadSpec(logits=objectness.output.logits is not False, levels=[entry]))
    guesses = [] if clues.family else [family_guess("the outputs are FastestDet's", "fastestdet")]
    if scores.width in (1, 4):
        what = "outputs of one shape are in the order objectness, boxes, classes"
        guesses.append(Guess(what, "If not, export them in that order.", confirmed=bool(clues.family)))
    return replace(head, guesses=tuple(guesses))


def _head(classes: int, decoding: HeadSpec) -> Head:
    decoding.update({"kind": "fastestdet", "conf": 0.65, "iou": 0.45, "softmax": True})
    return Head("detect", "fastestdet", classes, decoding, (), _CONVENTIONS)
