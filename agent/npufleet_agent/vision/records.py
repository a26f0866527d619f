"""What passes between the stages."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

    from npufleet_agent.vision.geometry import Placement

    Array = NDArray[Any]
    Json = dict[str, Any]
else:
    Array = Json = Any


class InputError(Exception):
    """One input cannot be used. `message` says which and why; `hint` says what to do next."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


@dataclass(frozen=True)
class Photo:
    """`width` and `height` are the upright photo's own; `image` is RGB, and smaller if the photo is huge."""

    image: Image
    width: int
    height: int


@dataclass(frozen=True)
class Sample:
    """One input: a photo, or one array for each of the model's inputs."""

    name: str
    photo: Photo | None = None
    arrays: tuple[Array, ...] = ()


@dataclass(frozen=True)
class Prepared:
    """`tensors` go to the model as they are. `placement` is None if the model takes no image."""

    tensors: list[Array]
    photo: Photo | None = None
    placement: Placement | None = None


@dataclass(frozen=True)
class Objects:
    """What a detector found, one row each, in the pixels of the model's input."""

    boxes: Array
    scores: Array
    class_ids: Array
    coefficients: Array | None = None
    keypoints: Array | None = None

    def take(self, rows: Array) -> Objects:
        return Objects(
            self.boxes[rows],
            self.scores[rows],
            self.class_ids[rows],
            None if self.coefficients is None else self.coefficients[rows],
            None if self.keypoints is None else self.keypoints[rows],
        )
