"""A model and how to run it, as the user asked; checked before any board is touched."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict

from npufleet.errors import UsageError
from npufleet.inference.variants import load_variants
from npufleet.inventory import Settings
from npufleet.models import Model, load_model
from npufleet.platforms.catalogue import GENERIC
from npufleet.platforms.plan import AUTO, check_backend_name

PathLike = str | os.PathLike[str]

# Those we run, and those that people try, so that each gets the reader's explanation.
_MODEL_SUFFIXES = {
    ".tflite",
    ".onnx",
    ".dla",
    ".pt",
    ".pth",
    ".pb",
    ".h5",
    ".keras",
    ".engine",
    ".safetensors",
}
_BAD_NAME = re.compile(r"^$|^[.-]|[/\\\x00-\x1f\x7f\ud800-\udfff]")


class ModelOptions(TypedDict, total=False):
    """The keywords that every operation on a model takes. None means the default."""

    backend: str | None
    threads: int | None
    source: PathLike | None
    labels: PathLike | None
    # The keys of the YAML file beside a model, which these override.
    layout: Mapping[str, Any] | None
    conf: float | None
    iou: float | None
    timeout_s: float | None
    # Go on although a check found an error.
    force: bool


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    name: str
    # None stands for the release of that name on each board.
    model: Model | None
    # What takes its place on a SoC.
    variants: Mapping[str, Model] = field(default_factory=dict)
    backend: str | None = None
    threads: int | None = None
    conf: float | None = None
    iou: float | None = None
    # For each phase. A first inference can take minutes while a driver compiles the graph.
    timeout_s: float = 600.0
    force: bool = False

    def wanted(self, settings: Settings) -> str:
        return self.backend or settings.backend or AUTO

    def model_for(self, soc: str | None) -> Model | None:
        return self.variants.get(soc or GENERIC, self.model)


def is_model_file(model: PathLike) -> bool:
    if not isinstance(model, str):
        return True
    return "/" in model or os.sep in model or Path(model).suffix.lower() in _MODEL_SUFFIXES


def model_request(model: PathLike, options: ModelOptions, name: str | None = None) -> ModelRequest:
    """Read the model, unless it names a release. Raises UsageError."""
    _check(options)
    variants = {}
    if is_model_file(model) or _is_photo(model):
        labels, overrides = _path(options.get("labels")), options.get("layout") or {}
        loaded = load_model(
            Path(model), source=_path(options.get("source")), labels=labels, overrides=overrides
        )
        variants = load_variants(loaded, labels, overrides)
    elif options.get("source") or options.get("labels") or options.get("layout"):
        raise UsageError(
            f"'{model}' names a release, whose source, labels and layout were fixed when it was pushed",
            "Give those options to `deploy push`, or name the model's file.",
        )
    else:
        loaded, name = None, check_release_name(os.fspath(model))
    return ModelRequest(
        name=Path(model).stem if name is None else name,
        model=loaded,
        variants=variants,
        backend=options.get("backend"),
        threads=options.get("threads"),
        conf=options.get("conf"),
        iou=options.get("iou"),
        timeout_s=options.get("timeout_s") or ModelRequest.timeout_s,
        force=options.get("force", False),
    )


def check_release_name(name: str) -> str:
    if _BAD_NAME.search(name) or len(name.encode()) > 200:
        raise UsageError(
            f"{name!r} cannot name a release",
            "A name has up to 200 bytes and no slash, and starts with neither '.' nor '-'.",
        )
    return name


def check_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < float("inf"):
        raise UsageError(f"{name} is {value}", "It must be above 0.")


def _is_photo(model: PathLike) -> bool:
    """Arguments in the wrong order get the reader's explanation, not a search for a release."""
    return Path(model).suffix.lower() in (".jpg", ".jpeg", ".png", ".bmp") and os.path.isfile(model)


def _check(options: ModelOptions) -> None:
    unknown = set(options) - set(ModelOptions.__annotations__)
    if unknown:
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    check_backend_name(options.get("backend") or AUTO)
    check_positive("threads", options.get("threads"))
    check_positive("the timeout", options.get("timeout_s"))
    for name, value in (("conf", options.get("conf")), ("iou", options.get("iou"))):
        if value is not None and not 0 <= value <= 1:
            raise UsageError(f"{name} is {value}", "It must lie between 0 and 1.")


def _path(given: PathLike | None) -> Path | None:
    return None if given is None else Path(given)
