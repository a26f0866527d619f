"""Semantic segmentation: a class for each pixel, or a score for each class at each pixel."""

from __future__ import annotations

import math
from collections.abc import Sequence

from npufleet.models.families.base import Clues, Conventions, Head, family_guess
from npufleet_agent.layout import HeadSpec

_CONVENTIONS = Conventions(side=512)
_MATTE = Conventions(side=512, pixels="0..1", pixels_vary=True)
_MAX_CLASSES = 200
# Those of Cityscapes, PASCAL VOC and ADE20K.
_USUAL_CLASS_COUNTS = (19, 21, 150)


def _covers(grid: Sequence[int | None], size: tuple[int, int], coarsest: int = 16) -> bool:
    """Whether this height and width are the input's, or a whole fraction of them."""
    strides = [stride for stride in (1, 2, 4, 8, 16) if stride <= coarsest]
    grids = [(math.ceil(size[1] / stride), math.ceil(size[0] / stride)) for stride in strides]
    return tuple(grid) in (*grids, (None, None))


def recognise_class_map(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    chosen = output.made_by("arg_max", "argmax")
    whole_numbers = output.tensor.dtype in ("int32", "int64") and output.tensor.scale is None
    grid = [size for size in output.shape[1:] if size != 1]
    if clues.size is None or len(clues.outputs) != 1 or not _covers(grid, clues.size):
        return None
    if not (chosen or whole_numbers):
        return None
    counts = [size for size in output.maker_input[1:] if size not in grid] if chosen else []
    # The map has no feature axis, so the batch's first image is one feature on its grid.
    axis = output.shape.index(1, 1) if 1 in output.shape[1:] else None
    decoding: HeadSpec = {"levels": [{"parts": {"classes": output.part(axis)}}]}
    return Head("semantic", "semantic", counts[0] if len(counts) == 1 else None, decoding, (), _CONVENTIONS)


def recognise_class_scores(clues: Clues) -> Head | None:
    # torchvision's models add a second, auxiliary output of the same shape.
    output = clues.outputs[0]
    if (
        clues.size is None
        or len(output.shape) != 4
        or any(one.shape != output.shape for one in clues.outputs)
    ):
        return None
    for axis, grid in ((3, output.shape[1:3]), (1, output.shape[2:])):
        width = output.shape[axis]
        if not width or not _covers(grid, clues.size):
            continue
        classes = max(width, 2)
        told = clues.told or clues.label_count == classes
        # One or three channels are as often a depth map or a picture.
        likely = output.made_by("softmax") or (width == 1 and output.squashed)
        # A coarse grid of logits is more often a detector's head, or a backbone's features.
        fine = _covers(grid, clues.size, 16 if width in _USUAL_CLASS_COUNTS else 8)
        if told or likely or (fine and width not in (1, 3) and width <= _MAX_CLASSES and output.logits):
            decoding: HeadSpec = {
                "logits": output.logits is not False,
                "levels": [{"parts": {"scores": output.part(axis)}}],
            }
            shown = likely or output.resized or _covers(grid, clues.size, 1)
            guess = family_guess(f"the output scores {classes} classes for each pixel", "semantic", shown)
            guesses = () if told else (guess,)
            selfie = width == 1 and not clues.channels_first
            return Head(
                "semantic", "semantic", classes, decoding, guesses, _MATTE if selfie else _CONVENTIONS
            )
    return None
