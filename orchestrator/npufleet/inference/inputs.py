"""The inputs of a run, from files, folders and globs."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import FileError, suggestion
from npufleet.results.findings import Finding
from npufleet.results.folder import DOCUMENT, Names
from npufleet_agent import suffixes


@dataclass(frozen=True, slots=True)
class Input:
    """`path` is as the user gave it. `stem` names its files in a board's folder, and is unique."""

    path: str
    stem: str


def find_inputs(arguments: Iterable[str | os.PathLike[str]]) -> tuple[list[Input], list[Finding]]:
    """List the inputs. A file that is named is always taken; folders and globs give photos and tensors."""
    paths: list[str] = []
    strays: list[str] = []
    for argument in [os.fspath(given) for given in arguments]:
        if os.path.isfile(argument):
            paths.append(argument)
            continue
        found = list(_expand(argument))
        # Beside photos, a .bin file is seldom a tensor.
        usable = _with_suffix(found, suffixes.PHOTOS | suffixes.ARRAYS) or _with_suffix(found, suffixes.RAW)
        if not usable:
            raise FileError(
                argument, "holds no photos", "deploy reads JPEG, PNG, BMP, WebP, .npy, .npz and .bin."
            )
        paths += usable
        strays += sorted(set(found) - set(usable))
    names = Names()
    inputs = [Input(path, names.claim(Path(path).stem)) for path in dict.fromkeys(paths)]
    message = (
        f"passed over {len(strays)} file(s) that are not photos, such as {strays[0]}" if strays else None
    )
    return inputs, [Finding("inputs-skipped", "info", message)] if message else []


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
