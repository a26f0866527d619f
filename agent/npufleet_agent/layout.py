"""The layout: the JSON in which the host tells the agent how to feed a model and decode its outputs.

Stored manifests hold it, so a key may be added but never renamed or given another meaning. The first
release takes any `kind` that it does not know for MoveNet's, and reads its part `keypoints`. So newer kinds
name theirs `points`, which makes that release fail where it would give a wrong answer.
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
    """Features `start` to `stop` along an output's `axis`. With no axis, each value is one candidate's.

    The axis -1 is the last one of an output that has no batch.
    """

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
    # An SSD's box for each candidate, as `vision.priors` packs them.
    priors: str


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
    # A letterbox's grey level (114), and whether the photo lies in its middle (yes) or at its top left.
    padding: int
    centred: bool
    # Whether logits of classes take a softmax, not a sigmoid each.
    softmax: bool
    # Whether the graph has turned its offsets into boxes; None leaves it to their values.
    decoded: bool | None
    # What an SSD's offsets are divided by, in their own order, and whether its sizes are logarithms.
    box_scales: list[float]
    log_sizes: bool
    # How many of the first scores are no class, and the id of the next one.
    background: int
    first_class: int
    # Whether a box suppresses those of other classes too.
    class_agnostic: bool
    max_detections: int
    # Where in its cell NanoDet measures from, and how far past its cell a Darknet centre can reach.
    cell_centre: float
    scale_xy: float
    # Only the shapes spoke for this family, so the values must bear it out.
    unconfirmed: bool


class _LayoutDetails(TypedDict, total=False):
    # The runtime keeps values from one invoke to the next.
    stateful: bool


class Layout(_LayoutDetails):
    """`image` is None for a model that takes tensors, and `head` for outputs of no known family.

    With the task `raw` the tensors come back, whatever a head adds to them.
    """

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


def layout_of(manifest: dict[str, Any]) -> Layout:
    """A release's layout. One with hooks keeps it where a deploy that would ignore them does not look."""
    layout: Layout = (manifest.get("hooks") or manifest)["layout"]
    return layout
