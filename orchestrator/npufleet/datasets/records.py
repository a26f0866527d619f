"""Photos with their ground truth, whatever form they were saved in."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from npufleet.errors import FileError
from npufleet.results.findings import Finding
from npufleet_agent import suffixes

PHOTO_SUFFIXES = tuple(sorted(suffixes.PHOTOS))
# The parts of a dataset that measure a model, best first.
SPLITS = ("val", "valid", "validation", "test")


class Truth(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    """One object. `box` is x, y, width, height; `keypoints` runs x, y, visibility.

    `outline` is COCO's `segmentation`: polygons, or runs.
    """

    class_index: int
    box: tuple[float, float, float, float]
    area: float | None = None
    crowd: bool = False
    outline: list[list[float]] | dict[str, Any] | None = None
    keypoints: Sequence[float] = ()

    def packed(self) -> bytes:
        return msgspec.json.encode(self) + b"\n"


@dataclass(frozen=True, slots=True)
class Photo:
    """`frame` is the width and height in which its objects were measured; None means the photo's own.

    The objects stay packed until they are needed, since Python's numbers take several times the room.
    """

    path: str
    packed: bytes = b""
    frame: tuple[float, float] | None = None
    class_index: int | None = None

    @property
    def objects(self) -> list[Truth]:
        return [msgspec.json.decode(line, type=Truth) for line in self.packed.splitlines()]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """`classes` is None where the dataset gives bare ids. With `by_folder`, each photo has one class."""

    path: str
    classes: tuple[str, ...] | None
    photos: tuple[Photo, ...]
    by_folder: bool = False
    findings: tuple[Finding, ...] = ()


def visible(folder: Path) -> list[Path]:
    """A folder's entries, without those that systems and archivers add."""
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if _is_visible(name)]
    except OSError as fault:
        raise FileError(folder, f"cannot be read: {fault.strerror}", "Check its path and rights.") from None


def photos_under(top: Path) -> Iterator[str]:
    """Links to folders are followed, as datasets are often put together with them."""
    seen = set()
    for folder, folders, files in os.walk(top, followlinks=True):
        real = os.path.realpath(folder)
        folders[:] = [] if real in seen else sorted(filter(_is_visible, folders))
        if real not in seen:
            names = (name for name in sorted(files) if name.lower().endswith(PHOTO_SUFFIXES))
            yield from (os.path.join(folder, name) for name in names if _is_visible(name))
        seen.add(real)


def photos_missing(missing: Sequence[str], total: int) -> tuple[Finding, ...]:
    if not missing:
        return ()
    message = (
        f"{len(missing)} of the dataset's {total} photos were not found and are left out, as {missing[0]}"
    )
    return (Finding("photos-missing", "warning", message, "The scores are those of the other photos."),)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))
