"""Recognises what a model's outputs mean, by rule and never by a file's name or hash.

To add a family, write its module here and list its rule in `_RULES`. If no decoder in the agent's
`vision/decoders` reads its outputs, add one there and name it in the head's `kind`.
"""

from __future__ import annotations

from collections.abc import Callable

from npufleet.models.families import classifier, movenet, semantic, ssd, yolo
from npufleet.models.families.base import Clues, Head

RAW = Head("raw", "raw")

# The first that fits wins, so a rule that needs more evidence goes earlier.
_RULES: tuple[Callable[[Clues], Head | None], ...] = (
    ssd.recognise,
    movenet.recognise,
    semantic.recognise_class_map,
    yolo.recognise,
    classifier.recognise,
    semantic.recognise_class_scores,
)


def recognise(clues: Clues) -> Head | None:
    """The first family that fits the outputs, and the task if one is stated."""
    task = clues.settings.get("task")
    if task == "raw":
        return RAW
    for rule in _RULES:
        head = rule(clues)
        if head and task in (None, head.task):
            return head
    return None
