"""Draws an answer on its photo."""

from __future__ import annotations

import colorsys
import functools
import io
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from npufleet_agent.vision.masks import sample_mask
from npufleet_agent.vision.photos import BILINEAR, PICTURE_SIDE
from npufleet_agent.vision.records import Json, UprightPhoto

_LEAST_SIDE = 480
_MASK_OPACITY = 115
_VISIBLE = 0.3
_DENSE_POINTS = 50
_MAX_LABEL_LENGTH = 40
_MAX_LEGEND_LINES = 12
_BACKGROUNDS = ("background", "__background__", "_background_", "class 0")
# COCO's 17 keypoints, joined as the head, the trunk, and the left and right limbs.
_SKELETON = (
    ((80, 255, 80), ((3, 1, 0, 2, 4),)),
    ((255, 90, 255), ((5, 6, 12, 11, 5),)),
    ((255, 170, 30), ((5, 7, 9), (11, 13, 15))),
    ((40, 200, 255), ((6, 8, 10), (12, 14, 16))),
)


def class_colour(class_id: int) -> tuple[int, int, int]:
    """Steps of the golden angle keep neighbouring classes far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.6 + class_id * 0.618034) % 1, 0.85, 1 - class_id % 3 * 0.1)
    return round(red * 255), round(green * 255), round(blue * 255)


def draw(photo: UprightPhoto, decoded: Json) -> bytes:
    stream = io.BytesIO()
    annotated(photo, decoded).save(stream, "JPEG", quality=88)
    return stream.getvalue()


def annotated(photo: UprightPhoto, decoded: Json) -> Image.Image:
    canvas = _Canvas(photo)
    detections = decoded.get("detections", [])
    segments = [one for one in decoded.get("segments", []) if one["label"].lower() not in _BACKGROUNDS]
    for found in (*segments, *reversed(detections)):
        if "mask" in found:
            canvas.tint(found, found.get("box", (0, 0, photo.width, photo.height)))
    for found in reversed(detections):
        canvas.outline(found)
        if "keypoints" in found:
            canvas.skeleton(found["keypoints"], class_colour(found["class_id"]))
    canvas.name(detections)
    pixels = photo.width * photo.height
    segments.sort(key=lambda segment: -segment["mask_area"])
    canvas.legend([(one, f"{one['mask_area'] / pixels:.1%}") for one in segments])
    canvas.legend([(one, f"{one['score']:.2f}") for one in decoded.get("classes", []) if one["score"]])
    return canvas.image


class _Canvas:
    """The photo at a size where text can be read: a thumbnail is enlarged, and a huge one reduced."""

    def __init__(self, photo: UprightPhoto) -> None:
        self._photo = photo
        longest = max(photo.width, photo.height)
        side = min(max(longest, _LEAST_SIDE), PICTURE_SIDE)
        self._zoom = side / longest
        self._size = (max(1, round(photo.width * self._zoom)), max(1, round(photo.height * self._zoom)))
        self._text_height = max(14, side // 45)
        self._line = max(2, side // 400)
        # A strip of a photo gets a margin, so that its labels have room.
        room = (max(self._size[0], 12 * self._text_height), max(self._size[1], 3 * self._text_height))
        self.image = Image.new("RGB", room)
        self.image.paste(photo.image.resize(self._size, BILINEAR))
        self._pen = ImageDraw.Draw(self.image)

    def tint(self, found: Json, box: Sequence[float]) -> None:
        left, top = (int(value * self._zoom) for value in box[:2])
        right, bottom = (min(int(value * self._zoom) + 2, most) for value, most in zip(box[2:], self._size))
        if right <= left or bottom <= top:
            return
        xs = np.minimum((np.arange(left, right) + 0.5) / self._zoom, self._photo.width - 1)
        ys = np.minimum((np.arange(top, bottom) + 0.5) / self._zoom, self._photo.height - 1)
        covered = sample_mask(found["mask"], xs, ys.astype(np.int64))
        opacity = Image.fromarray(np.ascontiguousarray(covered, dtype=np.uint8) * np.uint8(_MASK_OPACITY))
        self.image.paste(class_colour(found["class_id"]), (left, top, right, bottom), opacity)

    def outline(self, found: Json) -> None:
        colour = class_colour(found["class_id"])
        if "corners" in found:
            points = [(x * self._zoom, y * self._zoom) for x, y in found["corners"]]
            self._pen.line([*points, *points[:2]], fill=colour, width=self._line, joint="curve")
        else:
            box = [round(value * self._zoom) for value in found["box"]]
            self._pen.rectangle(box, outline=colour, width=self._line)

    def skeleton(self, keypoints: list[list[Any]], colour: tuple[int, int, int]) -> None:
        points = {
            index: (x * self._zoom, y * self._zoom)
            for index, (x, y, score) in enumerate(keypoints)
            if score is None or score >= _VISIBLE
        }
        for limb_colour, chains in _SKELETON if len(keypoints) == 17 else ():
            for start, end in (pair for chain in chains for pair in zip(chain, chain[1:])):
                if start in points and end in points:
                    self._pen.line([points[start], points[end]], fill=limb_colour, width=self._line)
        radius = self._line + 1 if len(keypoints) < _DENSE_POINTS else self._line / 2 + 0.5
        for x, y in points.values():
            self._pen.ellipse([x - radius, y - radius, x + radius, y + radius], fill="white", outline=colour)

    def name(self, detections: list[Json]) -> None:
        """The best detections choose their places first, and are drawn last."""
        placed: list[tuple[Image.Image, int, int]] = []
        for found in detections:
            tag = self._tag(found, "" if found["score"] is None else f"{found['score']:.2f}")
            left, top, _, bottom = (round(value * self._zoom) for value in found["box"])
            left = max(0, min(left, self.image.width - tag.width))
            tops = [
                max(0, min(y, self.image.height - tag.height))
                for y in (top - tag.height, top, top + tag.height, bottom - tag.height)
            ]
            beside = [y for other, x, y in placed if x < left + tag.width and left < x + other.width]
            free = (top for top in tops if all(abs(top - y) >= tag.height for y in beside))
            placed.append((tag, left, next(free, tops[0])))
        for tag, left, top in reversed(placed):
            self.image.paste(tag, (left, top))

    def legend(self, lines: list[tuple[Json, str]]) -> None:
        for index, (entry, figure) in enumerate(lines[:_MAX_LEGEND_LINES]):
            tag = self._tag(entry, figure)
            self.image.paste(tag, (0, index * tag.height))

    def _tag(self, entry: Json, figure: str) -> Image.Image:
        colour = class_colour(entry["class_id"])
        letters = _letters(f"{_printable(entry)} {figure}", self._text_height)
        tag = Image.new("RGB", letters.size, colour)
        bright = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2] > 140
        tag.paste((0, 0, 0) if bright else (255, 255, 255), (0, 0, *tag.size), letters)
        return tag


def _printable(entry: Json) -> str:
    """Pillow's own fonts have Latin letters only. A name in another script is drawn as its number."""
    plain = "".join(
        char for char in unicodedata.normalize("NFKD", entry["label"]) if not unicodedata.combining(char)
    )
    text = "".join(char if " " <= char <= "~" else "?" for char in plain)
    if text.count("?") * 2 > len(text):
        return f"class {entry['class_id']}"
    return text if len(text) <= _MAX_LABEL_LENGTH else text[: _MAX_LABEL_LENGTH - 3] + "..."


def _font(height: int) -> Any:
    try:
        return ImageFont.load_default(height)
    except (TypeError, ImportError, OSError):
        # Before 10.1, or without FreeType, Pillow has only a small bitmap font.
        return ImageFont.load_default()


# A video repeats its labels, and rendering them is much of the drawing's time.
@functools.lru_cache(maxsize=512)
def _letters(text: str, height: int) -> Image.Image:
    """The text as a mask, enlarged if the font has only one size."""
    font = _font(height)
    scalable = hasattr(font, "size")
    width = font.getbbox(text)[2] if hasattr(font, "getbbox") else font.getsize(text)[0]
    letters = Image.new("L", (width + 6, round(height * 1.3) if scalable else 13))
    ImageDraw.Draw(letters).text((3, 0 if scalable else 1), text, fill=255, font=font)
    if scalable:
        return letters
    factor = max(1, round(height / 10))
    return letters.resize((letters.width * factor, letters.height * factor), 0)
