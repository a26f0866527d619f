"""A decoder turns one input's outputs into the fields of its answer. Each is a module here."""

from __future__ import annotations

from typing import Callable

from npufleet_agent.vision.decoders import classifier, movenet, rows, semantic, yolo
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.records import Json

# By the head's `kind`, or by the task of a head that has none.
DECODERS: dict[str, Callable[[HeadOutputs], Json]] = {
    "candidates": yolo.decode,
    "classify": classifier.decode,
    "keypoints": movenet.decode,
    "rows": rows.decode,
    "semantic": semantic.decode,
}
