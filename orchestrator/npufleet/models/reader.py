"""Opens a model file, or says what the file is instead."""

from __future__ import annotations

import mmap
import os
import stat
from pathlib import Path
from typing import Literal

from npufleet.errors import ModelError, suggestion
from npufleet.models.graph import DamageError, ModelFile
from npufleet.models.onnx.reader import read_onnx
from npufleet.models.tflite.flatbuffer import FlatBufferError
from npufleet.models.tflite.reader import read_tflite
from npufleet_agent.hashes import file_sha256

_FORMATS: dict[str, Literal["tflite", "onnx", "dla"]] = {".tflite": "tflite", ".onnx": "onnx", ".dla": "dla"}
MODEL_SUFFIXES = tuple(_FORMATS)

_COPY_AGAIN = "Copy, download or export it again."
_FROM_TORCH = (
    "is a PyTorch checkpoint, which boards do not run",
    "Export it to TFLite or ONNX. With Ultralytics: yolo export model=MODEL.pt format=onnx",
)
_FROM_TENSORFLOW = (
    "is a TensorFlow or Keras model, which boards do not run",
    "Convert it with tf.lite.TFLiteConverter.",
)
_OTHER_SUFFIXES = {
    **dict.fromkeys((".pt", ".pth", ".ckpt", ".torchscript", ".safetensors"), _FROM_TORCH),
    **dict.fromkeys((".h5", ".keras", ".pb"), _FROM_TENSORFLOW),
}
_LFS_POINTER = b"version https://git-lfs"
_OTHER_CONTENTS = {
    (b"<!doctype", b"<html", b"<?xml", b"<head"): (
        "is a web page, not a model",
        "Download the file itself, with the page's 'raw' or 'download' link.",
    ),
    (b"pk\x03\x04",): (
        "is a zip archive or a PyTorch checkpoint, not a model that boards run",
        "Unpack the archive, or export the checkpoint to TFLite or ONNX.",
    ),
    (b"\x1f\x8b\x08",): ("is a gzip archive, not a model", "Unpack it first."),
    (b"\xff\xd8\xff", b"\x89png"): ("is a photo, not a model", "Name the model first, then its inputs."),
}


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    """Read a model's graph and metadata without running it."""
    path = Path(path)
    try:
        _require_file(path)
        with path.open("rb") as stream:
            kind = _format(path, stream.read(512))
            # Hashed from the file rather than from the map, so that the weights never stay resident.
            file = ModelFile(path, kind, file_sha256(path), os.fstat(stream.fileno()).st_size)
            if kind == "dla":
                return ModelFile(path, kind, file.sha256, file.size, compiled_for="mdla")
            with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
                file = read_tflite(file, data) if kind == "tflite" else read_onnx(file, data)
            if not file.outputs:
                raise DamageError("it has no outputs")
            return file
    except (DamageError, FlatBufferError) as error:
        raise ModelError(path, f"the model is truncated or damaged: {error}", _COPY_AGAIN) from error
    except FileNotFoundError as error:
        near = suggestion(path.name, _models_in(path.parent))
        raise ModelError(path, "no such file", near or "Check the model's path.") from error
    except OSError as error:
        raise ModelError(path, f"cannot be read: {error.strerror}", "Check its path and rights.") from error


def _require_file(path: Path) -> None:
    if not stat.S_ISREG(path.stat().st_mode):
        inside = _models_in(path)
        hint = f"Name a model in it: {', '.join(inside[:6])}" if inside else "Name a .tflite or .onnx file."
        raise ModelError(path, "is a folder, not a model" if path.is_dir() else "is not a regular file", hint)


def _models_in(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if name.lower().endswith(MODEL_SUFFIXES))
    except OSError:
        return []


def _format(path: Path, start: bytes) -> Literal["tflite", "onnx", "dla"]:
    suffix = path.suffix.lower()
    named = _FORMATS.get(suffix)
    if not start:
        raise ModelError(path, "the file is empty", _COPY_AGAIN)
    if start[4:8] == b"TFL3":
        if named != "tflite":
            raise ModelError(path, "is a TFLite model with the wrong suffix", f"Rename it {path.stem}.tflite")
        return named
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(_LFS_POINTER):
        raise ModelError(path, "is a Git LFS pointer, not the model", "Run `git lfs pull` in its repository.")
    if suffix in _OTHER_SUFFIXES:
        raise ModelError(path, *_OTHER_SUFFIXES[suffix])
    for marks, explanation in _OTHER_CONTENTS.items():
        if text.startswith(marks):
            raise ModelError(path, *explanation)
    if named in ("onnx", "dla"):
        return named
    # An ONNX file opens with its IR version, then a producer's name or the graph.
    if start[:1] == b"\x08" and start[2:3] in (b"\x12", b"\x3a"):
        raise ModelError(
            path, "looks like an ONNX model with the wrong suffix", f"Rename it {path.stem}.onnx"
        )
    if named == "tflite":
        raise DamageError("it lacks TFLite's TFL3 mark")
    raise ModelError(path, "is not a model that boards run", "Name a .tflite, .onnx or .dla file.")
