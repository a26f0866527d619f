"""What every decoder is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npufleet_agent.layout import HeadSpec
from npufleet_agent.vision.geometry import PhotoFit
from npufleet_agent.vision.records import Array, Json
from npufleet_agent.vision.tensors import Features


class ImplausibleError(Exception):
    """The values cannot be those of the family that the shapes suggested. Its text says why."""


@dataclass(frozen=True)
class HeadOutputs:
    """One input's outputs, divided as the head says, with all that is needed to decode them."""

    head: HeadSpec
    # The parts of each of the head's levels, by meaning.
    levels: list[dict[str, Features]]
    prototypes: Features | None
    fit: PhotoFit
    labels: Sequence[str]
    conf: float
    iou: float
    top: int

    @property
    def size(self) -> Array:
        """The width and height of the model's input."""
        return np.array([self.fit.input_width, self.fit.input_height])

    def named(self, class_id: int) -> Json:
        known = 0 <= class_id < len(self.labels) and self.labels[class_id]
        return {"class_id": class_id, "label": known or f"class {class_id}"}


def rounded_score(value: float) -> float:
    return round(min(max(float(value), 0.0), 1.0), 4)
