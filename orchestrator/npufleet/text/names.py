"""The names of files and tensors in the forms that people read and paste. Documents keep the whole ones."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import PureWindowsPath


def file_name(path: str) -> str:
    """Give the last part of a path, which any system may have written."""
    return PureWindowsPath(path).name or path


def file_names(paths: Iterable[str]) -> dict[str, str]:
    """Name each file without its folder, unless another has the same name."""
    names = {path: file_name(path) for path in paths}
    uses = Counter(names.values())
    return {path: name if uses[name] == 1 else path for path, name in names.items()}


def as_argument(path: str | os.PathLike[str]) -> str:
    """Write a path for a command line, where one that starts with a dash would be read as an option."""
    name = os.fspath(path)
    return os.path.join(os.curdir, name) if name.startswith("-") else name


def short_path(path: str, width: int) -> str:
    """Leave out the first folders of a path that is longer than `width`. Its last part stays whole."""
    parts = path.split("/")
    forms = [path, *("/".join(["...", *parts[start:]]) for start in range(1, len(parts)))]
    return next((form for form in forms if len(form) <= width), min(forms, key=len))


def short_tensor(name: str, width: int = 60) -> str:
    """TensorFlow names a fused op's output after all its parts, with semicolons. The first one is enough."""
    return short_path(name.split(";")[0], width)
