"""Recognises YOLO's heads by their shapes: joined, split, cut at the convolutions, or with boxes chosen."""

from __future__ import annotations

from dataclasses import replace

from npufleet.models.families.base import Clues, Head
from npufleet.models.families.grids import FeatureBlock, grid_at, on_grid
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.blocks import BINNED_BOX, Extras
from npufleet.models.families.yolo.cut import cut_head
from npufleet.models.families.yolo.joined import batch_rows_head, chosen_head, joined_head
from npufleet.models.families.yolo.split import split_head

_OBJECT_TASKS = ("detect", "segment", "pose", "obb")


def recognise(clues: Clues) -> Head | None:
    if clues.size is None or clues.settings.get("task", "detect") not in _OBJECT_TASKS:
        return None
    if len(clues.outputs) == 1 and len(clues.outputs[0].shape) == 2:
        return batch_rows_head(clues, clues.outputs[0])
    outputs, prototypes = _without_prototypes(clues, clues.size)
    flat = [_sized(clues, output, prototypes) for output in outputs if len(output.shape) == 3]
    if not flat:
        return cut_head(clues, clues.size, outputs, prototypes)
    # Some YOLOv5 exports keep their per-stride outputs beside the joined one.
    if len(flat) == 1 and all(len(output.shape) in (3, 5) for output in outputs):
        chosen = (chosen_head(clues, clues.size, FeatureBlock(flat[0], axis), prototypes) for axis in (2, 1))
        head = next(filter(None, chosen), None) if clues.family != "yolov5" else None
        if head or clues.family == "yolo-end2end":
            return head
        return joined_head(clues, clues.size, flat[0], prototypes)
    return split_head(clues, clues.size, flat, prototypes) if len(flat) == len(outputs) else None


def _sized(clues: Clues, output: Output, prototypes: FeatureBlock | None) -> Output:
    """A dynamic export may state no size at all, and then Ultralytics' metadata gives the features."""
    if output.shape[1:] != (None, None) or not (clues.label_count and "ultralytics" in clues.settings):
        return output
    extra = Extras(prototypes, clues.settings.get("kpt_shape", ())).width
    sizes = (None, 6 + extra) if clues.settings.get("end2end") else (4 + clues.label_count + extra, None)
    return replace(output, shape=(output.shape[0], *sizes))


def _without_prototypes(clues: Clues, size: tuple[int, int]) -> tuple[list[Output], FeatureBlock | None]:
    """The prototypes are alone on the finest grid, which is finer than stride 8."""
    if len(clues.outputs) == 1:
        return list(clues.outputs), None
    blocks = [block for output in clues.outputs for block in on_grid(output, size)]
    # 32 prototypes on a grid of 32x32 can be read both ways; the input's order settles it.
    blocks.sort(key=lambda block: (block.axis == 1) != clues.channels_first)
    fine = [block for block in blocks if block.rest in (grid_at(size, 2), grid_at(size, 4), (None, None))]
    if sum(len(output.shape) == 4 for output in clues.outputs) == 1:
        fine = fine or blocks
    if len({block.output.index for block in fine}) != 1 or fine[0].width > BINNED_BOX:
        return list(clues.outputs), None
    return [output for output in clues.outputs if output is not fine[0].output], fine[0]
