"""Class names: reading them in the forms people keep them in, and fitting them to a model's numbering."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from npufleet.errors import ModelError
from npufleet.models.description.label_ids import PLACEHOLDERS, AmbiguousIdsError, rows_with_ids
from npufleet.models.description.vocabularies import COCO_80, COCO_90, COCO_91
from npufleet.text.textfile import read_text

Labels = tuple[str, ...]

_MAX_CLASSES = 100_000
_LIST_KEYS = ("names", "labels", "classes", "class_names", "id2label", "categories")
_BACKGROUNDS = (*PLACEHOLDERS, "background", "__background__", "_background_", "unlabeled", "dummy")
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FORMS = "Give one name a line, a JSON list, or a data set's YAML file with `names`."
_UNAMBIGUOUS = "Write each line as `id: name`, from id 0 or 1; or give the whole names as a JSON list."


def read_labels(path: Path) -> Labels:
    """The names in a text, JSON or YAML file, by class id. An id that the file skips has the name ""."""
    text = read_text(path, ModelError)
    suffix = path.suffix.lower()
    if suffix == ".json":
        try:
            names = _names_in_document(json.loads(text))
        except (ValueError, RecursionError) as error:
            cause, line = getattr(error, "msg", "it is too deep or too long"), getattr(error, "lineno", None)
            raise ModelError(path, f"invalid JSON: {cause}", _FORMS, line=line) from None
    elif suffix in (".yaml", ".yml") or text.lstrip().startswith(("{", '["', "['", "[\n")):
        from npufleet.text.yamlfile import parse_yaml

        names = _names_in_document(parse_yaml(text, path, ModelError))
    else:
        try:
            names = _names_in_lines(text)
        except AmbiguousIdsError as doubt:
            line = next((n for n, whole in enumerate(text.splitlines(), 1) if doubt.line in whole), None)
            raise ModelError(path, f"'{doubt.line[:60]}' {doubt}", _UNAMBIGUOUS, line=line) from None
    if not names:
        raise ModelError(path, "holds no list of class names, or gives one id twice", _FORMS)
    return names


def _names_in_document(document: Any) -> Labels:
    if isinstance(document, Mapping):
        for key in _LIST_KEYS:
            if isinstance(document.get(key), list | Mapping):
                return names_from(document[key])
    return names_from(document)


def names_from(value: Any) -> Labels:
    """The names in a list, a mapping between ids and names, or COCO's categories; else none."""
    if isinstance(value, list) and all(isinstance(item, Mapping) for item in value):
        return _by_id((item.get("id", index), _name(item, "name")) for index, item in enumerate(value))
    if isinstance(value, list):
        return _by_id((index, _name(value, index)) for index in range(len(value)))
    if not isinstance(value, Mapping):
        return ()
    if all(str(key).strip().isdecimal() for key in value):
        return _by_id((key, _name(value, key)) for key in value)
    return _by_id((index, str(name)) for name, index in value.items())


def _name(container: Any, key: Any) -> str | None:
    value = container.get(key, {}) if isinstance(container, Mapping) else container[key]
    if isinstance(value, list) and value:
        # Keras lists each of ImageNet's classes as its WordNet id, then its name.
        value = value[-1]
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, list | Mapping):
        return "" if value is None else None
    from npufleet.text.yamlfile import written_at

    # YAML reads the names `no`, `off` and `007` as other things.
    return written_at(container, key)


def _by_id(pairs: Iterable[tuple[Any, str | None]]) -> Labels:
    names: dict[int, str] = {}
    for key, name in pairs:
        digits = str(key).strip()
        if name is None or not digits.isdecimal() or len(digits) > 6 or int(digits) in names:
            return ()
        names[int(digits)] = " ".join(_CONTROLS.sub(" ", name).split())
    if not any(names.values()) or max(names) >= _MAX_CLASSES:
        return ()
    return tuple(names.get(index, "") for index in range(max(names) + 1))


def names_in_text(text: str) -> Labels:
    """The names in a text that a model carries; none if its lines are ambiguous."""
    try:
        return _names_in_lines(text)
    except AmbiguousIdsError:
        return ()


def _names_in_lines(text: str) -> Labels:
    """One name a line, with or without its id; or a label map of the TensorFlow Object Detection API."""
    if items := re.findall(r"\bitem\s*:?\s*\{([^{}]*)", text):
        return _by_id(map(_label_map_item, items))
    # A spreadsheet pads its rows with empty cells.
    lines = [
        line.replace("\xa0", " ").strip(",; \t")
        for line in text.splitlines()
        if not line.startswith(("# ", "```"))
    ]
    lines = "\n".join(lines).strip().splitlines()
    if rows := rows_with_ids(lines):
        return _by_id((number, _unquoted(name)) for number, name in rows)
    if len(lines) == 1:
        lines = re.split("[,;]", lines[0])
    return _by_id(enumerate(map(_unquoted, lines)))


def _label_map_item(item: str) -> tuple[str | None, str | None]:
    number = re.search(r"\bid\s*:\s*(\d+)", item)
    names = (re.search(rf"\b{key}\s*:\s*(['\"])(.*?)\1", item) for key in ("display_name", "name"))
    return number[1] if number else None, next((name[2] for name in names if name), None)


def _unquoted(name: str) -> str:
    quoted = re.fullmatch(r"\s*(['\"])(.*)\1,?", name)
    return quoted[2] if quoted else name


def renumbered(labels: Labels, count: int) -> Labels | None:
    """The same names in the numbering of a model with `count` classes, if there is one way to do that."""
    used = tuple(name for name in labels if name.lower() not in PLACEHOLDERS)
    forms = [labels, tuple(filter(None, labels)), used]
    if labels[0].lower() in _BACKGROUNDS:
        forms += [labels[1:], used[1:] if used and used[0] == labels[0] else used]
    elif len(labels) in (20, 90, 1000):
        # VOC, COCO and ImageNet models come both with and without a background class.
        forms.append(("background", *labels))
    if used == COCO_80:
        forms += [COCO_90, COCO_91]
    return next((form for form in forms if len(form) == count), None)
