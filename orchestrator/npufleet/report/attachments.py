"""The pictures, videos and logs that a page embeds. Only files inside the run's folder are read."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from npufleet.results.stored import StoredResult, StoredRun

if TYPE_CHECKING:
    from PIL import Image

_LOG_BYTES = 3000
_NEAR_ENOUGH = 1.25
# Of all of a run's videos together, so that the page can still be mailed.
_MOST_VIDEO_BYTES = 8_000_000


@dataclass(frozen=True)
class Video:
    """Either `uri` holds the whole file, or `absence` says why the page does not."""

    result: StoredResult
    path: str
    uri: str = ""
    absence: str = ""


def videos(stored: StoredRun) -> list[Video]:
    found, room = [], _MOST_VIDEO_BYTES
    for result in stored.run.results:
        for relative in result.videos or ():
            video = Video(result, relative, absence="It is missing from the run's folder, or cannot be read.")
            with contextlib.suppress(OSError):
                if (path := stored.file(relative)) and (size := path.stat().st_size) > room:
                    video = replace(video, absence=f"At {size / 1e6:.1f} MB, this page has no room for it.")
                elif path:
                    room -= size
                    video = Video(result, relative, _data_uri("video/mp4", path.read_bytes()))
            found.append(video)
    return found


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


def thumbnail(stored: StoredRun, relative: str | None, side: int, time_s: float | None = None) -> str | None:
    """Return a small copy as a data URI. It is encoded anew, so that only pixels reach the page.

    With `time_s`, the file is a video, and the picture is its frame at that time.
    """
    from PIL import Image

    path = stored.file(relative)
    if path is None:
        return None
    data = io.BytesIO()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with (
                Image.open(path, formats=("JPEG", "PNG")) if time_s is None else _frame(path, time_s) as image
            ):
                # Every run pays for this, and scaling costs more than all the rest.
                if max(image.size) > side * _NEAR_ENOUGH:
                    image.thumbnail((side, side), Image.Resampling.BILINEAR, reducing_gap=1)
                image.convert("RGB").save(data, "JPEG", quality=80)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return None
    return _data_uri("image/jpeg", data.getvalue())


def _frame(path: Path, time_s: float) -> Image.Image:
    from npufleet.inference.video.reading import frame_at

    return frame_at(path, time_s)


def _data_uri(kind: str, data: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(data).decode()}"
