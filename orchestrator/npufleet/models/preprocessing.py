"""Decides how a photo becomes a model's input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from npufleet.errors import ModelError
from npufleet.models.families.base import Head
from npufleet.models.families.tracing import real_range, resizes_its_input
from npufleet.models.graph import NUMBER_TYPES, ModelFile, Tensor
from npufleet.models.scaling import (
    IMAGENET,
    PIXELS,
    SCALINGS,
    SIGNED,
    UNIT,
    InputPath,
    Scaling,
    Span,
    distance,
    span,
    trace_input,
)
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet_agent.layout import ImageSpec

# What speaks for a scaling: the file or the family tells it, such models mostly have it, or nothing does.
_Basis = Literal["told", "usual", "guessed"]

_LEAST_SIDE = 8


@dataclass(frozen=True)
class ImageInput:
    tensor: Tensor
    channels_first: bool
    channels: int
    width: int | None
    height: int | None

    def shape(self, size: Sequence[int]) -> tuple[int, ...]:
        image = (
            (self.channels, size[1], size[0]) if self.channels_first else (size[1], size[0], self.channels)
        )
        return (self.tensor.shape[0] or 1, *image)


def image_input(inputs: Sequence[Tensor]) -> ImageInput | None:
    """The model's only input, if it has the shape of a grey or colour image."""
    if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].dtype not in NUMBER_TYPES:
        return None
    _, first, second, last = inputs[0].shape
    for channels_first, channels, height, width in (
        (False, last, first, second),
        (True, first, second, last),
    ):
        if channels in (1, 3) and all(side is None or side >= _LEAST_SIDE for side in (height, width)):
            return ImageInput(inputs[0], channels_first, channels, width, height)
    return None


def without_impossible_scaling(image: ImageInput, stated: Mapping[str, Any]) -> Mapping[str, Any]:
    """Drop a stated scaling that the input cannot take, such as the float original's on a uint8 model."""
    scaling = _stated_scaling(stated)
    if max(map(len, scaling)) <= image.channels and can_hold(_held(image.tensor), scaling):
        return stated
    return {key: value for key, value in stated.items() if key not in ("mean", "std")}


def _stated_scaling(settings: Mapping[str, Any]) -> Scaling:
    mean, std = settings.get("mean", [0.0]), settings.get("std", [1.0])
    # No model takes pixels of 0..255 divided by a fraction: these are PyTorch's, for pixels of 0..1.
    if max(std) < 1 and max(mean) <= 1:
        return [value * 255 for value in mean], [value * 255 for value in std]
    return mean, std


def describe_image(
    image: ImageInput, size: Sequence[int], head: Head, graph: ModelFile, settings: Mapping[str, Any]
) -> tuple[ImageSpec, list[Finding]]:
    """The layout's `image`, and the guesses in it."""
    path, bgr = trace_input(graph), settings.get("bgr", head.conventions.bgr)
    basis: _Basis = "told"
    if "mean" in settings or "std" in settings:
        mean, std = _stated_scaling(settings)
    else:
        scaling, basis = _usual_scaling(image, head, path, "ultralytics" in settings)
        mean, std = in_channel_order(scaling, bgr)
    if max(len(mean), len(std)) > image.channels:
        raise ModelError(
            graph.path, "takes a grey image, but mean or std has three values", "Give one value."
        )
    mean, std = _snapped(image.tensor, (mean, std))
    crops = head.task == "classify" and (image.channels_first or "ultralytics" in settings)
    resize = settings.get("resize") or (
        "letterbox" if head.conventions.letterbox else "crop" if crops else "stretch"
    )
    description: ImageSpec = {
        "width": size[0],
        "height": size[1],
        "channels": image.channels,
        "channels_first": image.channels_first,
        "bgr": bgr,
        "resize": resize,
        "antialias": _antialias(head, graph, settings),
        "mean": mean,
        "std": std,
    }
    cropped = resize == "crop" and not {"resize", "ultralytics"} & set(settings)
    findings = [
        *_clipping(held_range(image.tensor, path), (mean, std)),
        *_guesses(description, basis, cropped),
    ]
    return description, findings


def in_channel_order(scaling: Scaling, bgr: bool) -> Scaling:
    return (scaling[0][::-1], scaling[1][::-1]) if bgr else scaling


def held_range(tensor: Tensor, path: InputPath) -> Span | None:
    """The values that the input can take: by its own type, or by the quantization that it first meets."""
    return _held(tensor) or path.held


def can_hold(held: Span | None, scaling: Scaling) -> bool:
    """Whether scaled pixels are neither clipped to this range nor lost in a corner of it."""
    if held is None:
        return True
    low, high = span(scaling)
    shared = min(high, held[1]) - max(low, held[0])
    return shared >= 0.95 * (high - low) and shared >= 0.1 * (held[1] - held[0])


def _held(tensor: Tensor) -> Span | None:
    return real_range(tensor) or {"uint8": (0, 255), "int8": (-128, 127)}.get(tensor.dtype)


def _guesses(image: ImageSpec, basis: _Basis, cropped: bool) -> list[Finding]:
    scaled = f"pixels are scaled with mean {_listed(image['mean'])} and std {_listed(image['std'])}"
    guessed = [scaled] * (basis != "told") + ["photos are cropped to their centre"] * cropped
    message = f"Guessed that {', and '.join(guessed)}."
    if basis == "guessed":
        message += " The file does not say, and another scaling gives other answers."
        hint = "Find it with `deploy inspect MODEL --try PHOTO...`, or pass --mean, --std and --bgr."
        return [Finding(codes.GUESSED_PREPROCESSING, "warning", message, hint)]
    hint = "If the answers are poor, pass --mean, --std, --resize or --bgr as the model was trained."
    return [Finding(codes.GUESSED_PREPROCESSING, "info", message, hint)] if guessed else []


def _antialias(head: Head, graph: ModelFile, settings: Mapping[str, Any]) -> str | None:
    """The filter of Pillow's that such a model is mostly fed through; None for OpenCV's."""
    if head.task == "classify" and ("ultralytics" in settings or "TFLITE_METADATA" not in graph.metadata):
        return "bilinear"
    # The graph's own resize blurs the photo again, so ours is the sharper one.
    return "bicubic" if resizes_its_input(graph) and not head.conventions.letterbox else None


def _listed(values: Sequence[float]) -> str:
    return ",".join(f"{value:.4g}" for value in values)


def _usual_scaling(
    image: ImageInput, head: Head, path: InputPath, ultralytics: bool
) -> tuple[Scaling, _Basis]:
    """Take the scaling from the graph, else from the family, else from the input's shape."""
    tensor, expected = image.tensor, path.expected_scaling()
    family = SCALINGS.get(head.conventions.pixels or "", UNIT if ultralytics else None)
    if expected and can_hold(held_range(tensor, path), expected):
        return expected, "told"
    if tensor.scale is None and "int" in tensor.dtype:
        return (([128.0], [1.0]), "guessed") if tensor.dtype == "int8" else (PIXELS, "told")
    if held := held_range(tensor, path):
        return _calibrated_scaling(image, held, family)
    if family:
        # Arithmetic of the graph's own may stand for the scaling that the family leaves to its caller.
        own_arithmetic = path.ops and path.result(family) != span(family)
        return family, "guessed" if own_arithmetic or head.conventions.pixels_vary else "told"
    if image.channels == 1:
        return UNIT, "guessed"
    # PyTorch's ImageNet classifiers give 1000 logits, and TensorFlow-Slim's 1001 scores.
    classes = head.classes if head.task == "classify" and not path.ops else None
    if image.channels_first:
        return IMAGENET, "usual" if classes == 1000 and head.decoding.get("logits") else "guessed"
    return SIGNED, "usual" if classes == 1001 else "guessed"


def _calibrated_scaling(image: ImageInput, held: Span, family: Scaling | None) -> tuple[Scaling, _Basis]:
    """Calibration saw the real inputs, so the range tells which convention they followed."""
    known = [scaling for scaling in SCALINGS.values() if len(scaling[0]) <= image.channels]
    nearest = min(known, key=lambda scaling: distance(span(scaling), held))
    gap = distance(span(nearest), held)
    if gap < 0.02 or (gap < 0.2 and nearest == family):
        if len(nearest[0]) == 1 or nearest == family:
            return nearest, "told"
        # A range does not show the channels' order. ImageNet's means mostly go with RGB, and Caffe's do not.
        return nearest, "usual" if nearest == IMAGENET else "guessed"
    if gap < 0.2:
        return nearest, "guessed"
    return (UNIT if family == UNIT and held[1] < 2 else _whole_range(held)), "guessed"


def _whole_range(held: Span) -> Scaling:
    std = 255 / (held[1] - held[0])
    return [round(-held[0] * std, 4) + 0.0], [float(f"{std:.7g}")]


def _snapped(tensor: Tensor, scaling: Scaling) -> Scaling:
    """Within a step of the tensor's whole range, pixels go in unchanged, as publishers feed them."""
    held = real_range(tensor)
    if held is None or tensor.scale is None or max(map(len, scaling)) > 1:
        return scaling
    near = all(abs(end - own) <= 1.1 * tensor.scale for end, own in zip(span(scaling), held, strict=True))
    if not near:
        return scaling
    mean, std = _whole_range(held)
    return mean, [float(f"{std[0]:.5g}")]


def _clipping(held: Span | None, scaling: Scaling) -> list[Finding]:
    if held is None or can_hold(held, scaling):
        return []
    low, high = span(scaling)
    message = (
        f"The input holds {held[0]:.3g} to {held[1]:.3g}, but preprocessing gives {low:.3g} to {high:.3g}."
    )
    hint = "Check --mean and --std; they apply to pixels of 0..255."
    return [Finding(codes.INPUT_RANGE, "warning", message, hint)]
