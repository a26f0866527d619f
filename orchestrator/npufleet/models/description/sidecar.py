"""The YAML file beside a model."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npufleet.errors import ModelError, suggestion
from npufleet.models.description.anchors import read_anchors
from npufleet.models.description.labels import Labels, names_from, read_labels
from npufleet.models.description.metadata import stated_in
from npufleet.models.description.settings import SETTINGS, convert
from npufleet.results import codes
from npufleet.results.findings import Finding

_KEYS = (*SETTINGS, "labels", "names", "source", "source_settings", "variants")
# Keys of Ultralytics' export metadata and data set files, either of which may serve as the sidecar.
_FOREIGN_KEYS = (
    *("description", "author", "date", "version", "license", "docs", "stride", "batch", "imgsz", "args"),
    *("channels", "end2end", "head", "kpt_names", "nc", "path", "train", "val", "test"),
    *("flip_idx", "roboflow"),
)


@dataclass(frozen=True)
class Sidecar:
    """`settings` are those that the user wrote; `stated` is what an exporter left in the same file."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    stated: Mapping[str, Any] = field(default_factory=dict)
    labels: Labels = ()
    path: Path | None = None
    source: Path | None = None
    # The flags with which the source was read when it was converted.
    source_settings: Mapping[str, Any] = field(default_factory=dict)
    variants: Mapping[str, Path] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


def find_sidecar(model: Path) -> Path | None:
    return next(iter(_candidates(model)), None)


def _candidates(model: Path) -> list[Path]:
    """List the YAML files that are named after the model, in any case, with the one that counts first."""
    names = [name + suffix for name in (model.name, model.stem) for suffix in (".yaml", ".yml")]
    try:
        listed = sorted(os.listdir(model.parent))
    except OSError:
        listed = names
    found = [entry for name in names for entry in listed if entry.lower() == name.lower()]
    if sum(entry.lower() == model.name.lower() for entry in listed) > 1:
        # Two models differ only in case, so their files must not be mixed up.
        found = [entry for entry in found if Path(entry).stem in (model.name, model.stem)]
    found.sort(key=lambda entry: entry not in names)
    return [path for path in map(model.with_name, dict.fromkeys(found)) if os.path.isfile(path)]


def read_sidecar(model: Path) -> Sidecar:
    paths = _candidates(model)
    if not paths:
        return Sidecar()
    sidecar = _read(paths[0])
    hint = "Keep this model's settings in one file."
    ignored = [
        Finding("second-yaml", "warning", f"{paths[0]} is read, and {other.name} is not", hint)
        for other in paths[1:]
    ]
    return replace(sidecar, findings=(*ignored, *sidecar.findings))


def _read(path: Path) -> Sidecar:
    from npufleet.text.yamlfile import read_yaml

    document = read_yaml(path, ModelError)
    if document is None:
        return Sidecar()
    if not isinstance(document, Mapping):
        raise ModelError(path, "must be a mapping of settings", "Write lines such as `task: detect`.")
    exported = stated_in(document) if "stride" in document else {}
    given = {key: value for key, value in document.items() if value is not None}
    if isinstance(given.get("anchors"), str) and re.search(r"[^-+\d\s.,;\[\]]", given["anchors"]):
        given["anchors"] = read_anchors(_file(path, document, "anchors"))
    source = _file(path, document, "source") if "source" in given else None
    findings = [_unknown(path, document, key) for key in document if key not in _KEYS + _FOREIGN_KEYS]
    if source and not os.path.exists(source):
        findings.append(_missing_source(path, document, source))
        source = None
    return Sidecar(
        settings={key: _setting(path, document, key, given[key]) for key in SETTINGS if key in given},
        stated=exported,
        labels=_labels(path, document),
        path=path,
        source=source,
        source_settings=_source_settings(path, document),
        variants=_variants(path, document),
        findings=tuple(findings),
    )


def folder_metadata(model: Path) -> dict[str, Any]:
    """What Ultralytics' metadata.yaml says. It serves a whole folder, so it may be another model's."""
    path = model.with_name("metadata.yaml")
    if not os.path.isfile(path):
        return {}
    from npufleet.text.yamlfile import read_yaml

    try:
        document = read_yaml(path, ModelError)
    except ModelError:
        return {}
    return stated_in(document) if isinstance(document, Mapping) else {}


def _error(path: Path, document: Any, key: Any, cause: str, hint: str) -> ModelError:
    from npufleet.text.yamlfile import line_of

    return ModelError(path, cause, hint, line=line_of(document, key))


def _setting(path: Path, document: Any, key: str, value: Any) -> Any:
    try:
        return convert(key, value)
    except ValueError as error:
        raise _error(path, document, key, f"{key} cannot be {reprlib.repr(value)}", str(error)) from None


def _file(path: Path, document: Any, key: Any) -> Path:
    name = document[key]
    if not isinstance(name, str) or not name.strip() or "\0" in name:
        raise _error(path, document, key, f"{key} must name a file", "Give its path from this file's folder.")
    return path.parent / os.path.expanduser(name.replace("\\", "/"))


def _labels(path: Path, document: Mapping[str, Any]) -> Labels:
    key = "labels" if "labels" in document else "names"
    if document.get(key) is None:
        return ()
    if isinstance(document[key], str):
        return read_labels(_file(path, document, key))
    if names := names_from(document[key]):
        return names
    raise _error(path, document, key, f"{key} holds no class names", "Give a list, or the path of a file.")


def _source_settings(path: Path, document: Mapping[str, Any]) -> dict[str, Any]:
    given = document.get("source_settings") or {}
    if not isinstance(given, Mapping) or not set(given) <= set(SETTINGS):
        hint = f"Write it as {{mean: 127.5, std: 127.5}}. The settings are {', '.join(SETTINGS)}."
        raise _error(path, document, "source_settings", "source_settings must map settings to values", hint)
    return {key: _setting(path, given, key, value) for key, value in given.items()}


def _variants(path: Path, document: Mapping[str, Any]) -> dict[str, Path]:
    variants = document.get("variants") or {}
    if not isinstance(variants, Mapping):
        hint = "Write a line for each SoC under it, such as `imx93: model_vela.tflite`."
        raise _error(path, document, "variants", "variants must map SoCs to files", hint)
    return {str(soc): _file(path, variants, soc) for soc in variants}


def _unknown(path: Path, document: Any, key: Any) -> Finding:
    hint = suggestion(str(key), _KEYS) or f"The keys are {', '.join(_KEYS)}."
    error = _error(path, document, key, f"the key {key!r} is unknown and was ignored", hint)
    return Finding("unknown-setting", "warning", error.message, hint)


def _missing_source(path: Path, document: Any, source: Path) -> Finding:
    """A model is often handed on without its original, and must still run."""
    hint = "Put it back, correct `source`, or name it with --source."
    cause = f"the source {source} is missing, so nothing is compared with it or taken from it"
    return Finding(
        codes.SOURCE_MISSING, "warning", _error(path, document, "source", cause, hint).message, hint
    )
