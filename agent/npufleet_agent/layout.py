"""The layout: the JSON in which the host tells the agent how to feed a model and decode its outputs.

Stored manifests hold it, so a key may be added but never renamed or given another meaning.
"""

from __future__ import annotations

from typing import Any, TypedDict


class _InputDetails(TypedDict, total=False):
    # The axes that take their size from the array given.
    dynamic: list[int]
    # The input's name in a TFLite signature.
    alias: str
    # The output that holds this input's next value.
    state: int


class TensorSpec(_InputDetails):
    """An output's `shape` may hold None, for a dynamic size. `scale` is None unless it is quantized."""

    name: str
    shape: list[Any]
    dtype: str
    scale: float | None
    zero_point: int | None


class ImageSpec(TypedDict):
    """How a photo becomes the input. `antialias` names a filter of Pillow's; None is OpenCV's bilinear."""

    width: int
    height: int
    channels: int
    channels_first: bool
    bgr: bool
    resize: str
    antialias: str | None
    mean: list[float]
    std: list[float]


class PartSpec(TypedDict):
    """Features `start` to `stop` along an output's `axis`. With no axis, each value is one candidate's."""

    output: int
    axis: int | None
    start: int
    stop: int | None


class LevelSpec(TypedDict, total=False):
    """One set of candidates. Every level has `parts`, by meaning, such as `boxes` and `scores`."""

    parts: dict[str, PartSpec]
    # The part that may be the scores instead, which the agent settles by their values.
    rival: str
    # The height and width of each grid of cells, where boxes are relative to their cell.
    grids: list[list[int]]
    # A width and height for each grid.
    anchors: list[list[float]]


class HeadSpec(TypedDict, total=False):
    """What the outputs mean. Every head has `levels` and `classes`; its decoder decides the rest."""

    # Names the decoder. Without it, the layout's task does.
    kind: str
    levels: list[LevelSpec]
    classes: int | None
    # Whether scores still need a sigmoid or a softmax; None leaves it to their values.
    logits: bool | None
    conf: float
    iou: float
    y_first: bool
    # How many keypoints, and how many values for each.
    keypoints: list[int]
    prototypes: PartSpec


class _LayoutDetails(TypedDict, total=False):
    # The runtime keeps values from one invoke to the next.
    stateful: bool


class Layout(_LayoutDetails):
    """`image` is None for a model that takes tensors, and `head` for the task `raw`."""

    format: int
    task: str
    family: str
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    image: ImageSpec | None
    head: HeadSpec | None


def head_of(layout: Layout) -> HeadSpec:
    """The layout's head, or an empty one."""
    return layout.get("head") or {}
