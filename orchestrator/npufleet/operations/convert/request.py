"""A conversion as the user asked for it, and the checks that need no converter."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npufleet.conversion.samples import Samples
from npufleet.errors import FileError, ModelError, UsageError
from npufleet.models import Model
from npufleet.models.checks.graph import arithmetic, onnx_integer_ops
from npufleet.models.cutting import computed_tensor
from npufleet.models.description.sidecar import read_sidecar
from npufleet.operations.convert.outlook import takes_floats
from npufleet.results.boards import Facts


@dataclass(frozen=True, kw_only=True)
class ConvertRequest:
    """`original` is the file that `model` was itself made from. `settings` are the user's for `model`."""

    model: Model
    original: Path | None
    settings: Mapping[str, Any]
    output: Path
    samples: Samples | None
    cut_at: Sequence[str]
    per_tensor: bool
    conf: float | None
    iou: float | None
    timeout_s: float

    @property
    def changes_format(self) -> bool:
        return self.output.suffix.lower() != f".{self.model.file.format}"

    @property
    def is_float(self) -> bool:
        kind = arithmetic(self.model.file)
        return kind != "integer" if kind else not any(tensor.scale for tensor in self.model.file.tensors)

    @property
    def quantizes(self) -> bool:
        return self.samples is not None and (self.changes_format or self.is_float)

    def check(self) -> None:
        """Raise UsageError if no conversion can do this."""
        file = self.model.file
        if file.compiled_for:
            cause = f"is compiled for {file.compiled_for}, so its ops cannot be changed"
            raise ModelError(file.path, cause, "Name the file that was given to the compiler.")
        self._check_output()
        for name in self.cut_at:
            computed_tensor(file, name)
        if self.quantizes and self.output.suffix.lower() == ".onnx":
            raise UsageError("deploy quantizes only to TFLite", "Give -o a name that ends in .tflite.")
        integer_ops = onnx_integer_ops(file)
        if self.changes_format and integer_ops:
            cause = f"is quantized with {', '.join(integer_ops)}, which cannot be turned into TFLite"
            raise ModelError(file.path, cause, "Give the float model that it was made from.")
        if self.per_tensor and not self.quantizes:
            hint = "Give the float model, with --calibrate."
            raise UsageError("--per-tensor applies only while a model is quantized", hint)

    def check_targets(self, targets: Sequence[Facts]) -> None:
        """Refuse to make float TFLite, unless every target takes it or the user only wants a cut."""
        file = self.model.file
        in_float = self.changes_format or (file.format == "tflite" and self.is_float and not self.cut_at)
        if in_float and not self.quantizes and not (targets and all(map(takes_floats, targets))):
            raise UsageError(
                f"{file.path.name} needs photos to become full-integer TFLite",
                "Add --calibrate with a folder of 100 or more photos, or tensors, like those it will see.",
            )

    def _check_output(self) -> None:
        output, file = self.output, self.model.file
        formats = (".tflite", ".onnx") if file.format == "onnx" else (".tflite",)
        if os.path.isdir(output) or output.suffix.lower() not in formats:
            cause = "is a folder" if os.path.isdir(output) else f"cannot be made of a .{file.format} file"
            raise FileError(output, cause, f"Give -o a file name that ends in {' or '.join(formats)}.")
        if self.is_source(output):
            raise FileError(output, "is the source, which is never changed", "Give -o another name.")
        nearest = next(folder for folder in output.absolute().parents if os.path.exists(folder))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise FileError(output, "cannot be written", "Give -o a place in a folder that you can write.")
        # A YAML file that cannot be read now could not be edited after all the work.
        read_sidecar(output)

    def is_source(self, path: Path) -> bool:
        sources = filter(None, (self.model.file.path, self.original))
        return os.path.exists(path) and any(map(path.samefile, sources))
