"""Classifiers, which give one score for each class."""

from __future__ import annotations

import numpy as np

from npufleet_agent.vision.decoders.base import HeadOutputs, rounded_score
from npufleet_agent.vision.records import Json
from npufleet_agent.vision.tensors import sigmoid, softmax


def decode(outputs: HeadOutputs) -> Json:
    part = outputs.levels[0]["scores"]
    scores = part.scores(part.raw[:, 0])
    if not np.isfinite(part.raw).any():
        return {"classes": []}
    logits = outputs.head["logits"]
    if logits is None:
        logits = scores.min() < 0 or scores.max() > 1.01
    if logits:
        scores = softmax(scores) if len(scores) > 1 else sigmoid(scores)
    best = np.argsort(-scores, kind="stable")[: outputs.top].tolist()
    return {"classes": [{**outputs.named(index), "score": rounded_score(scores[index])} for index in best]}
