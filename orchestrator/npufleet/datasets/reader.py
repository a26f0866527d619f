"""Tells which form a dataset has, and reads it. All of it is checked before any board is touched."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from npufleet.datasets.coco import read_coco
from npufleet.datasets.records import SPLITS, Dataset, Photo, photos_under, visible
from npufleet.datasets.yolo import label_file, read_yolo_folder, read_yolo_yaml
from npufleet.errors import FileError, suggestion
from npufleet.results.folder import DOCUMENT

_FORMS = "Give a COCO JSON file, a YOLO dataset's folder or YAML file, or a folder with a folder per class."
_YAML = (".yaml", ".yml")


def read_dataset(
    path: str | os.PathLike[str],
    *,
    images: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    task: str | None = None,
) -> Dataset:
    """`limit` takes that many photos, evenly spread. `task` chooses among a folder's COCO files."""
    if images is not None and not os.path.isdir(images):
        raise FileError(images, "is not a folder", "--images names the folder that holds the photos.")
    dataset = _read(Path(path), Path(images) if images else None, task)
    count = len(dataset.photos)
    if limit is None or limit >= count:
        return dataset
    return replace(dataset, photos=tuple(dataset.photos[index * count // limit] for index in range(limit)))


def _read(path: Path, images: Path | None, task: str | None) -> Dataset:
    if not os.path.exists(path):
        near = suggestion(path.name, os.listdir(path.parent)) if os.path.isdir(path.parent) else None
        raise FileError(path, "no such file or folder", near or _FORMS)
    if path.is_dir():
        return _read_folder(path, images, task)
    if path.suffix.lower() == ".json":
        return read_coco(path, images)
    if path.suffix.lower() in _YAML:
        return read_yolo_yaml(path, images)
    raise FileError(path, "is not a dataset", "Unpack it first." if path.suffix == ".zip" else _FORMS)


def _read_folder(folder: Path, images: Path | None, task: str | None) -> Dataset:
    yamls = [
        entry
        for entry in visible(folder)
        if entry.suffix.lower() in _YAML and _mentions(entry, b"names", b"val")
    ]
    if yamls:
        return read_yolo_yaml(_one(folder, yamls, ("data.y", "dataset.y")), images)
    places = filter(os.path.isdir, (folder / name for name in ("", "annotations", *SPLITS)))
    jsons = [entry for place in places for entry in visible(place) if entry.suffix.lower() == ".json"]
    if jsons := [
        entry
        for entry in jsons
        if entry.name != DOCUMENT and _mentions(entry, b'"annotations"', b'"categories"')
    ]:
        kind = "keypoints" if task == "pose" else "instances"
        return read_coco(_one(folder, jsons, ("val", "test"), (kind,)), images)
    if images or any(map(label_file, photos_under(folder))):
        return read_yolo_folder(folder, images)
    return _read_classes(next(filter(os.path.isdir, (folder / split for split in SPLITS)), folder))


def _mentions(path: Path, *words: bytes) -> bool:
    """Reads in pieces, since a folder may also hold the annotations of a huge training set."""
    unseen, tail = set(words), b""
    try:
        with path.open("rb") as file:
            while unseen and (piece := file.read(1 << 20)):
                # Without its zeros, UTF-16 reads as ASCII.
                text = tail + piece.replace(b"\0", b"")
                unseen, tail = {word for word in unseen if word not in text}, text[-32:]
    except OSError:
        return False
    return not unseen


def _one(folder: Path, files: list[Path], *preferences: Sequence[str]) -> Path:
    for words in preferences:
        matches = (
            [entry for entry in files if word in str(entry.relative_to(folder)).lower()] for word in words
        )
        files = next(filter(None, matches), files)
    if len(files) > 1:
        names = ", ".join(str(entry.relative_to(folder)) for entry in files[:6])
        raise FileError(folder, f"holds several datasets: {names}", "Name the one to use.")
    return files[0]


def _read_classes(folder: Path) -> Dataset:
    by_class = {entry.name: list(photos_under(entry)) for entry in visible(folder) if entry.is_dir()}
    by_class = {name: photos for name, photos in by_class.items() if photos}
    if not set(by_class) - {"images", "train"}:
        held = "no ground truth for its photos" if any(photos_under(folder)) else "no photos"
        raise FileError(folder, f"holds {held}", _FORMS)
    photos = [
        Photo(path, class_index=index) for index, paths in enumerate(by_class.values()) for path in paths
    ]
    return Dataset(path=str(folder), classes=tuple(by_class), photos=tuple(photos), by_folder=True)
