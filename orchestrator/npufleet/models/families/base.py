"""What a family's rule is given, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from npufleet.models.description.vocabularies import COCO_80
from npufleet.models.families.tracing import Output
from npufleet.models.graph import Tensor
from npufleet_agent.layout import HeadSpec

IF_NOT_RAW = "If not, pass --task raw."
IN_YAML = "in a YAML file beside the model"


class ParameterError(Exception):
    """The outputs fit the family that was named, but one of its parameters is missing or does not."""

    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause)
        self.cause, self.hint = cause, hint


@dataclass(frozen=True)
class Guess:
    """`what` completes "Guessed that". It is `confirmed` if the graph bears it out, or the values will."""

    what: str
    hint: str
    confirmed: bool = False


def family_guess(what: str, family: str, confirmed: bool = False) -> Guess:
    return Guess(
        what, f"Pass --family {family} to confirm it, or else another family or --task raw.", confirmed
    )


@dataclass(frozen=True)
class Clues:
    """All that recognition may use. `size` is the input's width and height, if it is an image."""

    outputs: Sequence[Output]
    size: tuple[int, int] | None
    settings: Mapping[str, Any]
    label_count: int
    op_names: frozenset[str]
    channels_first: bool

    @property
    def family(self) -> str | None:
        """The family that the user named."""
        return self.settings.get("family")

    @property
    def told(self) -> bool:
        """Whether the user or the metadata says what the model is."""
        return "task" in self.settings or "family" in self.settings


@dataclass(frozen=True)
class Conventions:
    """How a family's models are usually fed and labelled, unless the file or the user says otherwise."""

    # The width and height for an input of no fixed size.
    side: int = 640
    # The range of a float input, if the family has one.
    pixels: Literal["0..1", "-1..1", "0..255", "imagenet"] | None = None
    # Whether that range is only the commonest one, and so a guess.
    pixels_vary: bool = False
    bgr: bool = False
    letterbox: bool = False
    # A letterbox's grey level, and whether the photo lies in its middle or at its top left.
    padding: int = 114
    centred: bool = True
    # The usual class names, also for a detector whose outputs hide how many classes it has.
    labels: tuple[str, ...] = COCO_80
    # Whether a model may have more or fewer classes than names.
    loose_class_count: bool = False


@dataclass(frozen=True)
class Head:
    """A recognised family. `decoding` becomes the layout's `head`.

    `cuts` are the tensors at which to end the model before it is quantized, where its last ops would
    give boxes and scores one scale, or compute boxes in 8 bits. The family reads that form too.
    """

    task: str
    family: str
    classes: int | None = None
    decoding: HeadSpec = field(default_factory=HeadSpec)
    guesses: tuple[Guess, ...] = ()
    conventions: Conventions = Conventions()
    cuts: tuple[Tensor, ...] = ()
