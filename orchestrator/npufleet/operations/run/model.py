"""The operation of `run`."""

from __future__ import annotations

import collections
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from npufleet.board.lanes import open_lanes
from npufleet.board.lock import busy_warning
from npufleet.board.target import Target
from npufleet.errors import UsageError
from npufleet.inference.feeding import Feeder, fail_on_bad_inputs, storable, streamed_bytes
from npufleet.inference.first_input import for_inputs
from npufleet.inference.inputs import Input, find_inputs
from npufleet.inference.kept_models import KeptModels
from npufleet.inference.loaded_model import LoadedModel
from npufleet.inference.result_builder import ResultBuilder
from npufleet.models import Model
from npufleet.models.tensor_inputs import has_state
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import BackendOptions, HookOptions
from npufleet.operations.options import argument, option, several, switch
from npufleet.operations.parsers import PathLike
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, ModelResult
from npufleet_agent import suffixes

_MANY_INPUTS = 50


class RunModel(BackendOptions, HookOptions, Operation[ModelResult]):
    """Run MODEL, a file or a release's name, on photos, folders, globs, .npy tensors or videos.

    What a board lacks is copied to it; no release changes. Pictures and videos land in the run's folder.
    """

    command_name, result_type, measures = "run", ModelResult, True
    loads_at_once = True

    model = argument(parsers.path, holds="model")
    inputs = several(parsers.paths, positional=True, holds="inputs", aliases=("input",))
    runs = option(parsers.count, "Timed inferences per input.", metavar="N")
    raw = switch("Also save the dequantized output tensors, as .npz.")
    carry_state = switch("Take the inputs as one sequence: each starts from the state that the last left.")
    every = option(parsers.count, "Of a video or a camera, take one frame in N.", metavar="N")
    frames = option(parsers.count, "Of a video or a camera, take at most N frames.", metavar="N")
    camera = option(parsers.camera, "A camera on the board, such as /dev/video0.", metavar="DEVICE")
    watch = switch("Run again whenever the model, its YAML file or an input changes.", interfaces=["cli"])

    # Whoever repeats the operation sets this, and the model then stays loaded.
    kept: KeptModels | None = None
    # A repeat writes to the first one's folder.
    folder: RunFolder | None = None

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        if "carry_state" in given and "runs" in given:
            cause = f"{spell('runs')} would repeat each step of the sequence that {spell('carry_state')} runs"
            raise UsageError(cause, "Give one of the two.")
        if "camera" not in given and "inputs" not in given:
            raise UsageError(
                "no input was given",
                f"Give photos, tensors or videos as {spell('inputs')}, or {spell('camera')}.",
            )
        if "camera" in given and "inputs" in given:
            raise UsageError(f"{spell('camera')} takes the place of the inputs", "Give one of the two.")
        if "camera" in given and "frames" not in given:
            raise UsageError(
                "a camera's frames have no end", f"Say how many to take, with {spell('frames')}."
            )

    def prepare(self) -> None:
        request = self.read_request(self.model)
        self._inputs, self.findings = find_inputs(self.inputs, repeats=self.carry_state, videos=True)
        stills = [item for item in self._inputs if not item.is_video]
        request = for_inputs(request, stills) if stills[:1] == self._inputs[:1] else request
        self._request = replace(request, carry_state=self.carry_state)
        if self.carry_state:
            require_state(request.model)
            self.findings += _order_warning(self._inputs)
        self._stored = storable(stills)
        self._check_videos()

    def _check_videos(self) -> None:
        self._frame_counts: dict[str, int | None] = {}
        videos = [item.path for item in self._inputs if item.is_video]
        if not videos and not self.camera:
            if self.every or self.frames:
                hint = f"Leave it out, or name a video: {', '.join(sorted(suffixes.VIDEOS))}."
                raise UsageError(f"`{'every' if self.every else 'frames'}` is for a video or a camera", hint)
            return
        from npufleet.inference.video.reading import count_frames

        self._frame_counts = {path: count_frames(path) for path in videos}

    def claim_folder(self, targets: Sequence[Target], out: PathLike | None) -> RunFolder | None:
        if not (self.watch and self.folder):
            self.folder = super().claim_folder(targets, out)
        return self.folder

    def on_board(self, target: Target, folder: RunFolder | None) -> ModelResult:
        builder = ResultBuilder(target, self._request, folder)
        feeder: Feeder | None = None
        done: list[InputResult] = []
        videos: list[str] = []
        waiting = collections.deque(self._inputs)

        def so_far() -> ModelResult:
            rest = [InputResult(input=item.path, status="skipped") for item in list(waiting)]
            timing = feeder.timing() if feeder else None
            return ModelResult(
                board=target.name, timing=timing, inputs=(*done, *rest), videos=tuple(videos) or None
            )

        builder.publish(so_far)
        with builder.recording():
            with self._loaded_by(builder) as model:
                if self._is_long and (busy := busy_warning(model.worker.lock_holder)):
                    target.warn(busy.message)
                if self.carry_state:
                    require_state(model.candidate.model)
                feeder, results = self._feed(model, folder, waiting, videos)
                done.extend(results)
            fail_on_bad_inputs(done)
        if feeder and (busy := busy_warning(model.worker.lock_holder)):
            builder.note(busy)
        return builder.complete(so_far())

    @property
    def _is_long(self) -> bool:
        """Whether a warning is worth giving at the start, though the result will give it again."""
        return len(self._inputs) > _MANY_INPUTS or any(item.is_video for item in self._inputs)

    def _loaded_by(self, builder: ResultBuilder) -> AbstractContextManager[LoadedModel]:
        if self.kept:
            return self.kept.use(builder)
        # Before the load, which carries the first input.
        stills = [item for item in self._inputs if not item.is_video]
        open_lanes(builder.target.agent, streamed_bytes(stills, self._stored))
        return builder.load(also=list(self._stored.values()))

    def _feed(
        self,
        model: LoadedModel,
        folder: RunFolder | None,
        waiting: collections.deque[Input],
        videos: list[str],
    ) -> tuple[Feeder, Iterator[InputResult]]:
        """An input leaves `waiting` with its first result. `videos` gets the annotated files."""

        def stills(feeder: Feeder) -> Iterator[InputResult]:
            for result in feeder.results(list(itertools.takewhile(lambda item: not item.is_video, waiting))):
                waiting.popleft()
                yield result

        # A model that is kept may not be loaded anew, and then nothing is uploaded with it.
        stored = {} if self.kept else self._stored
        if not (self.camera or self._frame_counts):
            feeder = Feeder(
                model, folder, self.runs, pictures=folder is not None, raw=self.raw, stored=stored
            )
            return feeder, stills(feeder)
        from npufleet.inference.video.frames import FrameFeeder

        frames = FrameFeeder(
            model,
            folder,
            self.runs or 1,
            raw=self.raw,
            stored=stored,
            every=self.every or 1,
            limit=self.frames,
            videos=videos,
        )

        def in_order() -> Iterator[InputResult]:
            while waiting:
                if waiting[0].is_video:
                    results = frames.video(waiting[0], self._frame_counts[waiting[0].path])
                    first = list(itertools.islice(results, 1))
                    waiting.popleft()
                    yield from itertools.chain(first, results)
                else:
                    yield from stills(frames)

        return frames, frames.camera(self.camera) if self.camera else in_order()


def require_state(model: Model | None) -> None:
    """A release's model is known only once its board is reached."""
    if model and not has_state(model.layout):
        hint = "If an output holds an input's next value, say so in its YAML file: `state: {INPUT: OUTPUT}`."
        raise UsageError("the model keeps no state, so there is none to carry", hint)


def _order_warning(inputs: Sequence[Input]) -> list[Finding]:
    """Folders and shells sort by letter, which puts step10 before step2."""
    paths = [item.path for item in inputs]
    by_number = sorted(paths, key=lambda path: re.sub("[0-9]+", lambda number: number[0].zfill(20), path))
    if paths != sorted(paths) or paths == by_number:
        return []
    early, due = next(pair for pair in zip(paths, by_number, strict=True) if pair[0] != pair[1])
    hint = "Pad the numbers in their names with zeros, or name the files in order."
    return [Finding("input-order", "warning", f"The sequence runs {early} before {due}.", hint)]
