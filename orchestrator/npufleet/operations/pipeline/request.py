"""A pipeline as the user asked for it; checked before any board is touched."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from npufleet.board.transfer import LocalFile
from npufleet.errors import FileError, UsageError
from npufleet.inference.request import ModelOptions, ModelRequest, PathLike, check_positive, model_request
from npufleet.operations.pipeline.gstreamer import Pipeline, parse_launch

DURATION_S = 10.0


@dataclass(frozen=True, kw_only=True)
class PipelineRequest:
    """`what` is a model to build a pipeline for, or the user's own. `timeout_s` is for the first frame."""

    what: ModelRequest | Pipeline
    video: LocalFile | None = None
    camera: str | None = None
    duration_s: float = DURATION_S
    timeout_s: float | None = None


def pipeline_request(
    model: PathLike | None,
    options: ModelOptions,
    *,
    launch: str | None = None,
    video: PathLike | None = None,
    camera: str | None = None,
    duration_s: float | None = None,
) -> PipelineRequest:
    """Raises UsageError."""
    check_positive("the duration", duration_s)
    check_positive("the timeout", options.get("timeout_s"))
    what: ModelRequest | Pipeline
    if launch is not None:
        given = {"MODEL": model, "--video": video, "--camera": camera}
        given |= {f"--{name}": str(it) for name, it in options.items() if it and name != "timeout_s"}
        for name in filter(given.get, given):
            raise UsageError(
                f"{name} does not go with --launch", "Your pipeline names its own source and model."
            )
        what = parse_launch(launch)
    elif model is None:
        raise UsageError("there is nothing to run", "Give a MODEL, or your own pipeline with --launch.")
    elif video and camera:
        raise UsageError("a pipeline has one source", "Give --video or --camera, not both.")
    elif camera is not None and not (camera.startswith("/") and camera.isprintable()):
        raise UsageError(f"'{camera}' is not a camera", "Give its device on the board, such as /dev/video0.")
    else:
        what = model_request(model, options)
    return PipelineRequest(
        what=what,
        video=None if video is None else _video(Path(video)),
        camera=camera,
        duration_s=duration_s or DURATION_S,
        timeout_s=options.get("timeout_s"),
    )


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
