"""Recognises what a model's outputs mean, by rule and never by a file's name or hash.

To add a family, write its module here, list its rule in `_RULES` and its name in the settings' `FAMILIES`.
If no decoder in the agent's `vision/decoders` reads its outputs, add one there and name it in the head's
`kind`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from npufleet.models.description.settings import FAMILIES
from npufleet.models.families import (
    classifier,
    embedding,
    fastestdet,
    landmarks,
    maps,
    movenet,
    nanodet,
    semantic,
    yolo,
    yolox,
)
from npufleet.models.families.base import Clues, Head, ParameterError
from npufleet.models.families.ssd import postprocessed, raw
from npufleet.models.families.yolo.anchored import ANCHORED_FAMILIES

RAW = Head("raw", "raw")

# Each rule, with the families that it can find. The first that fits wins, so one that needs more evidence
# goes earlier.
_RULES: tuple[tuple[Callable[[Clues], Head | None], tuple[str, ...]], ...] = (
    (postprocessed.recognise, ("ssd", "yolo-end2end")),
    (raw.recognise, ("ssd", "ultraface", "blazeface")),
    (movenet.recognise, ("movenet",)),
    (landmarks.recognise, ("landmarks",)),
    (semantic.recognise_class_map, ("semantic",)),
    (fastestdet.recognise, ("fastestdet",)),
    (yolox.recognise, ("yolox",)),
    (nanodet.recognise, ("nanodet",)),
    (yolo.recognise, ("yolo", "yolo-end2end", "yolo-obb", *ANCHORED_FAMILIES)),
    (embedding.recognise, ("embedding",)),
    (classifier.recognise, ("classifier",)),
    (semantic.recognise_class_scores, ("semantic",)),
    (maps.recognise, ("heatmap", "image")),
)


def recognise(clues: Clues) -> Head | None:
    """The first family that fits the outputs, and the task and family if they are stated."""
    task = clues.settings.get("task")
    if task == "raw" and not clues.family:
        return RAW
    for rule, families in _RULES:
        head = rule(clues) if clues.family in (None, *families) else None
        # The name `yolo` stands for all of Ultralytics' forms.
        named = head and (clues.family in (None, head.family) or head.family.startswith(f"{clues.family}-"))
        if head and named and task in (None, head.task):
            return head
    return RAW if task == "raw" else None


def possible_families(clues: Clues) -> list[str]:
    """The families that would fit the outputs if the user named them, perhaps with their parameters."""
    settings = {key: value for key, value in clues.settings.items() if key != "task"}

    def fits(family: str) -> bool:
        try:
            return recognise(replace(clues, settings={**settings, "family": family})) is not None
        except ParameterError:
            return True

    return [family for family in FAMILIES if fits(family)]
