"""A model and how to run it, as the user asked; read before any board is touched."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from npufleet.errors import UsageError
from npufleet.inference.hooks import HookFile
from npufleet.inference.inputs import Input
from npufleet.inference.variants import load_variants
from npufleet.inventory import Settings
from npufleet.models import Model, load_model
from npufleet.platforms.catalogue import GENERIC
from npufleet.platforms.plan import AUTO
from npufleet.results.records import ModelId
from npufleet_agent import suffixes

# A first inference can take minutes while a driver compiles the graph.
TIMEOUT_S = 600.0

# Those we run, and those that people try, so that each gets the reader's explanation.
MODEL_LIKE_SUFFIXES = {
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
    # The deadline for loading, and for each inference.
    timeout_s: float = TIMEOUT_S
    force: bool = False
    # What the model is warmed up on. Noise stands in for None.
    first_input: Input | None = None
    # Each input goes on from the state that the one before left.
    carry_state: bool = False
    # They take the place of the inventory's.
    compiler_args: tuple[str, ...] | None = None
    # They take the place of a release's.
    hooks: HookFile | None = None
    # For a model that is used once: it is compiled into this folder, and enters no cache.
    scratch: Path | None = None
    # For a copy of another board's release, whose `model` may be a variant of the file that was pushed.
    pushed_sha256: str | None = None

    def wanted(self, settings: Settings) -> str:
        """Name the backend that is asked for on a board."""
        return self.backend or settings.backend or AUTO

    def model_for(self, soc: str | None) -> Model | None:
        return self.variants.get(soc or GENERIC, self.model)

    def model_id(self) -> ModelId:
        """Identify the model as far as is known before a backend is chosen."""
        return ModelId(self.name, (self.model.source or self.model.file).sha256 if self.model else None)


def is_model_file(model: str | os.PathLike[str]) -> bool:
    """Tell a file from the name of a release."""
    if not isinstance(model, str):
        return True
    return "/" in model or os.sep in model or Path(model).suffix.lower() in MODEL_LIKE_SUFFIXES


def read_request(
    model: str | os.PathLike[str],
    source: Path | None = None,
    labels: Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> ModelRequest:
    """Read the model, unless it names a release. Raises UsageError."""
    # A photo in the model's place gets the reader's explanation, and not a search for a release.
    if is_model_file(model) or (Path(model).suffix.lower() in suffixes.PHOTOS and os.path.isfile(model)):
        loaded = load_model(Path(model), source=source, labels=labels, overrides=overrides or {})
        variants = load_variants(loaded, labels, overrides or {})
        return ModelRequest(name=Path(model).stem, model=loaded, variants=variants)
    if source or labels or overrides:
        raise UsageError(
            f"'{model}' names a release, whose source, labels and layout were fixed when it was pushed",
            "Give those options to `deploy push`, or name the model's file.",
        )
    return ModelRequest(name=check_release_name(os.fspath(model)), model=None)


def check_release_name(name: str) -> str:
    if _BAD_NAME.search(name) or len(name.encode()) > 200:
        raise UsageError(
            f"{name!r} cannot name a release",
            "A name has up to 200 bytes and no slash, and starts with neither '.' nor '-'.",
        )
    return name
