"""Classifiers: one output with a score for each class."""

from __future__ import annotations

import math

from npufleet.models.families.base import IF_NOT_RAW, Clues, Conventions, Head
from npufleet_agent.layout import HeadSpec


def recognise(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    if len(clues.outputs) != 1 or len(output.shape) < 2 or None in output.shape[1:]:
        return None
    axis = max(range(1, len(output.shape)), key=lambda axis: output.shape[axis] or 0)
    classes = output.shape[axis] or 0
    if not classes or math.prod(size or 0 for size in output.shape[1:]) != classes:
        return None
    told = "task" in clues.settings or clues.label_count == classes
    evident = output.made_by("softmax") or (clues.size and (output.squashed or classes in (1000, 1001)))
    if not (told or evident or (clues.size and output.logits and classes > 1)):
        return None
    guesses = () if told or evident else ((f"the output is the logits of {classes} classes", IF_NOT_RAW),)
    decoding: HeadSpec = {"logits": output.logits, "levels": [{"parts": {"scores": output.part(axis)}}]}
    return Head("classify", "classifier", classes, decoding, guesses, Conventions(side=224))
