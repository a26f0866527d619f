"""Rates a model's answer for a photo, with no knowledge of the right one.

A confident answer proves little, since a badly scaled input often saturates a model. So an answer counts as
far as it holds when the photo changes slightly, and goes away when the photo's parts are shuffled.
"""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageEnhance

from npufleet.results.records import Detection, InputResult
from npufleet_agent.vision.records import UprightPhoto

_CELLS = 32
_BEST_OBJECTS, _LEAST_SCORE, _LEAST_OVERLAP = 10, 0.3, 0.5


def changed_copies(photo: UprightPhoto) -> list[UprightPhoto]:
    """A slightly enlarged copy, a darker one, and a shuffled one in each channel order.

    Both orders are thus held against the same copies, and differ only by their answers for the photo.
    """
    image = photo.image
    width, height = image.size
    # Enlarged by so little that a box still overlaps its place in the photo.
    inner = (width / 80, height / 80, width - width / 80, height - height / 80)
    # Coarse cells, so that a model with a small input does not see them blurred to one colour.
    cells = np.asarray(image.resize((_CELLS, _CELLS))).reshape(-1, 3)
    mixed = np.random.default_rng(0).permutation(cells).reshape(_CELLS, _CELLS, 3)
    copies = (
        image.resize(image.size, box=inner),
        ImageEnhance.Brightness(image).enhance(0.75),
        *(
            Image.fromarray(mixed[..., ::step]).resize(image.size, Image.Resampling.BILINEAR)
            for step in (1, -1)
        ),
    )
    return [replace(photo, image=copy) for copy in copies]


def support(answer: InputResult, for_copies: Sequence[InputResult]) -> float:
    """From 0 to 1. `for_copies` are the answers for the photo's `changed_copies`."""
    alike = [answer, *for_copies[:2]]
    return max(_support_against(answer, alike, shuffled) for shuffled in for_copies[2:])


def _support_against(answer: InputResult, alike: Sequence[InputResult], shuffled: InputResult) -> float:
    if answer.classes:
        best = answer.classes[0].class_id
        return _gain([_class_score(other, best) for other in alike], _class_score(shuffled, best))
    # A saturated detector sees things all over the shuffled copy too, if in other places.
    imagined = sum(found.score for found in (shuffled.detections or ())[:_BEST_OBJECTS]) / _BEST_OBJECTS
    gains = [
        _gain([_object_score(other, found) for other in alike], max(_object_score(shuffled, found), imagined))
        for found in (answer.detections or ())[:_BEST_OBJECTS]
        if found.score >= _LEAST_SCORE
    ]
    return statistics.fmean(gains) if gains else 0.0


def _gain(alike: Sequence[float], shuffled: float) -> float:
    return min(max(statistics.fmean(alike) - shuffled, 0.0), 1.0)


def _class_score(answer: InputResult, class_id: int) -> float:
    return next((found.score or 0.0 for found in answer.classes or () if found.class_id == class_id), 0.0)


def _object_score(answer: InputResult, wanted: Detection) -> float:
    alike = (found for found in answer.detections or () if found.class_id == wanted.class_id)
    return max(
        (found.score for found in alike if _overlap(found.box, wanted.box) >= _LEAST_OVERLAP), default=0.0
    )


def _overlap(one: Sequence[float], other: Sequence[float]) -> float:
    width, height = (
        max(min(one[2 + axis], other[2 + axis]) - max(one[axis], other[axis]), 0) for axis in (0, 1)
    )
    union = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - width * height
    return width * height / union if union > 0 else 0.0
