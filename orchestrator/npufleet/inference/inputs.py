"""The inputs of a run, from files, folders and globs."""

from __future__ import annotations

import glob
import os
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import FileError, suggestion
from npufleet.results.findings import Finding
from npufleet.results.folder import DOCUMENT, Names
from npufleet.results.records import Problem
from npufleet.text.words import plural
from npufleet_agent import suffixes
from npufleet_agent.protocol import MAX_BLOB_BYTES


@dataclass(frozen=True, slots=True)
class Input:
    """`path` is as the user gave it. `stem` names its files in a board's folder, and is unique."""

    path: str
    stem: str
    # An encoded photo that lies in memory. `path` is then only its name.
    data: bytes | None = None

    @property
    def is_video(self) -> bool:
        return Path(self.path).suffix.lower() in suffixes.VIDEOS

    @property
    def is_array(self) -> bool:
        return Path(self.path).suffix.lower() in suffixes.ARRAYS | suffixes.RAW


def find_inputs(
    arguments: Iterable[str | os.PathLike[str]], repeats: bool = False, videos: bool = False
) -> tuple[list[Input], list[Finding]]:
    """List the inputs. A file that is named is always taken; folders and globs give photos and tensors.

    A path that comes again is dropped, unless `repeats` are wanted. With `videos`, a folder or glob that
    has nothing else gives those.
    """
    paths: list[str] = []
    strays: list[str] = []
    for argument in [os.fspath(given) for given in arguments]:
        if os.path.isfile(argument):
            paths.append(argument)
            continue
        found = list(_expand(argument))
        # Beside photos, a .bin file is seldom a tensor.
        usable = _with_suffix(found, suffixes.PHOTOS | suffixes.ARRAYS) or _with_suffix(found, suffixes.RAW)
        if videos and not usable:
            usable = _with_suffix(found, suffixes.VIDEOS)
        if not usable:
            raise FileError(
                argument,
                "holds no photos or tensors",
                "deploy reads JPEG, PNG, BMP, WebP, .npy, .npz and .bin.",
            )
        paths += usable
        strays += sorted(set(found) - set(usable))
    names = Names()
    inputs = [
        Input(path, names.claim(Path(path).stem)) for path in (paths if repeats else dict.fromkeys(paths))
    ]
    message = (
        f"passed over {plural(len(strays), 'file')} other than photos and tensors, such as {strays[0]}"
        if strays
        else None
    )
    return inputs, [Finding("inputs-skipped", "info", message)] if message else []


def read_input(item: Input) -> bytes | Problem:
    if item.data is not None:
        return item.data
    try:
        status = os.stat(item.path)
        # Opening a pipe would wait for ever, and each board reads the input anew.
        if not stat.S_ISREG(status.st_mode):
            return Problem("is not a regular file", "Save the photo to a file first.")
        if status.st_size > MAX_BLOB_BYTES:
            return Problem(f"is larger than {MAX_BLOB_BYTES >> 20} MB", "Save it as JPEG, or scale it down.")
        return Path(item.path).read_bytes()
    except OSError as fault:
        return Problem(f"cannot be read: {fault.strerror}", "Check the file's permissions.")


def _with_suffix(paths: Iterable[str], known: frozenset[str]) -> list[str]:
    return [path for path in paths if Path(path).suffix.lower() in known]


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
