"""Frames through a loaded model, several at a time, with their answers drawn into a video."""

from __future__ import annotations

import collections
import contextlib
import io
import itertools
import time
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace

from PIL import Image

from npufleet.board.agent import checked, sent_ahead
from npufleet.board.lanes import open_lanes
from npufleet.errors import BoardError
from npufleet.inference.feeding import WINDOW, Feeder, failed_input
from npufleet.inference.inputs import Input
from npufleet.inference.video.reading import DamagedVideoError, read_frames
from npufleet.inference.video.writing import VideoWriter
from npufleet.results.packed import PackedInput
from npufleet.results.records import InputResult, Problem, Timing
from npufleet_agent.calls import Reply
from npufleet_agent.layout import head_of
from npufleet_agent.vision.pictures import annotated
from npufleet_agent.vision.records import UprightPhoto

_JPEG_QUALITY = 92
# For the guess at how much will be sent, by which the link is widened.
_USUAL_FRAME_BYTES, _USUAL_FRAMES = 100_000, 1000
# A camera that gives no frame for so long has stopped.
_CAMERA_WAIT_S = 20.0


@dataclass(frozen=True)
class _Frame:
    number: int
    time_s: float | None
    # None if the board took it, and sends it back as the reply's picture.
    image: Image.Image | None = None


_Answers = Generator[tuple[_Frame, Reply | Problem], None, None]


@dataclass
class FrameFeeder(Feeder):
    """A Feeder that also takes videos and cameras. It holds only the frames that are on their way."""

    every: int = 1
    # The most frames to take from each source.
    limit: int | None = None
    # The annotated files, from the run's folder.
    videos: list[str] = field(default_factory=list)
    _frames: int = 0
    _seconds: float = 0.0

    def video(self, item: Input, stated_frames: int | None) -> Iterator[InputResult]:
        """One result per frame that is taken. At damage, a failed one is the last."""
        counts = filter(None, (self.limit, stated_frames and -(-stated_frames // self.every)))
        total = min(counts, default=None)
        if self._has_pillow:
            open_lanes(self.model.target.agent, (total or _USUAL_FRAMES) * _USUAL_FRAME_BYTES)
        return self._results(item, self._from_file(item), total)

    def camera(self, device: str) -> Iterator[InputResult]:
        agent = self.model.target.agent
        agent.call("camera.start", pipeline=_camera_pipeline(device))
        try:
            yield from self._results(Input(device, "camera"), self._from_camera(device), self.limit)
        finally:
            with contextlib.suppress(BoardError):
                agent.call("camera.stop")

    def timing(self) -> Timing:
        return replace(super().timing(), fps=self._frames / self._seconds if self._frames else None)

    @property
    def _board_draws(self) -> bool:
        """Drawing here spares the board, but hooks run there, and the outputs for a map stay there."""
        kind = head_of(self.model.candidate.model.layout).get("kind")
        has_hooks = bool(self.model.request.hooks or self.model.candidate.hooks)
        return self.folder is not None and (has_hooks or kind in ("heatmap", "image"))

    def _results(self, item: Input, answers: _Answers, total: int | None) -> Iterator[InputResult]:
        target, writer, relative = self.model.target, None, ""
        if self.folder:
            relative = f"{self.folder.board_folder(target.name)}/{item.stem}.mp4"
            writer = VideoWriter(self.folder.path / relative)
        earlier_s, started = self._seconds, time.perf_counter()
        try:
            for done, (frame, reply) in enumerate(answers, 1):
                if isinstance(reply, Problem):
                    yield replace(failed_input(item.path, reply), frame=frame.number, time_s=frame.time_s)
                    target.agent.discard_replies()
                    return
                one = Input(item.path, f"{item.stem}-{frame.number:06}")
                result = self._result(one, reply, self._has_pillow, save_picture=False)
                if writer:
                    writer.add(self._picture(frame, reply), frame.time_s)
                    self.videos += [relative] * (done == 1)
                self._seconds = earlier_s + time.perf_counter() - started
                self._frames += 1
                target.report("running frames", done, total)
                yield PackedInput.of(replace(result, frame=frame.number, time_s=frame.time_s))
        finally:
            answers.close()
            if writer:
                writer.close()

    def _from_file(self, item: Input) -> _Answers:
        waiting: collections.deque[_Frame] = collections.deque()
        damage: list[DamagedVideoError] = []

        def inputs() -> Iterator[Input]:
            try:
                for frame in itertools.islice(frames, self.limit):
                    waiting.append(_Frame(frame.number, frame.time_s, frame.image))
                    stream = io.BytesIO()
                    frame.image.save(stream, "JPEG", quality=_JPEG_QUALITY)
                    yield replace(item, data=stream.getvalue())
            except DamagedVideoError as fault:
                damage.append(fault)

        with contextlib.closing(read_frames(item.path, self.every)) as frames:
            feed = self._on_board if self._has_pillow else self._on_host
            for reply in feed(inputs(), self._board_draws):
                yield waiting.popleft(), reply
        for fault in damage:
            yield _Frame(fault.number, None), Problem(str(fault), fault.hint)

    def _from_camera(self, device: str) -> _Answers:
        agent, numbers = self.model.target.agent, range(0, (self.limit or 0) * self.every, self.every)
        taking = {"every": self.every, "wait_s": _CAMERA_WAIT_S}
        if not self._has_pillow:
            taken: list[Reply] = []

            def inputs() -> Iterator[Input]:
                for _ in numbers:
                    taken[:] = [agent.exchange("camera.take", **taking)]
                    yield Input(device, "", taken[0].blob)

            for number, reply in zip(numbers, self._on_host(inputs(), self._board_draws), strict=True):
                image = None if isinstance(reply, Problem) else _opened(taken[0].blob)
                yield _Frame(number, checked(float, taken[0].value), image), reply
            return

        def send(number: int) -> int:
            args = {"name": device, "runs": self.runs or 1, "picture": self._board_draws, "raw": self.raw}
            agent.send("camera.infer", args=args, timeout_s=self.model.request.timeout_s, **taking)
            return number

        for number in sent_ahead(map(send, numbers), WINDOW):
            reply = self._receive()
            time_s = None if isinstance(reply, Problem) else checked(_Taken, reply.value).time_s
            yield _Frame(number, time_s), reply

    def _picture(self, frame: _Frame, reply: Reply) -> Image.Image:
        sent = reply.blob[: reply.value["picture_size"]]
        if self._board_draws and sent:
            return _opened(sent)
        image = frame.image or _opened(sent)
        return annotated(UprightPhoto(image, *image.size), reply.value["decoded"])


@dataclass(frozen=True)
class _Taken:
    time_s: float


def _opened(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=["JPEG"]).convert("RGB")
    except (OSError, Image.DecompressionBombError) as fault:
        raise BoardError(f"the board's frame makes no sense: {fault}", "Repeat the command.") from None


def _camera_pipeline(device: str) -> list[str]:
    """A camera does not wait, so a frame that the model has no time for is dropped, before any work on it."""
    elements = [
        ["v4l2src", f"device={device}"],
        # Many USB cameras give JPEG.
        ["decodebin"],
        ["queue", "leaky=downstream", "max-size-buffers=1"],
        ["videoconvert"],
        ["jpegenc", f"quality={_JPEG_QUALITY}"],
    ]
    return [word for element in elements for word in ("!", *element)][1:]
