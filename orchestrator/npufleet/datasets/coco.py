"""Reads a COCO JSON file, and finds its photos."""

from __future__ import annotations

import json
import math
import os
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from npufleet.datasets.records import Dataset, Photo, Truth, photos_missing
from npufleet.errors import FileError
from npufleet.models.description.labels import names_from
from npufleet.text.textfile import read_text

_MAX_BYTES = 1 << 30
_FORM = "COCO's form has the lists `images`, `annotations` and `categories`."

Id = int | float | str


class _Image(msgspec.Struct):
    id: Id
    file_name: str
    width: float | None = None
    height: float | None = None


class _Annotation(msgspec.Struct):
    image_id: Id
    category_id: Id
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: bool | float | None = None
    segmentation: msgspec.Raw = msgspec.Raw()
    keypoints: list[float] | None = None


class _Category(msgspec.Struct):
    id: Id
    name: str | int


class _Document(msgspec.Struct):
    images: list[_Image]
    # Parsed one at a time, as they are most of the file.
    annotations: list[msgspec.Raw]
    categories: list[_Category]


def read_coco(path: Path, images: Path | None) -> Dataset:
    document = _parse(path)
    listed = _unique(path, "categories", [_key(category.id) for category in document.categories])
    names = names_from([str(category.name) for category in document.categories]) or ("",) * len(listed)
    # Roboflow lists a parent of all categories first, often under the name of one of them.
    first = {name: position for position, name in reversed(list(enumerate(names)))}
    classes = {key: first[names[position]] for key, position in listed.items()}
    photos = _unique(path, "images", [_key(image.id) for image in document.images])
    objects: dict[int, bytes] = defaultdict(bytes)
    for index, raw in enumerate(document.annotations):
        where = f"annotations[{index}]"
        annotation = _annotation(path, where, raw)
        for name, known in (("image_id", photos), ("category_id", classes)):
            if _key(getattr(annotation, name)) not in known:
                cause = f"{where} has the {name} {getattr(annotation, name)!r}, which is not listed"
                raise FileError(path, cause, "Add it to its list, or remove the annotation.")
        truth = _truth(path, where, annotation, classes[_key(annotation.category_id)])
        objects[photos[_key(annotation.image_id)]] += truth.packed()
    document.annotations.clear()
    located = _locate(path, images, [image.file_name.replace("\\", "/") for image in document.images])
    found = [
        Photo(place, objects[index], (image.width, image.height) if image.width and image.height else None)
        for index, (image, place) in enumerate(zip(document.images, located, strict=True))
        if place
    ]
    missing = [image.file_name for image, place in zip(document.images, located, strict=True) if not place]
    return Dataset(
        path=str(path),
        classes=names,
        photos=tuple(found),
        findings=photos_missing(missing, len(located)),
    )


def _parse(path: Path) -> _Document:
    text = read_text(path, max_bytes=_MAX_BYTES)
    try:
        return msgspec.json.decode(text, type=_Document, strict=False)
    except msgspec.ValidationError as fault:
        raise FileError(path, f"is not COCO ground truth: {fault}", _FORM) from None
    except (msgspec.DecodeError, RecursionError) as fault:
        cause, line = str(fault), None
    # Only the standard parser tells the line.
    try:
        json.loads(text)
    except (ValueError, RecursionError) as fault:
        cause, line = getattr(fault, "msg", cause), getattr(fault, "lineno", None)
    raise FileError(path, f"invalid JSON: {cause}", "Export the annotations again.", line=line)


def _annotation(path: Path, where: str, raw: msgspec.Raw) -> _Annotation:
    try:
        return msgspec.json.decode(raw, type=_Annotation, strict=False)
    except msgspec.ValidationError as fault:
        raise FileError(path, f"{where} is wrong: {fault}", "Export the annotations again.") from None


def _key(identifier: Id) -> str:
    """Tools write one id as 7, 7.0 and "7"."""
    return str(identifier).strip().removesuffix(".0")


def _unique(path: Path, name: str, keys: list[str]) -> dict[str, int]:
    positions: dict[str, int] = {}
    for position, key in enumerate(keys):
        if positions.setdefault(key, position) != position:
            raise FileError(path, f"two of its {name} have the id {key}", "Give each an id of its own.")
    if not positions:
        raise FileError(path, f"lists no {name}", _FORM)
    return positions


def _truth(path: Path, where: str, annotation: _Annotation, class_index: int) -> Truth:
    try:
        outline, extent = _outline(annotation.segmentation)
    except (msgspec.ValidationError, ValueError) as fault:
        cause = f"the segmentation of {where} is neither polygons nor RLE: {fault}"
        raise FileError(path, cause, "Export the annotations again.") from None
    box, keypoints = annotation.bbox or extent, annotation.keypoints or ()
    if len(box) != 4 or min(box[2:]) < 0 or not all(map(math.isfinite, box)):
        raise FileError(path, f"{where} has the bbox {box}", "A bbox is x, y, width and height, in pixels.")
    if len(keypoints) % 3 or not all(map(math.isfinite, keypoints)):
        raise FileError(path, f"{where} has {len(keypoints)} keypoint values", "Each is x, y and visibility.")
    x, y, width, height = box
    return Truth(
        class_index, (x, y, width, height), annotation.area, bool(annotation.iscrowd), outline, keypoints
    )


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: str | list[int]


def _outline(raw: msgspec.Raw) -> tuple[list[list[float]] | dict[str, Any] | None, list[float]]:
    """The segmentation, if it encloses anything, and the box around its polygons."""
    if not raw:
        return None, []
    shape = msgspec.json.decode(raw, type=list[list[float] | float] | _Runs | None, strict=False)
    if isinstance(shape, _Runs):
        runs = _unpacked(shape.counts) if isinstance(shape.counts, str) else shape.counts
        # pycocotools never returns from runs that do not fill the photo.
        if sum(runs) != math.prod(shape.size) or min(runs, default=0) < 0:
            raise ValueError("its runs do not add up to its size")
        return msgspec.structs.asdict(shape), []
    bare = [value for value in shape or () if not isinstance(value, list)]
    polygons = [points for points in (*(shape or ()), bare) if isinstance(points, list) and len(points) >= 6]
    if not polygons:
        return None, []
    if not all(math.isfinite(value) for polygon in polygons for value in polygon):
        raise ValueError("a corner is not a number")
    xs, ys = ([value for polygon in polygons for value in polygon[axis::2]] for axis in (0, 1))
    return polygons, [min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)]


def _unpacked(text: str) -> list[int]:
    """COCO's text form: each run less the one two before it, as signed groups of 5 bits."""
    runs: list[int] = []
    value = shift = 0
    for code in (ord(letter) - 48 for letter in text):
        value, shift = value | (code & 0x1F) << shift, shift + 5
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _locate(path: Path, images: Path | None, names: list[str]) -> list[str | None]:
    """Each photo's path in the one usual place that holds most of them."""
    split = re.sub(r"^(instances|person_keypoints)_", "", path.stem)
    tops = (path.parent, Path(os.path.normpath(path.parent / "..")))
    subfolders = (f"images/{split}", split, "images", "data", "")
    folders = [images] if images else [top / sub for top in tops for sub in subfolders]
    best: list[str | None] = []
    for folder in filter(os.path.isdir, dict.fromkeys(folders)):
        places = [_place(folder, name) for name in names]
        if not best or places.count(None) < best.count(None):
            best = places
        if all(best):
            break
    if not any(best):
        where = f"in {images}" if images else "near it"
        raise FileError(
            path, f"none of its photos is {where}, as {names[0]}", "Name their folder with --images."
        )
    return best


def _place(folder: Path, name: str) -> str | None:
    """Labelling tools often keep the paths of the machine that they ran on, so shorter tails are tried."""
    parts = PurePosixPath(name).parts
    tails = (os.path.join(folder, *parts[start:]) for start in range(len(parts)))
    return next(filter(os.path.isfile, tails), None)
