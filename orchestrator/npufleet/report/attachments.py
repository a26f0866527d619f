"""The pictures and logs that a page embeds. Only files inside the run's folder are read."""

from __future__ import annotations

import base64
import io
import os
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from npufleet.report.tables import cell_label, cell_of
from npufleet.results.encoding import from_data
from npufleet.results.records import InputResult
from npufleet.results.stored import StoredResult, StoredRun
from npufleet.results.verification import Agreement

# These keep the page at a size that can be mailed.
_MOST_PICTURES = 240
_MOST_GALLERIES = 24
_LOG_BYTES = 3000


@dataclass(frozen=True)
class Picture:
    result: StoredResult
    uri: str | None
    caption: str


def galleries(stored: StoredRun) -> tuple[dict[tuple[str, str], list[Picture]], int]:
    """For each photo and cell, the pictures from all boards; and the count of pictures left out."""
    found: dict[tuple[str, str], list[tuple[StoredResult, InputResult]]] = {}
    for result in stored.run.results:
        cell = cell_of(result)
        label = cell_label(cell) if cell else ""
        for title, items in ((label, result.inputs), (f"{label}, the CPU's reference", _references(result))):
            for item in items:
                if item.picture:
                    found.setdefault((item.input, title), []).append((result, item))
    widest = max(map(len, found.values()), default=1)
    shown = list(found)[: max(1, min(_MOST_GALLERIES, _MOST_PICTURES // widest))]
    side = 800 if len(shown) * widest <= 24 else 400
    pictures = {
        key: [
            Picture(result, _thumbnail(stored.file(item.picture), side), _caption(item))
            for result, item in found[key]
        ]
        for key in shown
    }
    return pictures, sum(map(len, found.values())) - sum(map(len, pictures.values()))


def log_end(stored: StoredRun, result: StoredResult) -> str:
    """Return the last lines of a result's log, or "" if it cannot be read."""
    path = stored.file(result.log)
    if path is None:
        return ""
    try:
        with path.open("rb") as file:
            start = file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_BYTES))
            return ("..." if start else "") + file.read(_LOG_BYTES).decode(errors="replace").strip()
    except OSError:
        return ""


def _references(result: StoredResult) -> tuple[InputResult, ...]:
    try:
        return from_data(Agreement, result.rest.get("agreement")).inputs
    except ValueError:
        return ()


def _thumbnail(path: Path | None, side: int) -> str | None:
    """Return a small copy as a data URI. It is encoded anew, so that only pixels reach the page."""
    from PIL import Image

    if path is None:
        return None
    data = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=("JPEG", "PNG")) as image:
                image.thumbnail((side, side))
                image.convert("RGB").save(data, "JPEG", quality=80)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return None
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()


def _caption(item: InputResult) -> str:
    if item.tensors:
        return "the model's output"
    answers = item.detections or item.segments or (item.classes or ())[:1]
    counts = Counter(answer.label or f"class {answer.class_id}" for answer in answers)
    names = (f"{count} {name}" if item.detections else name for name, count in sorted(counts.items()))
    return ", ".join(names) or "nothing found"
