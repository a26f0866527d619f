"""Makes a picture of an output that is itself a picture, or a map such as depth."""

from __future__ import annotations

import io

import numpy as np
from PIL import Image

from npufleet_agent.vision.geometry import PhotoFit
from npufleet_agent.vision.photos import BILINEAR, PICTURE_SIDE
from npufleet_agent.vision.records import Array, UprightPhoto
from npufleet_agent.vision.tensors import Features

# From the lowest value to the highest, ever brighter.
_HEAT = np.array([(0, 0, 10), (80, 20, 120), (190, 55, 85), (250, 145, 15), (255, 255, 170)])


def draw_heat_map(part: Features, photo: UprightPhoto, fit: PhotoFit) -> bytes:
    """The map in false colours, from its lowest value to its highest, in the photo's shape."""
    values = part.rows().reshape(part.grid[-2:]).astype(np.float64)
    places = (values - values.min()) / (np.ptp(values) or 1) * (len(_HEAT) - 1)
    colours = np.stack([np.interp(places, np.arange(len(_HEAT)), channel) for channel in _HEAT.T], axis=-1)
    return _in_photo_shape(colours, max(photo.width, photo.height), fit)


def draw_image(part: Features, photo: UprightPhoto, fit: PhotoFit, bgr: bool) -> bytes:
    """The model's picture, whose values tell whether its range is 0..255, -1..1 or 0..1."""
    values = part.rows().reshape(*part.grid, -1)
    low, high = np.percentile(values, [1, 99])
    levels = values if high > 4 else (values + 1) * 127.5 if low < -0.2 else values * 255
    colours = np.broadcast_to(levels[..., ::-1] if bgr else levels, (*part.grid, 3))
    return _in_photo_shape(colours, max(*part.grid, min(max(photo.width, photo.height), 480)), fit)


def _in_photo_shape(colours: Array, side: int, fit: PhotoFit) -> bytes:
    """Cut a letterbox's padding off, and undo a stretch."""
    image = Image.fromarray(np.clip(colours + 0.5, 0, 255).astype(np.uint8))
    whole = np.array([fit.input_width, fit.input_height] * 2)
    seen = np.clip([fit.left, fit.top, fit.left + fit.width, fit.top + fit.height], 0, whole)
    sides = (seen[2:] - seen[:2]) * (fit.photo_width / fit.width, fit.photo_height / fit.height)
    width, height = np.maximum(np.rint(sides * min(side, PICTURE_SIDE) / sides.max()), 1).astype(int).tolist()
    stream = io.BytesIO()
    window = tuple((seen * (image.size * 2) / whole).tolist())
    image.resize((width, height), BILINEAR, window).save(stream, "JPEG", quality=92)
    return stream.getvalue()
