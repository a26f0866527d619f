"""Decides how a photo becomes a model's input."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npufleet.errors import ModelError
from npufleet.models.families.base import Head
from npufleet.models.families.tracing import real_range, rescales_its_input, resizes_its_input
from npufleet.models.graph import NUMBER_TYPES, ModelFile, Tensor
from npufleet.results.findings import Finding
from npufleet_agent.layout import ImageSpec

Scaling = tuple[list[float], list[float]]

_PIXELS: Scaling = ([0.0], [1.0])
_UNIT: Scaling = ([0.0], [255.0])
_SIGNED: Scaling = ([127.5], [127.5])
_IMAGENET: Scaling = ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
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
    if max(map(len, scaling)) <= image.channels and not _clipping(image.tensor, scaling):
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
    guessed = []
    bgr = settings.get("bgr", head.conventions.bgr)
    if "mean" in settings or "std" in settings:
        mean, std = _stated_scaling(settings)
    else:
        (mean, std), sure = _usual_scaling(image, head, graph, "ultralytics" in settings)
        if bgr and head.conventions.pixels == "imagenet":
            mean, std = mean[::-1], std[::-1]
        if not sure:
            guessed.append(f"pixels are scaled with mean {_listed(mean)} and std {_listed(std)}")
    if max(len(mean), len(std)) > image.channels:
        raise ModelError(
            graph.path, "takes a grey image, but mean or std has three values", "Give one value."
        )
    mean, std = _snapped(image.tensor, (mean, std))
    crops = head.task == "classify" and (image.channels_first or "ultralytics" in settings)
    resize = settings.get("resize") or (
        "letterbox" if head.conventions.letterbox else "crop" if crops else "stretch"
    )
    if resize == "crop" and not {"resize", "ultralytics"} & set(settings):
        guessed.append("photos are cropped to their centre")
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
    findings = _clipping(image.tensor, (mean, std))
    if guessed:
        hint = "If the answers are poor, pass --mean, --std, --resize or --bgr as the model was trained."
        findings.append(
            Finding("guessed-preprocessing", "info", f"Guessed that {', and '.join(guessed)}.", hint)
        )
    return description, findings


def _antialias(head: Head, graph: ModelFile, settings: Mapping[str, Any]) -> str | None:
    """The filter of Pillow's that such a model is mostly fed through; None for OpenCV's."""
    if head.task == "classify" and ("ultralytics" in settings or "TFLITE_METADATA" not in graph.metadata):
        return "bilinear"
    # The graph's own resize blurs the photo again, so ours is the sharper one.
    return "bicubic" if resizes_its_input(graph) and not head.conventions.letterbox else None


def _listed(values: Sequence[float]) -> str:
    return ",".join(f"{value:.4g}" for value in values)


def _span(scaling: Scaling) -> tuple[float, float]:
    pairs = list(zip(*(values * (3 // len(values)) for values in scaling), strict=True))
    return min(-mean / std for mean, std in pairs), max((255 - mean) / std for mean, std in pairs)


def _usual_scaling(
    image: ImageInput, head: Head, graph: ModelFile, ultralytics: bool
) -> tuple[Scaling, bool]:
    """The scaling that such a model mostly has, and whether the file or the family leaves no doubt."""
    tensor, pixels = image.tensor, head.conventions.pixels
    unit = ultralytics or pixels == "0..1"
    held = real_range(tensor)
    if held:
        # Calibration saw the real inputs, so the range tells which convention they followed.
        def distance(scaling: Scaling) -> float:
            return sum(abs(end - own) for end, own in zip(_span(scaling), held, strict=True))

        nearest = min((_UNIT, _SIGNED, _PIXELS, *([_IMAGENET] if image.channels == 3 else [])), key=distance)
        if distance(nearest) < 0.2 * (held[1] - held[0]):
            return nearest, distance(nearest) < 0.02 * (held[1] - held[0]) and nearest is not _IMAGENET
        return (_UNIT if unit and held[1] < 2 else _whole_range(held)), False
    if tensor.scale is None and "int" in tensor.dtype:
        return (([128.0], [1.0]), False) if tensor.dtype == "int8" else (_PIXELS, True)
    if pixels == "0..255" or rescales_its_input(graph):
        return _PIXELS, pixels == "0..255"
    if unit:
        return _UNIT, True
    if pixels:
        return (_IMAGENET if pixels == "imagenet" else _SIGNED), True
    if image.channels == 1:
        return _UNIT, False
    return (_IMAGENET if image.channels_first else _SIGNED), False


def _whole_range(held: tuple[float, float]) -> Scaling:
    std = 255 / (held[1] - held[0])
    return [round(-held[0] * std, 4) + 0.0], [float(f"{std:.7g}")]


def _snapped(tensor: Tensor, scaling: Scaling) -> Scaling:
    """Within a step of the tensor's whole range, pixels go in unchanged, as publishers feed them."""
    held = real_range(tensor)
    if held is None or tensor.scale is None or max(map(len, scaling)) > 1:
        return scaling
    near = all(abs(end - own) <= 1.1 * tensor.scale for end, own in zip(_span(scaling), held, strict=True))
    if not near:
        return scaling
    mean, std = _whole_range(held)
    return mean, [float(f"{std[0]:.5g}")]


def _clipping(tensor: Tensor, scaling: Scaling) -> list[Finding]:
    held = real_range(tensor) or {"uint8": (0, 255), "int8": (-128, 127)}.get(tensor.dtype)
    if held is None:
        return []
    low, high = _span(scaling)
    shared = min(high, held[1]) - max(low, held[0])
    if shared >= 0.95 * (high - low) and shared >= 0.1 * (held[1] - held[0]):
        return []
    message = (
        f"The input holds {held[0]:.3g} to {held[1]:.3g}, but preprocessing gives {low:.3g} to {high:.3g}."
    )
    return [
        Finding("input-range", "warning", message, "Check --mean and --std; they apply to pixels of 0..255.")
    ]
