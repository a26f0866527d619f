"""The inputs of a run, from files, folders and globs."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import FileError, UsageError, suggestion
from npufleet.inference.request import PathLike
from npufleet.results.findings import Finding
from npufleet.results.folder import DOCUMENT, Names

_SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".ppm",
    ".pgm",
    ".npy",
    ".npz",
}


@dataclass(frozen=True, slots=True)
class Input:
    """`path` is as the user gave it. `stem` names its files in a board's folder, and is unique."""

    path: str
    stem: str


def as_paths(given: PathLike | Iterable[PathLike]) -> list[str]:
    """One path, or several."""
    return [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def find_inputs(arguments: PathLike | Iterable[PathLike]) -> tuple[list[Input], list[Finding]]:
    """A file that is named is always taken; folders and globs give only photos and tensors."""
    paths: list[str] = []
    strays: list[str] = []
    for argument in as_paths(arguments):
        if os.path.isfile(argument):
            paths.append(argument)
            continue
        found = list(_expand(argument))
        usable = [path for path in found if Path(path).suffix.lower() in _SUFFIXES]
        if not usable:
            raise FileError(argument, "holds no photos", "deploy reads JPEG, PNG, BMP, WebP, .npy and .npz.")
        paths += usable
        strays += sorted(set(found) - set(usable))
    if not paths:
        raise UsageError("no input was given", "Name a photo, a folder of photos or a .npy file.")
    names = Names()
    inputs = [Input(path, names.claim(Path(path).stem)) for path in dict.fromkeys(paths)]
    message = (
        f"passed over {len(strays)} file(s) that are not photos, such as {strays[0]}" if strays else None
    )
    return inputs, [Finding("inputs-skipped", "info", message)] if message else []


def _expand(argument: str) -> Iterator[str]:
    matches = [argument] if os.path.isdir(argument) else sorted(glob.glob(argument, recursive=True))
    if not matches:
        folder, name = os.path.split(argument)
        near = suggestion(name, os.listdir(folder or ".")) if os.path.isdir(folder or ".") else None
        raise FileError(argument, "no such file", near or "Check the path.")
    for match in matches:
        yield from _walk(match) if os.path.isdir(match) else [match]


def _walk(top: str) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        # An earlier run's pictures are not inputs.
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and not os.path.exists(os.path.join(folder, name, DOCUMENT))
        )
        yield from (os.path.join(folder, name) for name in sorted(files) if name[0] != ".")
