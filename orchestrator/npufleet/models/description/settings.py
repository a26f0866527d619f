"""The settings that flags, a YAML file or metadata can give about a model, and their checks."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from npufleet.errors import UsageError, suggestion

TASKS = ("detect", "segment", "pose", "obb", "classify", "semantic", "raw")
FAMILIES = (
    *("yolo", "yolo-end2end", "yolo-obb", "yolov2", "yolov3", "yolov4", "yolov5", "yolov7", "yolox"),
    *("nanodet", "fastestdet", "ssd", "ultraface", "blazeface", "movenet", "landmarks"),
    *("classifier", "embedding", "semantic", "heatmap", "image"),
)
RESIZES = ("letterbox", "stretch", "crop")
_MAX_SIDE = 16_384


@dataclass(frozen=True)
class Override:
    """A setting that deserves a flag. `type` is str or bool: `load_model` parses the text itself."""

    name: str
    type: type
    help: str
    choices: tuple[str, ...] = ()


OVERRIDES = (
    Override("task", str, "What the model does, if it is not recognised.", TASKS),
    Override("family", str, "How its outputs are decoded, if that is not recognised.", FAMILIES),
    Override("mean", str, "Subtracted from pixels of 0..255: one number, or R,G,B."),
    Override("std", str, "Divides the pixels after --mean: one number, or R,G,B."),
    Override("resize", str, "How a photo is fitted to the model's input.", RESIZES),
    Override("size", str, "The input size of a dynamic model: 640, or WIDTHxHEIGHT."),
    Override("bgr", bool, "The model takes blue, green, red."),
    Override("signature", str, "The signature to run, of a TFLite file with several."),
)


def _choice(known: tuple[str, ...]) -> Callable[[Any], str]:
    def choose(value: Any) -> str:
        word = str(value).strip().lower()
        if word not in known:
            raise ValueError(f"Use one of {', '.join(known)}. {suggestion(word, known) or ''}".strip())
        return word

    return choose


def _numbers(value: Any, lengths: tuple[int, ...] | range, hint: str) -> list[float]:
    items = re.split(r"[\s,;xX×]+", value.strip("[]() ")) if isinstance(value, str) else value
    try:
        numbers = [float(str(item)) for item in (items if isinstance(items, list | tuple) else [items])]
    except ValueError:
        raise ValueError(hint) from None
    if len(numbers) not in lengths or not all(map(math.isfinite, numbers)):
        raise ValueError(hint)
    return numbers


def _sizes(value: Any, lengths: tuple[int, ...] | range, hint: str, most: int = _MAX_SIDE) -> list[int]:
    numbers = _numbers(value, lengths, hint)
    if not all(1 <= number <= most and number.is_integer() for number in numbers):
        raise ValueError(hint)
    return [int(number) for number in numbers]


def _mean(value: Any) -> list[float]:
    return _numbers(value, (1, 3), "Give one number or three, such as 127.5 or 123.7,116.3,103.5.")


def _std(value: Any) -> list[float]:
    hint = "Give one number above zero or three, such as 255 or 58.4,57.1,57.4."
    numbers = _numbers(value, (1, 3), hint)
    if min(numbers) < 1e-6:
        raise ValueError(hint)
    return numbers


def _size(value: Any) -> list[int]:
    sides = _sizes(value, (1, 2), "Give one side or WIDTHxHEIGHT in pixels, such as 640 or 640x384.")
    return [sides[0], sides[-1]]


def _flag(value: Any) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("Use true or false.")
    return word in ("true", "yes", "1")


def _kpt_shape(value: Any) -> list[int]:
    hint = "Give the number of keypoints, then 2 or 3 values for each, such as [17, 3]."
    shape = _sizes(value, (2,), hint)
    if shape[1] not in (2, 3):
        raise ValueError(hint)
    return shape


def _anchors(value: Any) -> list[list[float]]:
    hint = (
        "Give widths and heights for each stride, such as [[10, 13, 16, 30, 33, 23], ...], or a file's path."
    )
    rows = value if isinstance(value, list) and value and isinstance(value[0], list | str) else [value]
    return [_numbers(_flattened(row), range(2, 2**24), hint) for row in rows]


def _flattened(row: Any) -> Any:
    """A stride's anchors may be written as pairs."""
    paired = isinstance(row, list) and all(isinstance(pair, list) for pair in row)
    return [side for pair in row for side in pair] if paired else row


def _fraction(value: Any) -> float:
    hint = "Give a number from 0 to 1, such as 0.5."
    (number,) = _numbers(value, (1,), hint)
    if not 0 <= number <= 1:
        raise ValueError(hint)
    return number


def _count(value: Any) -> int:
    return _sizes(value, (1,), "Give a whole number above zero.", 2**20)[0]


def _box_scales(value: Any) -> list[float]:
    hint = "Give four numbers above zero, such as [10, 10, 5, 5]."
    scales = _numbers(value, (4,), hint)
    if min(scales) <= 0:
        raise ValueError(hint)
    return scales


def _scale_xy(value: Any) -> float:
    hint = "Give a number from 1 to 2, such as 1.05."
    (scale,) = _numbers(value, (1,), hint)
    if not 1 <= scale <= 2:
        raise ValueError(hint)
    return scale


def _shapes(value: Any) -> dict[str, list[int]]:
    hint = "Map each dynamic input's name to its shape, such as {audio: [1, 16000]}."
    if not isinstance(value, Mapping):
        raise ValueError(hint)
    return {str(name): _sizes(shape, range(1, 9), hint, 2**31) for name, shape in value.items()}


def _name(value: Any) -> str:
    if isinstance(value, Mapping | list) or not str(value).strip():
        raise ValueError("Give a name.")
    return str(value).strip()


def _state(value: Any) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise ValueError("Map each input to the output with its next value, such as {state: new_state}.")
    return {_name(taken): _name(given) for taken, given in value.items()}


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "task": _choice(TASKS),
    "family": _choice(FAMILIES),
    "mean": _mean,
    "std": _std,
    "resize": _choice(RESIZES),
    "size": _size,
    "bgr": _flag,
    "kpt_shape": _kpt_shape,
    "anchors": _anchors,
    "box_scales": _box_scales,
    "scale_xy": _scale_xy,
    "num_classes": _count,
    "softmax": _flag,
    "conf": _fraction,
    "iou": _fraction,
    "max_detections": _count,
    "class_agnostic": _flag,
    "shapes": _shapes,
    "signature": _name,
    "state": _state,
}
SETTINGS = tuple(_CONVERTERS)


def convert(key: str, value: Any) -> Any:
    """The checked value. A ValueError's text says what to give instead."""
    return _CONVERTERS[key](value)


def checked_overrides(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for a flag that was not given."""
    checked = {}
    for key, value in overrides.items():
        if key not in SETTINGS:
            hint = suggestion(key, SETTINGS) or f"The settings are {', '.join(SETTINGS)}."
            raise UsageError(f"{key!r} is not a model setting", hint)
        try:
            if value is not None:
                checked[key] = convert(key, value)
        except ValueError as error:
            raise UsageError(f"{key} cannot be {value!r}", str(error)) from None
    return checked
