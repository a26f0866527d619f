"""`pipeline`: a GStreamer or NNStreamer pipeline, traced per element."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from pathlib import Path

from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile
from npufleet.errors import FileError, UsageError
from npufleet.inventory import Settings
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import (
    BackendOptions,
    LockOptions,
)
from npufleet.operations.options import option, switch
from npufleet.operations.pipeline.gstreamer import parse_launch
from npufleet.operations.pipeline.trace import PipelineRequest, pipeline_command, trace_pipeline
from npufleet.results.folder import RunFolder
from npufleet.results.pipeline import PipelineResult

_DURATION_S = 10.0
_WITH_LAUNCH = ("launch", "duration", "print", "timeout", "lock_timeout")


class TracePipeline(LockOptions, BackendOptions, Operation[PipelineResult]):
    """Trace the NNStreamer pipeline that is built for MODEL on each board, or your own with --launch.

    It gives frames per second, each element's latency, the bottleneck, the CPU's load and the NPU verdict.
    """

    command_name, result_type, measures = "pipeline", PipelineResult, True
    unlisted = ("labels", "conf", "iou")

    model = option(parsers.path, positional=True, holds="model")
    launch = option(parsers.text, "Your own pipeline, as for gst-launch-1.0.", metavar="PIPELINE")
    video = option(
        parsers.path, "A video on this computer, in place of the test source.", metavar="FILE", holds="file"
    )
    camera = option(parsers.camera, "A camera on the board, such as /dev/video0.", metavar="DEVICE")
    duration_s = option(
        parsers.duration_s, "How long to run after the first frame (10s).", metavar="DURATION"
    )
    print_only = switch("Show the command, and run nothing.", key="print", interfaces=["cli", "python"])

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        if "launch" in given and (idle := [key for key in given if key not in _WITH_LAUNCH]):
            hint = "Your pipeline names its own source and model."
            raise UsageError(f"{spell(idle[0])} does not go with {spell('launch')}", hint)
        if "launch" not in given and "model" not in given:
            hint = f"Give a {spell('model')}, or your own pipeline with {spell('launch')}."
            raise UsageError("there is nothing to run", hint)
        if "video" in given and "camera" in given:
            raise UsageError(
                "a pipeline has one source", f"Give {spell('video')} or {spell('camera')}, not both."
            )

    def prepare(self) -> None:
        self._request = PipelineRequest(
            what=parse_launch(self.launch or "") if self.model is None else self.read_request(self.model),
            video=None if self.video is None else _video(Path(self.video)),
            camera=self.camera,
            duration_s=self.duration_s or _DURATION_S,
            timeout_s=self.timeout_s,
        )
        self.asked = {} if self.print_only else {"duration_s": self._request.duration_s}

    def leaves_files(self, settings: Settings) -> bool:
        return not self.print_only

    def on_board(self, target: Target, folder: RunFolder | None) -> PipelineResult:
        if self.print_only:
            return pipeline_command(target, self._request)
        return trace_pipeline(target, self._request, folder, self.lock_timeout_s)


def _video(path: Path) -> LocalFile:
    if not os.path.isfile(path):
        hint = "--video takes a file on this computer. For a device on the board, use --camera."
        raise FileError(path, "is not a file" if os.path.exists(path) else "no such file", hint)
    try:
        file = LocalFile.of(path)
    except OSError as fault:
        raise FileError(path, f"cannot be read: {fault.strerror}", "Check its permissions.") from None
    if not file.size:
        raise FileError(path, "is empty", "Copy it again.")
    return file
