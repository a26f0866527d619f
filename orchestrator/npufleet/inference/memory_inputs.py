"""Photos that a Python program holds in memory, as inputs."""

from __future__ import annotations

import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from npufleet.errors import UsageError
from npufleet.inference.inputs import Input, find_inputs
from npufleet.results.findings import Finding
from npufleet.results.folder import Names

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA")


def gather_inputs(given: Any) -> tuple[list[Input], list[Finding]]:
    """Like `find_inputs`, for one or several paths, PIL images and arrays. None is dropped as a repeat."""
    is_one = isinstance(given, str | bytes | np.ndarray) or not isinstance(given, Iterable)
    inputs: list[Input] = []
    findings: list[Finding] = []
    names = Names()
    for index, item in enumerate([given] if is_one else given):
        if isinstance(item, str | os.PathLike):
            found, notes = find_inputs([item], videos=True)
            inputs += [Input(one.path, names.claim(one.stem)) for one in found]
            findings += notes
        else:
            name = f"image-{index}"
            inputs.append(Input(name, names.claim(name), _encoded(item, name)))
    if not inputs:
        raise UsageError("no input was given", "Give a path, a PIL image or an array, or a list of them.")
    return inputs, findings


def _encoded(photo: object, name: str) -> bytes:
    """Without loss, so that the answer is the one for these very pixels."""
    if isinstance(photo, np.ndarray):
        if photo.dtype != np.uint8 or not photo.size or photo.ndim < 2 or photo.shape[2:] not in ((), (3,)):
            hint = "A photo is uint8 [height, width, 3] in RGB order. For a prepared tensor, use invoke()."
            raise UsageError(f"{name} is an array of {photo.dtype} {list(photo.shape)}", hint)
        photo = Image.fromarray(photo)
    if not isinstance(photo, Image.Image):
        raise UsageError(f"{name} is a {type(photo).__name__}", "Give a path, a PIL image or an array.")
    stream = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(photo) or photo
        upright.save(stream, "PNG" if upright.mode in _PNG_MODES else "TIFF", compress_level=1)
    except (OSError, ValueError, SystemError) as fault:
        raise UsageError(
            f"{name} cannot be read: {fault}", "Give a whole image that is still open."
        ) from None
    return stream.getvalue()
