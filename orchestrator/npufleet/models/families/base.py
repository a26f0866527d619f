"""What a family's rule is given, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from npufleet.models.description.vocabularies import COCO_80
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import HeadSpec

IF_NOT_RAW = "If not, pass --task raw."


@dataclass(frozen=True)
class Clues:
    """All that recognition may use. `size` is the input's width and height, if it is an image."""

    outputs: Sequence[Output]
    size: tuple[int, int] | None
    settings: Mapping[str, Any]
    label_count: int
    op_names: frozenset[str]
    channels_first: bool


@dataclass(frozen=True)
class Conventions:
    """How a family's models are usually fed and labelled, unless the file or the user says otherwise."""

    # The width and height for an input of no fixed size.
    side: int = 640
    # The range of a float input, if the whole family has one.
    pixels: Literal["0..1", "-1..1", "0..255", "imagenet"] | None = None
    bgr: bool = False
    letterbox: bool = False
    # A letterbox's grey level, and whether the photo lies in its middle or at its top left.
    padding: int = 114
    centred: bool = True
    # The class names of a detector whose outputs hide how many classes it has.
    labels: tuple[str, ...] = COCO_80
    # Whether a model may have more or fewer classes than names.
    loose_class_count: bool = False


@dataclass(frozen=True)
class Head:
    """A recognised family. `decoding` becomes the layout's `head`; each guess is a message and a hint."""

    task: str
    family: str
    classes: int | None = None
    decoding: HeadSpec = field(default_factory=HeadSpec)
    guesses: tuple[tuple[str, str], ...] = ()
    conventions: Conventions = Conventions()
