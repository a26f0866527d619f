"""An H.264 video in an MP4 file, which browsers play."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from PIL import Image

from npufleet.errors import DeployError

_TICK_S = Fraction(1, 90_000)
# For frames with no time of their own, or one that does not advance.
_USUAL_TICKS = 3600
# FFmpeg's number for the matrix by which it converts RGB. Without it, players guess by the frame's size.
_BT601 = 6


class VideoWriter:
    """Makes its file at the first frame, whose size the video takes. `close` leaves it playable."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: tuple[OutputContainer, av.VideoStream] | None = None
        self._ticks = -_USUAL_TICKS

    def add(self, image: Image.Image, time_s: float | None) -> None:
        with self._writing():
            container, stream = self._open = self._open or self._begin(image)
            frame = av.VideoFrame.from_ndarray(np.asarray(image), format="rgb24")
            ticks = self._ticks if time_s is None else round(time_s / _TICK_S)
            self._ticks = ticks if ticks > self._ticks else self._ticks + _USUAL_TICKS
            frame.pts, frame.time_base = self._ticks, _TICK_S
            container.mux(stream.encode(frame))

    def close(self) -> None:
        if self._open:
            (container, stream), self._open = self._open, None
            with self._writing(), container:
                container.mux(stream.encode(None))

    def _begin(self, image: Image.Image) -> tuple[OutputContainer, av.VideoStream]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        container = av.open(os.path.abspath(self._path), "w", "mp4", options={"movflags": "+faststart"})
        stream = container.add_stream("libx264", options={"preset": "superfast", "crf": "23", "bf": "0"})
        # Colour is kept at half the size, so both sides must be even.
        stream.width, stream.height = (side + side % 2 for side in image.size)
        # So that frames are encoded in the background, while the next ones are fed to the board.
        stream.codec_context.thread_type = "FRAME"
        stream.pix_fmt = "yuv420p"
        stream.time_base = stream.codec_context.time_base = _TICK_S
        stream.codec_context.colorspace = _BT601
        return container, stream

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as fault:
            raise DeployError(
                f"{self._path} could not be written on this computer: {fault.strerror or fault}",
                "Free some space, or choose a folder that you can write.",
            ) from fault
