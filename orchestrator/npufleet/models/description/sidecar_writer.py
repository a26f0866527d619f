"""Sets keys in the YAML file beside a model, and leaves the rest of the user's text as it is."""

from __future__ import annotations

import math
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from npufleet.errors import ModelError
from npufleet.local_paths import replacing
from npufleet.models.description.sidecar import find_sidecar
from npufleet.models.reader import MODEL_SUFFIXES
from npufleet.text.textfile import read_text


def write_sidecar(model: Path, settings: Mapping[str, Any]) -> Path:
    """Set these keys to plain JSON values, and return the file's path. Raises DeployError.

    `parts.yaml` serves `parts.onnx` and `parts.tflite` alike. Where both exist, the model gets a file of
    its own, `parts.tflite.yaml`, which starts as a copy of the shared one.
    """
    found = find_sidecar(model)
    path = _own_path(model, found)
    text = read_text(found, ModelError) if found else ""
    try:
        wanted = {**(yaml.safe_load(text) or {}), **settings}
        for key, value in settings.items():
            text = _with_setting(text, key, value)
        intact = yaml.safe_load(text) == wanted
    except (yaml.YAMLError, TypeError):
        intact = False
    if not intact:
        lines = "; ".join(f"{key}: {_inline(value)}" for key, value in settings.items())
        raise ModelError(found or path, "cannot be edited without changing its other keys", f"Add: {lines}")
    _replace(path, text)
    return path


def _own_path(model: Path, found: Path | None) -> Path:
    if found and found.stem == model.name:
        return found
    namesakes = (model.with_suffix(suffix) for suffix in MODEL_SUFFIXES if suffix != model.suffix.lower())
    if any(map(os.path.exists, namesakes)):
        return model.with_name(model.name + ".yaml")
    return found or model.with_suffix(".yaml")


def _inline(value: Any) -> str:
    listed: str = yaml.safe_dump(
        [value], default_flow_style=True, allow_unicode=True, sort_keys=False, width=math.inf
    )
    return listed.strip()[1:-1]


def _with_setting(text: str, key: str, value: Any) -> str:
    root = yaml.compose(text, yaml.SafeLoader)
    entry = f"{key}: {_inline(value)}"
    if not isinstance(root, yaml.MappingNode):
        return _with_line(text, len(text), entry)
    for name, old in root.value:
        if name.value == key:
            return text[: name.start_mark.index] + entry + text[_end(text, old) :]
    if root.flow_style:
        at = _end(text, root.value[-1][1]) if root.value else root.end_mark.index - 1
        return text[:at] + (", " if root.value else "") + entry + text[at:]
    return _with_line(text, root.end_mark.index, " " * root.start_mark.column + entry)


def _end(text: str, node: yaml.Node) -> int:
    """Where a value's own text ends. A block's mark lies past the comments that follow it."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        last = node.value[-1]
        return _end(text, last[1] if isinstance(node, yaml.MappingNode) else last)
    return len(text[: node.end_mark.index].rstrip())


def _with_line(text: str, at: int, line: str) -> str:
    before = text[:at] if at == 0 or text[at - 1] == "\n" else text[:at] + "\n"
    return f"{before}{line}\n{text[at:]}"


def _replace(path: Path, text: str) -> None:
    """Keep the file's line ends and rights, and a link to it."""
    real = Path(os.path.realpath(path))
    with replacing(real) as part:
        old = b""
        if real.exists():
            # Opened for writing, so that a file marked read-only is refused.
            with real.open("r+b") as stream:
                old = stream.read()
        part.write_text(text, encoding="utf-8", newline="\r\n" if b"\r" in old else "\n")
        if old:
            shutil.copymode(real, part)
