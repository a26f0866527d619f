"""YOLO heads whose boxes, scores and extras are separate outputs."""

from __future__ import annotations

from dataclasses import dataclass, replace

from npufleet.models.families.base import Clues, Guess, Head
from npufleet.models.families.grids import FeatureBlock, Parts, grids_of
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.blocks import (
    BINNED_BOX,
    Extras,
    candidate_axis,
    extras_of,
    is_oriented,
    yolo_head,
)
from npufleet_agent.layout import HeadSpec, LevelSpec


def split_head(
    clues: Clues, size: tuple[int, int], flat: list[Output], prototypes: FeatureBlock | None
) -> Head | None:
    axes = [candidate_axis(clues, size, output) for output in flat]
    blocks = [FeatureBlock(output, 3 - axis) for output, axis in zip(flat, axes, strict=True) if axis]
    if len(blocks) != len(flat) or len({block.rest for block in blocks}) != 1:
        return None
    level = assign_roles(clues, blocks, prototypes)
    if level is None:
        return None
    entry = level.entry
    boxes = next(output for output in flat if output.index == level.parts["boxes"]["output"])
    if level.box_width > 4 or boxes.head.only_rearranges:
        entry["grids"] = [list(grid) for grid in grids_of(size, blocks[0].rest[0])]
        if not entry["grids"]:
            return None
    logits = level.box_width > 4 if level.logits is None else level.logits
    head = yolo_head(clues, "yolo", level.classes, level.extras, HeadSpec(logits=logits, levels=[entry]))
    # Detectors other than Ultralytics' give this pair from PyTorch too, and some take pixels of 0..255.
    if (
        head
        and clues.channels_first
        and blocks[0].axis == 2
        and not (clues.family or "ultralytics" in clues.settings)
    ):
        head = replace(head, conventions=replace(head.conventions, pixels_vary=True))
    return with_rival_guess(head, level)


@dataclass(frozen=True)
class LevelRoles:
    parts: Parts
    classes: int
    box_width: int
    extras: Extras
    logits: bool | None
    # The part that may be the scores instead, which the agent settles by their values.
    rival: str | None = None

    @property
    def entry(self) -> LevelSpec:
        return LevelSpec(parts=self.parts, rival=self.rival) if self.rival else LevelSpec(parts=self.parts)


def with_rival_guess(head: Head | None, level: LevelRoles) -> Head | None:
    if head is None or not level.rival:
        return head
    message = f"of the scores and the {level.rival}, which have one shape, the lower values are the scores"
    return replace(
        head, guesses=(*head.guesses, Guess(message, "If not, put 'scores' in that output's name.", True))
    )


def assign_roles(
    clues: Clues, blocks: list[FeatureBlock], prototypes: FeatureBlock | None
) -> LevelRoles | None:
    """Tell apart the boxes, scores and extras of one set of candidates."""

    def likeness_to_scores(block: FeatureBlock) -> tuple[bool, bool]:
        named = any(word in block.output.name.lower() for word in ("score", "cls", "class", "cv3"))
        return block.output.squashed, named

    readings = []
    for boxes in (block for block in blocks if block.width in (4, BINNED_BOX)):
        for scores in (block for block in blocks if block is not boxes):
            others = [block for block in blocks if block not in (boxes, scores)]
            # Some vendors add the sum of the class scores, as a shortcut for their own decoders.
            sums = [block for block in others if block.width == 1]
            oriented = is_oriented(clues) or any(block.output.made_by("conv", "conv_2d") for block in sums)
            others = [block for block in others if oriented or block.width != 1]
            pieces = [scores.width, *(block.width for block in others)]
            extras = Extras(oriented=True) if oriented else extras_of(clues, prototypes, sum(pieces), pieces)
            if pieces[1:] == list(extras.widths.values()):
                parts = boxes.parts(boxes=boxes.width) | scores.parts(scores=scores.width)
                parts |= others[0].parts(**extras.widths) if others else {}
                level = LevelRoles(parts, scores.width, boxes.width, extras, scores.output.logits)
                rank = (scores.width == clues.label_count, *likeness_to_scores(scores))
                readings.append(((*rank, boxes.width, -scores.width), level))
    if not readings:
        return None
    best = max(rank for rank, _ in readings)
    first, *tied = (level for rank, level in readings if rank == best)
    rivals = (name for other in tied for name, part in first.parts.items() if part == other.parts["scores"])
    return replace(first, rival=next((name for name in rivals if name != "scores"), None))
