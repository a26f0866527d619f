"""The frames of a video file, upright, one at a time."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import av
from av.container import InputContainer
from PIL import Image

from npufleet.errors import FileError

_REMAKE = "Copy it again. A recording that was cut off may be mended by `ffmpeg -i IN -c copy OUT`."
# A Matroska file's stated length may pass its last packet by about a frame.
_SLACK_S = 0.5
_SAME_TIME_S = 0.001


class DamagedVideoError(Exception):
    """The video cannot be read from the frame `number` on."""

    hint = _REMAKE

    def __init__(self, number: int, cause: str) -> None:
        super().__init__(f"is damaged or cut short at frame {number}: {cause}")
        self.number = number


@dataclass(frozen=True)
class VideoFrame:
    number: int
    # From the first frame. None where the file gives neither times nor a rate.
    time_s: float | None
    image: Image.Image


def count_frames(path: str) -> int | None:
    """Give the number of frames that the file states. Raises FileError unless its first can be read."""
    try:
        with _open(path) as container:
            stream = _stream(container)
            if stream and next(_decoded(container, stream), None):
                return stream.frames or None
            cause = "it holds no frames"
    except (av.FFmpegError, OSError) as fault:
        cause = str(fault.strerror) if os.path.getsize(path) else "the file is empty"
    except EOFError as fault:
        cause = str(fault)
    raise FileError(
        path, f"is not a video that can be read: {cause}", "Check that it plays, or copy it again."
    )


def frame_at(path: os.PathLike[str], time_s: float) -> Image.Image:
    """Give a frame of an annotated video. Raises ValueError if the file is none, or ends before that time."""
    try:
        with av.open(os.path.abspath(path), format="mp4") as container:
            container.seek(round(time_s * av.time_base))
            for frame in container.decode(video=0):
                if frame.time >= time_s - _SAME_TIME_S:
                    return Image.fromarray(frame.to_ndarray(format="rgb24"))
    except (av.FFmpegError, IndexError, OverflowError) as fault:
        raise ValueError(str(fault)) from fault
    raise ValueError("the video ends earlier")


def read_frames(path: str, every: int = 1) -> Generator[VideoFrame, None, None]:
    """Yield the first frame, and then one in `every`. Raises DamagedVideoError where they break off."""
    number = 0
    try:
        with _open(path) as container:
            stream = _stream(container)
            if stream is None:
                raise EOFError("it holds no frames")
            first_s, rate = None, stream.guessed_rate
            for frame in _decoded(container, stream):
                if frame.pts is None:
                    time_s = round(float(number / rate), 6) if rate else None
                else:
                    first_s = frame.time if first_s is None else first_s
                    time_s = round(frame.time - first_s, 6)
                if number % every == 0:
                    yield VideoFrame(number, time_s, _upright(frame, stream))
                number += 1
    except (av.FFmpegError, OSError, EOFError) as fault:
        raise DamagedVideoError(number, getattr(fault, "strerror", None) or str(fault)) from None


def _open(path: str) -> InputContainer:
    # FFmpeg would take a name with a colon for an address, and follow a playlist onto the network.
    return av.open(os.path.abspath(path), options={"protocol_whitelist": "file"}, metadata_errors="replace")


def _stream(container: InputContainer) -> av.VideoStream | None:
    """A cover picture is a video stream too."""
    cover = av.stream.Disposition.attached_pic
    return next((stream for stream in container.streams.video if not stream.disposition & cover), None)


def _decoded(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    """Raises EOFError at damage that FFmpeg would pass over."""
    packets, end_s, started = 0, 0.0, False
    for packet in container.demux():
        if packet.pts is not None and packet.time_base:
            end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        packets += bool(packet.size)
        if packet.is_corrupt and started:
            raise EOFError("a frame's data is incomplete")
        # A recording of a stream may begin between two key frames.
        with contextlib.suppress(*(() if started else (av.InvalidDataError,))):
            for frame in stream.decode(packet):
                if frame.is_corrupt:
                    raise EOFError("a frame cannot be decoded whole")
                started = True
                yield frame
    kinds, length_s = container.format.name.split(","), (container.duration or 0) / av.time_base
    if "mp4" in kinds and packets < len(stream.index_entries):
        raise EOFError(f"the file should hold {stream.frames} frames")
    if "matroska" in kinds and end_s < length_s - _SLACK_S:
        raise EOFError(f"the file should last {length_s:.1f} s")


def _upright(frame: av.VideoFrame, stream: av.VideoStream) -> Image.Image:
    """As a player shows it: with square pixels, and turned as the camera was held."""
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    image = Image.fromarray(frame.to_ndarray(width=width, height=frame.height, format="rgb24"))
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image
