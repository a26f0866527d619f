"""The options that operations on a model share."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.inference.hooks import read_hooks
from npufleet.inference.request import TIMEOUT_S, ModelRequest, read_request
from npufleet.models.description.settings import OVERRIDES, Override, checked_overrides
from npufleet.operations import parsers
from npufleet.operations.options import Option, OptionSet, option, switch
from npufleet.operations.parsers import PathLike
from npufleet.platforms.plan import check_backend_name


def backend_name(value: Any) -> str | None:
    name = parsers.optional_text(value)
    if name:
        check_backend_name(name)
    return name


def backend_names(value: Any) -> tuple[str, ...]:
    names = () if value == "" else tuple(dict.fromkeys(parsers.words(value)))
    for name in names:
        check_backend_name(name)
    return names


def _layout(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise ValueError('It must be a mapping, such as {"resize": "stretch"}.')
    checked_overrides(value)
    return dict(value)


def _layout_member(override: Override) -> Option[Any]:
    return option(
        lambda value: _layout({override.name: value})[override.name],
        override.help,
        name=override.name,
        key=override.name,
        kind="switch" if override.type is bool else "value",
        choices=override.choices,
    )


class ReadingOptions(OptionSet):
    """How to read a model, and to decode its answers."""

    source = option(
        parsers.path, "The original of a compiled or converted model.", metavar="FILE", holds="file"
    )
    labels = option(
        parsers.path, "Class names: text, JSON or a dataset's YAML.", metavar="FILE", holds="file"
    )
    conf = option(parsers.fraction, "The lowest score to report.", metavar="SCORE")
    iou = option(parsers.fraction, "The overlap above which boxes merge.", metavar="RATIO")
    force = switch("Go on although a check finds an error.")
    timeout_s = option(
        parsers.duration_s, "The deadline for loading, and for each inference (10m).", metavar="DURATION"
    )
    compiler_args = option(
        parsers.arguments, 'Further flags for the NPU\'s compiler, as "--opt-accuracy".', metavar="FLAGS"
    )
    layout = option(_layout, members=tuple(map(_layout_member, OVERRIDES)))

    def read_request(self, model: PathLike) -> ModelRequest:
        """Read a model's file with these options. Text with no slash or suffix names a release."""
        source, labels = (None if given is None else Path(given) for given in (self.source, self.labels))
        request = read_request(model, source, labels, self.layout)
        timeout_s = self.timeout_s or TIMEOUT_S
        return replace(
            request,
            conf=self.conf,
            iou=self.iou,
            timeout_s=timeout_s,
            force=self.force,
            compiler_args=self.compiler_args,
        )


class ThreadOptions(ReadingOptions):
    threads = option(parsers.thread_count, "CPU threads (all cores).", metavar="N")

    def read_request(self, model: PathLike) -> ModelRequest:
        return replace(super().read_request(model), threads=self.threads)


class BackendOptions(ThreadOptions):
    """Everything about a model that runs on one backend."""

    backend = option(backend_name, "auto (the default), npu, gpu, cpu or a backend's name.", metavar="NAME")

    def read_request(self, model: PathLike) -> ModelRequest:
        return replace(super().read_request(model), backend=self.backend)


class HookOptions(ReadingOptions):
    hooks = option(
        parsers.path, "A Python file with your own prepare, decode or draw.", metavar="FILE", holds="file"
    )

    def read_request(self, model: PathLike) -> ModelRequest:
        return replace(super().read_request(model), hooks=read_hooks(self.hooks) if self.hooks else None)


class LockOptions(OptionSet):
    lock_timeout_s = option(
        parsers.wait_s, "How long to wait while someone else measures on a board (10m).", metavar="DURATION"
    )
