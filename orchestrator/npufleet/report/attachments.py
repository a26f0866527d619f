"""The pictures and logs that a page embeds. Only files inside the run's folder are read."""

from __future__ import annotations

import base64
import io
import os
import warnings

from npufleet.results.stored import StoredResult, StoredRun

_LOG_BYTES = 3000
_NEAR_ENOUGH = 1.25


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


def thumbnail(stored: StoredRun, relative: str | None, side: int) -> str | None:
    """Return a small copy as a data URI. It is encoded anew, so that only pixels reach the page."""
    from PIL import Image

    path = stored.file(relative)
    if path is None:
        return None
    data = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(path, formats=("JPEG", "PNG")) as image:
                # Every run pays for this, and scaling costs more than all the rest.
                if max(image.size) > side * _NEAR_ENOUGH:
                    image.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=1)
                image.convert("RGB").save(data, "JPEG", quality=80)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return None
    return "data:image/jpeg;base64," + base64.b64encode(data.getvalue()).decode()
