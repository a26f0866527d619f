"""Reads a YOLO dataset: photos, each with a text file that has a line for each object."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from npufleet.datasets.records import SPLITS, Dataset, Photo, Truth, photos_missing, photos_under
from npufleet.errors import FileError
from npufleet.models import read_labels
from npufleet.results.findings import Finding
from npufleet.text.textfile import read_text
from npufleet.text.yamlfile import line_of, read_yaml

_NAME_FILES = ("classes.txt", "obj.names", "classes.names", "labels.txt", "_darknet.labels")
_LINE = "A line is a class id, then centre x, centre y, width and height, as fractions of the photo."
# Objects may reach a little past the photo's edge.
_MARGIN = 0.5
_MAX_CLASS_ID = 100_000


def read_yolo_yaml(path: Path, images: Path | None) -> Dataset:
    document = read_yaml(path)
    if not isinstance(document, Mapping):
        raise FileError(path, "is not a YOLO dataset's file", "It has the keys `val` and `names`.")
    classes = _classes(path, document)
    split = next((key for key in (*SPLITS, "train") if document.get(key)), None)
    findings: tuple[Finding, ...] = ()
    if images:
        photos = list(photos_under(images))
    elif split is None:
        raise FileError(
            path, "has no `val`", "Give the folder of its photos under that key, or with --images."
        )
    else:
        entries = document[split] if isinstance(document[split], list) else [document[split]]
        listed = [photo for entry in entries for photo in _photos_of(_resolve(path, document, split, entry))]
        photos = list(filter(os.path.isfile, dict.fromkeys(listed)))
        findings = photos_missing(sorted(set(listed) - set(photos)), len(listed))
        if split == "train":
            message = "the dataset has no `val` part, so its training photos are scored"
            findings += (Finding("training-photos", "warning", message, "Expect less on new photos."),)
    return _dataset(path, photos, classes, _keypoint_shape(path, document), findings)


def read_yolo_folder(folder: Path, images: Path | None) -> Dataset:
    places = [folder / part for split in SPLITS for part in (f"images/{split}", f"{split}/images", split)]
    top = images or next(filter(os.path.isdir, (*places, folder / "images")), folder)
    name_files = (place / name for place in (folder, folder / "labels", top) for name in _NAME_FILES)
    names = next(filter(os.path.isfile, name_files), None)
    return _dataset(folder, list(photos_under(top)), read_labels(names) if names else None, None, ())


def label_file(photo: str) -> str | None:
    """Under `labels` in the place of the last `images`, else beside the photo."""
    parts = list(Path(os.path.abspath(photo)).with_suffix(".txt").parts)
    beside = os.path.splitext(photo)[0] + ".txt"
    if "images" not in parts:
        return beside if os.path.isfile(beside) else None
    parts[len(parts) - 1 - parts[::-1].index("images")] = "labels"
    return next(filter(os.path.isfile, (os.path.join(*parts), beside)), None)


def _classes(path: Path, document: Mapping[str, Any]) -> tuple[str, ...] | None:
    names = document.get("names")
    if isinstance(names, str):
        return read_labels(path.parent / names)
    if names is None and "nc" not in document:
        raise FileError(
            path, "has no `names`", "List the class names under that key, in the order of their ids."
        )
    return None if names is None else read_labels(path)


def _keypoint_shape(path: Path, document: Mapping[str, Any]) -> tuple[int, int] | None:
    try:
        shape = msgspec.convert(document.get("kpt_shape"), tuple[int, int] | None, strict=False)
        if shape is None or (shape[0] > 0 and shape[1] in (2, 3)):
            return shape
    except msgspec.ValidationError:
        pass
    hint = "Give the count of keypoints and of values in each, as [17, 3]."
    raise FileError(path, "kpt_shape is wrong", hint, line=line_of(document, "kpt_shape"))


def _resolve(path: Path, document: Mapping[str, Any], split: str, entry: object) -> Path:
    """`path` often names a folder on the trainer's machine, and Roboflow writes `../` before every split."""
    name, root = (
        os.path.expanduser(str(part).strip().replace("\\", "/"))
        for part in (entry, document.get("path") or "")
    )
    here = path.parent
    roots = [
        here / root,
        *([Path(root), here / "datasets" / root, Path("datasets", root)] if root else ()),
        here,
    ]
    parts = Path(name).parts
    tails = [here.joinpath(*parts[start:]) for start in range(1, len(parts) - 1)]
    found = next(filter(os.path.exists, (*(top / name for top in roots), *tails)), None)
    if found is None:
        hint = "Correct `path` or this line, or name the photos' folder with --images."
        raise FileError(
            path, f"`{split}` names {name}, which is not found", hint, line=line_of(document, split)
        )
    return found


def _photos_of(place: Path) -> Iterable[str]:
    """A folder of photos, or a text file that lists them."""
    if place.is_dir():
        return photos_under(place)
    lines = filter(None, (line.strip().replace("\\", "/") for line in read_text(place).splitlines()))
    return [line if os.path.isfile(line) else os.path.normpath(place.parent / line) for line in lines]


def _dataset(
    path: Path,
    photos: Sequence[str],
    classes: tuple[str, ...] | None,
    keypoints: tuple[int, int] | None,
    findings: tuple[Finding, ...],
) -> Dataset:
    """A photo with no label file shows no object, as in training."""
    if not photos:
        raise FileError(path, "the dataset has no photos", "Name their folder with --images.")
    found = []
    for photo in photos:
        file = label_file(photo)
        found.append(Photo(photo, _objects(file, classes, keypoints) if file else b"", (1.0, 1.0)))
    if not any(photo.packed for photo in found):
        hint = "The labels of images/NAME.jpg belong in labels/NAME.txt."
        raise FileError(path, f"none of its photos has labels, as {photos[0]}", hint)
    return Dataset(path=str(path), classes=classes, photos=tuple(found), findings=findings)


def _objects(file: str, classes: Sequence[str] | None, keypoints: tuple[int, int] | None) -> bytes:
    objects = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if words := _words(line):
            try:
                objects.append(_truth(_class_index(words[0], classes), _numbers(words[1:]), keypoints))
            except ValueError as fault:
                raise FileError(file, str(fault), _LINE, line=number) from None
    return b"".join(truth.packed() for truth in objects)


def _words(line: str) -> list[str]:
    """Between words that spaces or semicolons part, a comma is a decimal mark; else it parts them."""
    line = line.partition("#")[0].strip("\x1a \t")
    words = [word.strip(",") for word in re.split(r"[\s;]+", line) if word.strip(",")]
    if len(words) < 5:
        return line.replace(",", " ").split()
    return [word.replace(",", ".") for word in words]


def _numbers(words: Sequence[str]) -> list[float]:
    try:
        values = [float(word) for word in words]
    except ValueError:
        values = [math.nan]
    if not all(map(math.isfinite, values)):
        raise ValueError(f"{' '.join(words)[:60]!r} is not a list of numbers")
    return values


def _class_index(word: str, classes: Sequence[str] | None) -> int:
    if not re.fullmatch(r"\d{1,9}(\.0*)?|\d\.\d+e\+0\d", word):
        if classes and word in classes:
            return classes.index(word)
        raise ValueError(f"{word[:60]!r} is not a class id")
    index = int(float(word))
    if index >= (len(classes) if classes else _MAX_CLASS_ID):
        count = f"the dataset names {len(classes)} classes, from 0" if classes else "that is too high"
        raise ValueError(f"the class id is {index}, but {count}")
    return index


def _truth(class_index: int, values: list[float], shape: tuple[int, int] | None) -> Truth:
    """After the class id comes a box, a box and keypoints, or a polygon."""
    extra, marks = values[4:], set(values[6::3])
    # A polygon has an even count of values, and none of them is 2.
    if shape is None and extra and len(extra) % 3 == 0 and (len(values) % 2 or 2 in marks):
        shape = (len(extra) // 3, 3) if marks <= {0, 1, 2} else None
    if len(values) == 4 or (shape and len(extra) == math.prod(shape)):
        x, y, width, height = _fractions(values[:4])
        if min(width, height) < 0:
            raise ValueError("a width or height is negative")
        box = (x - width / 2, y - height / 2, width, height)
        return Truth(class_index, box, keypoints=_keypoints(extra, shape[1]) if shape and extra else ())
    if shape or len(values) < 6 or len(values) % 2:
        expected = f"{4 + math.prod(shape)}, as kpt_shape says" if shape else "4, or a polygon's pairs"
        raise ValueError(f"the class id is followed by {len(values)} numbers; expected {expected}")
    xs, ys = _fractions(values[::2]), _fractions(values[1::2])
    box = (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))
    return Truth(class_index, box, outline=[values])


def _fractions(values: list[float]) -> list[float]:
    if wrong := [value for value in values if not -_MARGIN <= value <= 1 + _MARGIN]:
        raise ValueError(f"{wrong[0]:g} is not a fraction of the photo's size")
    return values


def _keypoints(values: list[float], width: int) -> Sequence[float]:
    """Without a visibility, a keypoint that was not marked lies at 0, 0 or below."""
    if width == 3:
        return values
    pairs = zip(values[::2], values[1::2], strict=True)
    return [value for x, y in pairs for value in (x, y, 2 * (min(x, y) >= 0 and max(x, y) > 0))]
