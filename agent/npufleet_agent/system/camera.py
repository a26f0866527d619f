"""A camera's frames, as JPEG, through the board's GStreamer."""

from __future__ import annotations

import contextlib
import os
import re
import select
import subprocess
import time

from npufleet_agent.calls import Failure, Reply, call
from npufleet_agent.processes import Log
from npufleet_agent.protocol import CHUNK_BYTES, Message
from npufleet_agent.session import Session
from npufleet_agent.worker import child

# multipartmux puts this before each frame.
_HEADER = re.compile(rb"Content-Length: (\d+)\r\n\r\n")
_HINT = "`v4l2-ctl --list-devices` on the board lists its cameras. Check that no other program uses this one."


class Camera:
    def __init__(self, pipeline: list[str]) -> None:
        # Vendors' plug-ins print on stdout, so the frames get a pipe of their own.
        self._frames, their_frames = os.pipe()
        self._printed, their_log = os.pipe()
        sink = ["!", "multipartmux", "!", "fdsink", f"fd={their_frames}", "sync=false"]
        try:
            self._process = subprocess.Popen(
                ["gst-launch-1.0", "-q", *pipeline, *sink],
                stdin=subprocess.DEVNULL,
                stdout=their_log,
                stderr=their_log,
                pass_fds=(their_frames,),
                start_new_session=True,
            )
        except OSError as fault:
            self._close_pipes()
            hint = "A camera needs GStreamer's tools, and its base and good plug-ins, on the board."
            raise Failure(f"gst-launch-1.0: {fault.strerror}", hint) from None
        finally:
            os.close(their_frames)
            os.close(their_log)
        self._log, self._buffer = Log(4096), bytearray()
        self._open = [self._frames, self._printed]
        self._first_at: float | None = None

    def take(self, every: int, wait_s: float) -> tuple[float, bytes]:
        """Give the first frame, or later the one `every` frames on, and its seconds since the first."""
        for _ in range(1 if self._first_at is None else every):
            frame = self._next(wait_s)
        now = time.monotonic()
        self._first_at = now if self._first_at is None else self._first_at
        return round(now - self._first_at, 6), frame

    def close(self) -> None:
        self._process.kill()
        # A process that is stuck inside a driver cannot be reaped.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._close_pipes()

    def _close_pipes(self) -> None:
        os.close(self._frames)
        os.close(self._printed)

    def _next(self, wait_s: float) -> bytes:
        deadline = time.monotonic() + wait_s
        while True:
            header = _HEADER.search(self._buffer)
            end = header.end() + int(header[1]) if header else 0
            if header and len(self._buffer) >= end:
                frame = bytes(self._buffer[header.end() : end])
                del self._buffer[:end]
                return frame
            if not self._open:
                raise Failure(f"the camera gives no more frames: {self._last_words()}", _HINT)
            if time.monotonic() > deadline:
                self._open = []
                raise Failure(f"the camera gave no frame in {wait_s:g} s", _HINT)
            self._read()

    def _read(self) -> None:
        for descriptor in select.select(self._open, [], [], 0.5)[0]:
            data = os.read(descriptor, CHUNK_BYTES)
            if not data:
                self._open.remove(descriptor)
            elif descriptor == self._frames:
                self._buffer += data
            else:
                self._log.add(data)

    def _last_words(self) -> str:
        lines = self._log.take().strip().splitlines()
        errors = [line for line in lines if line.startswith(("ERROR", "WARNING"))]
        causes = [line for line in errors if "from element" in line] or errors or lines
        return causes[0] if causes else "its pipeline ended"


@call
def start(session: Session, pipeline: list[str]) -> None:
    """Start a pipeline that ends in JPEG frames, in place of any earlier one."""
    stop(session)
    camera = Camera(pipeline)
    session.hold(camera)
    session.defer("camera", camera.close)


@call
def take(session: Session, every: int, wait_s: float) -> Reply:
    camera = session.held(Camera)
    if camera is None:
        raise Failure("no camera is open")
    return Reply(*camera.take(every, wait_s))


@call
def infer(session: Session, every: int, wait_s: float, args: Message, timeout_s: float) -> Reply:
    """Run the next frame as `runner.infer` does. Where that draws no picture, the frame takes its place."""
    time_s, frame = take(session, every, wait_s)
    value, blob = child.ask(session, "runner.infer", args, timeout_s, frame)
    if value["picture_size"]:
        return Reply({**value, "time_s": time_s}, blob)
    return Reply({**value, "time_s": time_s, "picture_size": len(frame)}, frame + blob)


@call
def stop(session: Session) -> None:
    session.settle("camera")
    session.drop(Camera)
