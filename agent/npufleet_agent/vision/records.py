"""The types that all of the vision code shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray
    from PIL.Image import Image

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
class UprightPhoto:
    """`width` and `height` are the upright photo's own; `image` is RGB, and smaller if the photo is huge."""

    image: Image
    width: int
    height: int
