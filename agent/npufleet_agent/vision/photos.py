"""Reads a photo of any common format and orientation, and makes the model's input from it."""

from __future__ import annotations

import io
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from npufleet_agent.layout import ImageSpec, TensorSpec
from npufleet_agent.vision.geometry import PhotoFit
from npufleet_agent.vision.records import Array, InputError, UprightPhoto
from npufleet_agent.vision.tensors import quantize

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SIDE = 1920

# Pillow's numbers, since their names moved between its versions.
BILINEAR = 2
_FILTERS: dict[str, Any] = {"bilinear": BILINEAR, "bicubic": 3}
_TURN_BY_ORIENTATION = {2: 0, 3: 3, 4: 1, 5: 5, 6: 4, 7: 6, 8: 2}
_ORIENTATION_TAG = 0x0112
LETTERBOX_GREY = 114
_WEIGHT_ONE = 2048
_FORMATS = "Give a JPEG, PNG, BMP or WebP photo."


def read_photo(data: bytes, name: str, least_side: int) -> UprightPhoto:
    """A huge JPEG is decoded at a fraction of its size that leaves `least_side` pixels each way."""
    try:
        from PIL import Image
    except ImportError as error:
        hint = "Install Pillow, or give the input as an .npy file."
        raise InputError(f"{name}: reading a photo needs Pillow, which is missing", hint) from error
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _decoded(Image.open(io.BytesIO(data)), least_side)
    except Exception as error:  # Each of Pillow's decoders has its own errors.
        raise _read_error(data, name, error) from error


def frame_photo(frame: Any) -> UprightPhoto:
    """From a PIL image, or a uint8 array of RGB or grey pixels."""
    from PIL import Image

    if isinstance(frame, Image.Image):
        # It is the caller's, so it is not decoded at a fraction of its size.
        return _decoded(frame, max(frame.size))
    pixels = np.asarray(frame)
    if pixels.dtype != np.uint8 or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        hint = "Give uint8 RGB pixels of the shape [height, width, 3]. OpenCV's are BGR: frame[..., ::-1]."
        raise InputError(f"frame: holds {pixels.dtype} {list(pixels.shape)}, which is no photo", hint)
    return _decoded(Image.fromarray(np.ascontiguousarray(pixels)), max(pixels.shape))


def _decoded(image: Image, least_side: int) -> UprightPhoto:
    width, height = image.size
    share = max(PICTURE_SIDE / max(width, height), least_side / min(width, height))
    if share <= 0.5:
        image.draft(image.mode, (math.ceil(width * share), math.ceil(height * share)))
    image.load()
    orientation = _orientation(image)
    image = _rgb(image)
    if orientation in _TURN_BY_ORIENTATION:
        turn: Any = _TURN_BY_ORIENTATION[orientation]
        image = image.transpose(turn)
        if orientation >= 5:
            width, height = height, width
    return UprightPhoto(image, width, height)


def _orientation(image: Image) -> int:
    try:
        return int(image.getexif().get(_ORIENTATION_TAG, 1))
    except Exception:  # Damaged EXIF data costs the photo nothing.
        return 1


def _rgb(image: Image) -> Image:
    from PIL import Image

    if image.mode.startswith(("I", "F")):
        # Pillow's own conversion clips deep grey at 255, which leaves it white.
        deep = np.asarray(image)
        peak = float(deep.max())
        full = 65535 if image.mode != "F" else 1 if peak <= 1 else 255
        image = Image.fromarray(
            np.clip(deep * np.float32(255 / max(full, peak)) + 0.5, 0, 255).astype(np.uint8)
        )
    if image.mode in ("RGBA", "LA", "PA") or "transparency" in image.info:
        # What lies under transparent pixels is arbitrary, so show the model what a viewer shows.
        clear = image.convert("RGBA")
        image = Image.new("RGB", clear.size, (255, 255, 255))
        image.paste(clear, mask=clear)
    return image if image.mode == "RGB" else image.convert("RGB")


def _read_error(data: bytes, name: str, error: Exception) -> InputError:
    if not data:
        return InputError(f"{name}: the file is empty", "Copy it again.")
    if data.startswith(b"version https://git-lfs"):
        return InputError(
            f"{name}: is a Git LFS pointer, not a photo", "Run `git lfs pull` in its repository."
        )
    if isinstance(error, MemoryError) or type(error).__name__ == "DecompressionBombError":
        return InputError(f"{name}: the photo is too large to decode", "Scale it down first.")
    if "cannot identify" not in str(error):
        return InputError(f"{name}: the photo is truncated or damaged: {error}", "Copy it again.")
    if data[4:8] == b"ftyp":
        return InputError(f"{name}: is a HEIC or AVIF photo or a video, which cannot be read here", _FORMATS)
    if data[8:12] == b"WEBP":
        return InputError(f"{name}: is damaged, or this Pillow lacks WebP", "Convert it to JPEG or PNG.")
    return InputError(f"{name}: is not a photo", _FORMATS)


def pixel_table(image: ImageSpec, spec: TensorSpec) -> Array:
    """For each of the model's channels, the value that it takes for each of the 256 levels."""
    mean, std = (np.array(values, np.float64).reshape(-1, 1) for values in (image["mean"], image["std"]))
    table = quantize((np.arange(256) - mean) / std, spec)
    return table[:1] if (table == table[0]).all() else table


def to_tensor(
    photo: UprightPhoto,
    fit: PhotoFit,
    image: ImageSpec,
    table: Array,
    batch: int,
    padding: int = LETTERBOX_GREY,
) -> Array:
    source = photo.image.convert("L") if image["channels"] == 1 else photo.image
    pixels = _fitted(source, fit, image["antialias"], padding)
    if image["bgr"]:
        pixels = pixels[..., ::-1]
    axis = 0 if image["channels_first"] else 2
    pixels = np.moveaxis(pixels, 2, axis)
    if len(table) > 1:
        planes = np.moveaxis(pixels, axis, 0)
        tensor = np.stack([row.take(plane) for row, plane in zip(table, planes)], axis)
    elif table.itemsize == 1:
        # bytes.translate is several times faster than numpy, which first widens every index to 8 bytes.
        looked_up = bytearray(pixels.tobytes()).translate(table.tobytes())
        tensor = np.frombuffer(looked_up, table.dtype).reshape(pixels.shape)
    else:
        tensor = table[0].take(pixels)
    return np.ascontiguousarray(tensor[None] if batch == 1 else np.repeat(tensor[None], batch, axis=0))


def _fitted(image: Image, fit: PhotoFit, antialias: str | None, padding: int) -> Array:
    """The model's input as [row, column, channel]."""
    width, height = min(fit.width, fit.input_width), min(fit.height, fit.input_height)
    across, down = image.width / fit.width, image.height / fit.height
    left, top = max(0, -fit.left), max(0, -fit.top)
    if antialias:
        right, bottom = min(image.width, (left + width) * across), min(image.height, (top + height) * down)
        image = image.resize((width, height), _FILTERS[antialias], (left * across, top * down, right, bottom))
    pixels = np.asarray(image).reshape(image.height, image.width, -1)
    if not antialias and (across, down, left, top, *image.size) != (1, 1, 0, 0, width, height):
        columns, rows = np.arange(left, left + width), np.arange(top, top + height)
        pixels = _bilinear(pixels, (columns + 0.5) * across - 0.5, (rows + 0.5) * down - 0.5)
    if (width, height) == (fit.input_width, fit.input_height):
        return pixels
    canvas = np.full((fit.input_height, fit.input_width, pixels.shape[2]), padding, np.uint8)
    canvas[fit.top : fit.top + height, fit.left : fit.left + width] = pixels
    return canvas


def _bilinear(pixels: Array, xs: Array, ys: Array) -> Array:
    """Sample between the four nearest pixels, in the fixed point of OpenCV's INTER_LINEAR.

    Detectors are trained on this filter. Pillow's averages over more pixels, which moves a quantized
    model's boxes and scores.
    """
    height, width, channels = pixels.shape
    left, right, share = _neighbours(xs, width)
    above, below, down = _neighbours(ys, height)
    rows, places = np.unique(np.concatenate([above, below]), return_inverse=True)
    lines = (pixels if len(rows) == height else pixels[rows]).reshape(len(rows), -1)
    share = np.repeat(share, channels)
    first, second = ((side[:, None] * channels + np.arange(channels)).ravel() for side in (left, right))
    mixed = lines.take(first, axis=1) * (_WEIGHT_ONE - share)
    mixed += lines.take(second, axis=1) * share
    mixed >>= 4
    upper, lower = mixed[places[: len(ys)]], mixed[places[len(ys) :]]
    for line, weight in ((upper, _WEIGHT_ONE - down), (lower, down)):
        line *= weight[:, None]
        line >>= 16
    upper += lower
    upper += 2
    upper >>= 2
    resized: Array = upper.astype(np.uint8).reshape(len(ys), len(xs), channels)
    return resized


def _neighbours(positions: Array, count: int) -> tuple[Array, Array, Array]:
    """The pixels on both sides of each position, and the weight of the second."""
    positions = np.clip(positions, 0, count - 1).astype(np.float32)
    before = positions.astype(np.intp)
    weight = np.rint((positions - before) * _WEIGHT_ONE).astype(np.int32)
    return before, np.minimum(before + 1, count - 1), weight
