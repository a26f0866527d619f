"""Classifiers: one output with a score for each class."""

from __future__ import annotations

import math

from npufleet.models.families.base import Clues, Conventions, Guess, Head
from npufleet_agent.layout import HeadSpec

_POOLING = {"globalaveragepool", "averagepool", "reducemean", "average_pool_2d", "mean"}
# As many values as the usual sets of 68, 98 and 106 landmarks have.
_LANDMARK_WIDTHS = (136, 196, 212)


def recognise(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    if len(clues.outputs) != 1 or len(output.shape) < 2 or None in output.shape[1:]:
        return None
    axis = max(range(1, len(output.shape)), key=lambda axis: output.shape[axis] or 0)
    classes = output.shape[axis] or 0
    if not classes or math.prod(size or 0 for size in output.shape[1:]) != classes:
        return None
    told = clues.told or clues.label_count == classes
    evident = output.made_by("softmax") or (clues.size and (output.squashed or classes in (1000, 1001)))
    if not (told or evident or (clues.size and output.logits and classes > 1)):
        return None
    usual = bool(clues.op_names & _POOLING) and classes not in _LANDMARK_WIDTHS
    hint = "If not, pass --family embedding, --family landmarks or --task raw. Labels confirm it."
    guesses = (
        () if told or evident else (Guess(f"the output is the logits of {classes} classes", hint, usual),)
    )
    decoding: HeadSpec = {"logits": output.logits, "levels": [{"parts": {"scores": output.part(axis)}}]}
    return Head("classify", "classifier", classes, decoding, guesses, Conventions(side=224))
