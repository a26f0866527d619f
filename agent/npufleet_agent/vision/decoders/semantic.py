"""Semantic segmentation, which gives a class, or a score for each class, at every pixel."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.masks import class_masks
from npufleet_agent.vision.records import Json


def decode(outputs: HeadOutputs) -> Json:
    parts = outputs.levels[0]
    part = parts.get("classes") or parts["scores"]
    if "classes" in parts:
        class_ids = np.rint(part.rows()).astype(np.int32)
    elif len(part.raw) == 1:
        class_ids = (part.scores(part.raw[0]) > (0 if outputs.head["logits"] else 0.5)).astype(np.int32)
    else:
        class_ids = part.raw.argmax(axis=0)
    masks = class_masks(class_ids.reshape(part.grid), outputs.fit)
    return {"segments": [{**outputs.named(class_id), **mask} for class_id, mask in masks]}
