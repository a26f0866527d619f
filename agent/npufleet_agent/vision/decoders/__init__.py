"""A decoder turns one input's outputs into the fields of its answer. Each is a module here."""

from __future__ import annotations

from typing import Callable

from npufleet_agent.vision.decoders import (
    batch_rows,
    classifier,
    darknet,
    embedding,
    fastestdet,
    landmarks,
    movenet,
    nanodet,
    oriented,
    rows,
    semantic,
    ssd,
    yolo,
    yolox,
)
from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.records import Json

# By the head's `kind`, or by the task of a head that has none.
DECODERS: dict[str, Callable[[HeadOutputs], Json]] = {
    "batch-rows": batch_rows.decode,
    "candidates": yolo.decode,
    "classify": classifier.decode,
    "darknet": darknet.decode,
    "embedding": embedding.decode,
    "fastestdet": fastestdet.decode,
    "keypoints": movenet.decode,
    "landmarks": landmarks.decode,
    "nanodet": nanodet.decode,
    "oriented": oriented.decode,
    "oriented-rows": oriented.decode_rows,
    "rows": rows.decode,
    "semantic": semantic.decode,
    "ssd": ssd.decode,
    "yolox": yolox.decode,
}
