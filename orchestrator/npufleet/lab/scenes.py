"""Drawn scenes of machine parts on a conveyor belt, with exact ground truth.

Each part is a signed distance field, which gives its outline, its box and, through a height map,
its lighting. Lengths are in units of the picture's longer side, so a seed draws the same
arrangement at any resolution.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Field = NDArray[np.floating[Any]]
# Takes coordinates in which the part fits the unit circle; gives (distance to its edge, height).
Shape = Callable[[Field, Field, np.random.Generator], tuple[Field, Field]]

_METALS = ((205, 210, 218), (178, 186, 198), (222, 184, 96), (214, 146, 104), (150, 160, 172))
_BELTS = ((40, 44, 50), (26, 78, 62), (30, 58, 98), (54, 52, 50))
_RAIL_SHARE = 0.075


@dataclass(frozen=True)
class SceneObject:
    """One part. `box` is x1, y1, x2, y2 in pixels."""

    class_id: int
    label: str
    box: tuple[int, int, int, int]


@dataclass(frozen=True)
class Scene:
    image: Image.Image
    parts: tuple[SceneObject, ...]


def _bevel(distance: Field, width: float) -> Field:
    rise = np.clip(-distance / width, 0, 1)
    return np.asarray(width * rise * (2 - rise) * 0.7)


def _bolt(x: Field, y: Field, rng: np.random.Generator) -> tuple[Field, Field]:
    radius, neck = rng.uniform(0.15, 0.21), rng.uniform(-0.66, -0.58)
    thread = np.sin((x + 0.25 * y) * rng.uniform(52, 68)) * (x > rng.uniform(-0.4, 0.0))
    shank = np.maximum(np.abs(y) - radius - 0.016 * thread, np.abs(x - 0.1) - 0.86)
    head = np.maximum(np.abs(y) - radius * 1.85, np.maximum(-0.9 - x, x - neck))
    barrel = np.sqrt(np.clip(radius**2 * 1.25 - y**2, 0, None)) * 0.8 + 0.012 * thread
    flats = radius * 1.4 - 0.6 * np.clip(np.abs(y) - radius * 0.9, 0, None) + _bevel(head, 0.05)
    return np.minimum(shank, head), np.where(head < 0.02, flats, barrel)


def _nut(x: Field, y: Field, rng: np.random.Generator) -> tuple[Field, Field]:
    radius, bore = np.hypot(x, y), rng.uniform(0.4, 0.5)
    hexagon = np.maximum(np.abs(y), np.abs(x) * math.sqrt(0.75) + np.abs(y) / 2) - 0.85
    chamfer = 0.6 * np.clip(radius - 0.78, 0, None) + 0.7 * np.clip(bore + 0.14 - radius, 0, None)
    return np.maximum(hexagon, bore - radius), _bevel(hexagon, 0.07) - chamfer


def _washer(x: Field, y: Field, rng: np.random.Generator) -> tuple[Field, Field]:
    radius = np.hypot(x, y)
    ring = np.maximum(radius - 0.98, rng.uniform(0.36, 0.58) - radius)
    return ring, _bevel(ring, 0.08) - 0.07 * radius**2


def _gear(x: Field, y: Field, rng: np.random.Generator) -> tuple[Field, Field]:
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    teeth = np.clip(1.7 * np.cos(angle * int(rng.integers(10, 19))), -1, 1)
    body = np.maximum((radius - 0.89 - 0.09 * teeth) * 0.6, rng.uniform(0.13, 0.19) - radius)
    holes = int(rng.choice([0, 4, 5, 6]))
    if holes:
        turn = (angle * holes / math.tau % 1 - 0.5) * math.tau / holes
        body = np.maximum(body, 0.115 - np.hypot(radius * np.cos(turn) - 0.49, radius * np.sin(turn)))
    web = np.maximum(0.3 - radius, radius - 0.69)
    return body, _bevel(body, 0.035) - _bevel(web, 0.05)


# Label -> its shape, and the range of its radius.
_KINDS: dict[str, tuple[Shape, float, float]] = {
    "bolt": (_bolt, 0.085, 0.135),
    "nut": (_nut, 0.045, 0.075),
    "washer": (_washer, 0.045, 0.08),
    "gear": (_gear, 0.075, 0.135),
}
LABELS = tuple(_KINDS)


def draw_scene(seed: int, size: tuple[int, int] = (640, 480)) -> Scene:
    """Draw up to nine parts, none touching another. `size` is width and height in pixels."""
    layout, texture = np.random.default_rng([seed, 0]), np.random.default_rng([seed, 1])
    unit = max(size)
    canvas = _belt(size, layout)
    light_angle = layout.uniform(0, math.tau)
    parts = []
    for class_id, x, y, radius in _arrange(size[0] / unit, size[1] / unit, layout):
        label = LABELS[class_id]
        box = _paint(canvas, _KINDS[label][0], (x * unit, y * unit), radius * unit, light_angle, layout)
        parts.append(SceneObject(class_id, label, box))
    rows, columns = np.ogrid[-1 : 1 : size[1] * 1j, -1 : 1 : size[0] * 1j]
    lamp = layout.uniform(0.95, 1.15) - 0.13 * ((columns - layout.uniform(-0.4, 0.4)) ** 2 + rows**2)
    grain = texture.standard_normal(canvas.shape[:2], dtype=np.float32) * 2.2
    pixels = np.clip(canvas * lamp[..., None] + grain[..., None], 0, 255).astype(np.uint8)
    return Scene(Image.fromarray(pixels), tuple(parts))


def _belt(size: tuple[int, int], rng: np.random.Generator) -> Field:
    """A ribbed rubber belt between two aluminium rails."""
    width, height = size
    x = (np.arange(width, dtype=np.float32) / max(size))[None, :]
    y = (np.arange(height, dtype=np.float32) / height)[:, None]
    from_edge = np.minimum(y, 1 - y)
    ribs = np.sin((x + rng.uniform(-0.2, 0.2) * np.abs(y - 0.5)) * rng.uniform(140, 260) + rng.uniform(0, 7))
    wear = Image.fromarray(rng.integers(0, 256, (24, 4), dtype=np.uint8))
    streaks = np.asarray(wear.resize(size, Image.Resampling.BICUBIC), dtype=np.float32) / 255
    shade = (0.95 + 0.1 * np.tanh(2 * ribs) + 0.2 * streaks) * np.clip(from_edge * 22 - 1.2, 0.4, 1)
    belt = shade[..., None] * np.array(_BELTS[rng.integers(len(_BELTS))]) * rng.uniform(0.85, 1.3)
    across = from_edge / _RAIL_SHARE
    groove = np.exp(-(((across - 0.45) / 0.09) ** 2))
    rail = (0.62 + 0.3 * np.sin(across * 2.6) - 0.42 * groove + 0.06 * streaks)[..., None] * (188, 194, 202)
    return np.where((across < 1)[..., None], rail, belt).astype(np.float32)


def _arrange(width: float, height: float, rng: np.random.Generator) -> list[tuple[int, float, float, float]]:
    """Choose (class, x, y, radius) for each part that finds room on the belt."""
    placed: list[tuple[int, float, float, float]] = []
    for _ in range(rng.integers(5, 10)):
        class_id = int(rng.integers(len(LABELS)))
        radius = rng.uniform(*_KINDS[LABELS[class_id]][1:])
        margin_x, margin_y = radius + 0.01, radius + height * _RAIL_SHARE
        if 2 * margin_x >= width or 2 * margin_y >= height:
            continue
        for _ in range(20):
            x, y = rng.uniform(margin_x, width - margin_x), rng.uniform(margin_y, height - margin_y)
            if all(math.hypot(x - u, y - v) > radius + r + 0.004 for _, u, v, r in placed):
                placed.append((class_id, x, y, radius))
                break
    return placed


def _paint(
    canvas: Field,
    shape: Shape,
    centre: tuple[float, float],
    radius: float,
    light_angle: float,
    rng: np.random.Generator,
) -> tuple[int, int, int, int]:
    """Paint one part and its shadow onto the canvas, and return its box."""
    reach = radius * 1.35 + 2
    left, top = (max(0, int(c - reach)) for c in centre)
    patch = canvas[top : int(centre[1] + reach), left : int(centre[0] + reach)]
    grid = np.indices(patch.shape[:2], dtype=np.float32)
    x, y = (grid[1] + left + 0.5 - centre[0]) / radius, (grid[0] + top + 0.5 - centre[1]) / radius
    turn = rng.uniform(0, math.tau)
    cos, sin = math.cos(turn), math.sin(turn)
    distance, height = shape(x * cos + y * sin, y * cos - x * sin, rng)
    cover = np.clip(0.5 - distance * radius, 0, 1)

    drop = max(canvas.shape) * 0.008
    shift = (round(-drop * math.cos(light_angle)), round(-drop * math.sin(light_angle)))
    outline = Image.fromarray((cover * 255).astype(np.uint8)).rotate(0, translate=shift)
    patch *= 1 - 0.65 / 255 * np.asarray(outline.filter(ImageFilter.GaussianBlur(drop * 0.7)))[..., None]
    patch += (_metal(x, y, height * radius, light_angle, rng) - patch) * cover[..., None]

    ys, xs = np.nonzero(cover >= min(0.5, cover.max()))
    return left + int(xs.min()), top + int(ys.min()), left + int(xs.max()) + 1, top + int(ys.max()) + 1


def _metal(x: Field, y: Field, height_px: Field, light_angle: float, rng: np.random.Generator) -> Field:
    """The colours of a turned metal surface under one lamp."""
    slope_y, slope_x = np.gradient(height_px)
    towards = -(slope_x * math.cos(light_angle) + slope_y * math.sin(light_angle))
    length = np.sqrt(slope_x**2 + slope_y**2 + 1)
    diffuse = np.clip((0.7 * towards + 0.71) / length, 0, 1)
    glint = np.clip((0.38 * towards + 0.92) / length, 0, 1) ** 40
    sheen = 0.1 * np.cos(2 * (np.arctan2(y, x) - light_angle)) + 0.012 * np.sin(np.hypot(x, y) * 90)
    colour = np.array(_METALS[rng.integers(len(_METALS))]) * rng.uniform(0.85, 1.05)
    return np.asarray((0.2 + 0.85 * diffuse + sheen)[..., None] * colour + 70 * glint[..., None])
