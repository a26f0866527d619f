"""A file of anchors: a NumPy array, or text with a row of numbers on each line."""

from __future__ import annotations

import math
import re
from pathlib import Path

from npufleet.errors import ModelError
from npufleet.text.textfile import read_text

_HINT = "Give a .npy file, or text with numbers that spaces or commas divide."


def read_anchors(path: Path) -> list[list[float]]:
    """The file's rows. Raises ModelError."""
    rows = _array_rows(path) if path.suffix.lower() == ".npy" else _text_rows(path)
    if not rows or not all(math.isfinite(number) for row in rows for number in row):
        raise ModelError(path, "holds no anchors, or one that is not a finite number", _HINT)
    return rows


def _array_rows(path: Path) -> list[list[float]]:
    import numpy as np

    try:
        array = np.load(path, allow_pickle=False)
        rows: list[list[float]] = np.atleast_2d(array.squeeze()).astype(float).tolist()
    except OSError as fault:
        raise ModelError(path, f"cannot be read: {fault.strerror}", _HINT) from None
    except (ValueError, TypeError, EOFError, AttributeError):
        raise ModelError(path, "is not an array of numbers", _HINT) from None
    if array.squeeze().ndim > 2:
        raise ModelError(path, f"has the shape {list(array.shape)}", "Give a row for each anchor.")
    return rows


def _text_rows(path: Path) -> list[list[float]]:
    rows = []
    for number, line in enumerate(read_text(path, ModelError).splitlines(), 1):
        text = line.partition("#")[0]
        # Spreadsheets that divide by semicolons write a decimal comma.
        words = re.findall(r"[^\s,;\[\]\"]+", text.replace(",", ".") if ";" in text else text)
        try:
            rows.append([float(word) for word in words])
        except ValueError:
            raise ModelError(path, "holds text that is not a number", _HINT, line=number) from None
    return [row for row in rows if row]
