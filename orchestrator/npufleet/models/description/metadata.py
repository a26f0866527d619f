"""What exporters say about a model. It may be missing, partial or wrong, so nothing here is an error."""

from __future__ import annotations

import ast
import json
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from npufleet.models.description.labels import names_from, names_in_text
from npufleet.models.description.settings import convert

_TASK_SPELLINGS = {"detection": "detect", "segmentation": "segment", "classification": "classify"}
_NOT_A_LITERAL = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_EDGEFIRST_RANGES = {"unsigned": (0.0, 255.0), "signed": (127.5, 127.5)}


def parse_value(text: str) -> Any:
    """The JSON or Python literal in `text` as plain JSON, else the text. Nothing is evaluated."""
    if text.lstrip().startswith(("{", "[", "(")) or text in ("True", "False"):
        for parse in (json.loads, ast.literal_eval):
            with warnings.catch_warnings(), suppress(*_NOT_A_LITERAL):
                warnings.simplefilter("ignore")
                return json.loads(json.dumps(parse(text.strip()), allow_nan=False))
    return text


def stated_in(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Settings, `labels` and `ultralytics` (that tool wrote the file), as far as the metadata gives them."""
    stated: dict[str, Any] = {}
    for document in (*metadata.values(), metadata):
        if isinstance(document, Mapping):
            stated.update(_stated_in_document(document))
    if "labels" not in stated:
        listed = _inside(metadata, "TFLITE_METADATA", "label_files") or []
        others = [name for name in metadata if "label" in name.lower() or "class" in name.lower()]
        for name in (*(listed if isinstance(listed, list) else []), *others):
            value = metadata.get(name) if isinstance(name, str) else None
            if isinstance(value, str) and "." in name and (names := names_in_text(value)):
                stated["labels"] = names
                break
    return stated


def _inside(document: Any, *keys: str) -> Any:
    for key in keys:
        document = document.get(key) if isinstance(document, Mapping) else None
    return document


def _stated_in_document(document: Mapping[str, Any]) -> dict[str, Any]:
    size = document.get("imgsz")
    task = document.get("task") or _inside(document, "model", "task")
    scaling = _EDGEFIRST_RANGES.get(str(_inside(document, "validation", "normalization")), (None, None))
    candidates = {
        "task": _TASK_SPELLINGS.get(str(task), task),
        "size": size[::-1] if isinstance(size, list) else size,
        "kpt_shape": document.get("kpt_shape"),
        "mean": document.get("mean", scaling[0]),
        "std": document.get("std", scaling[1]),
        "resize": _inside(document, "validation", "preprocessing"),
    }
    stated: dict[str, Any] = {}
    for key, value in candidates.items():
        with suppress(ValueError):
            if value is not None:
                stated[key] = convert(key, value)
    lists = (
        *(document.get(key) for key in ("names", "labels", "classes")),
        _inside(document, "dataset", "classes"),
    )
    if names := next(filter(None, map(names_from, lists)), None):
        stated["labels"] = names
    if document.get("author") == "Ultralytics" or ("stride" in document and "names" in document):
        stated["ultralytics"] = True
    if document.get("end2end") is True or _inside(document, "args", "nms") is True:
        stated["end2end"] = True
    return stated
