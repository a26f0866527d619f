"""Puts a converted model in its place, with the YAML file that lets every command use it with no flags."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from npufleet.conversion.repairs import Repaired
from npufleet.local_paths import replacing
from npufleet.models import Model, load_model
from npufleet.models.description.settings import FAMILIES
from npufleet.models.description.sidecar import read_sidecar
from npufleet.models.description.sidecar_writer import write_sidecar
from npufleet.results import codes
from npufleet_agent.layout import head_of

_PREPROCESSING = ("mean", "std", "resize", "bgr")
_OTHER_KEYS = ("labels", "source", "source_settings", "variants")


def travelling_settings(model: Model, given: Mapping[str, Any], repaired: Repaired) -> dict[str, Any]:
    """State how the source is fed and read, since the new file may not show it, and the source may go.

    `given` are the user's settings for the source.
    """
    layout, image = model.layout, dict(model.layout["image"] or {})
    feeding = {key: image[key] for key in _PREPROCESSING if image}
    if repaired.settings.get("task") == "raw":
        return {**feeding, **repaired.settings}
    # A cut takes off the choice of boxes too.
    family = layout["family"].removesuffix("-end2end") if repaired.decoded_anew else layout["family"]
    reading: dict[str, Any] = {"family": family} if family in FAMILIES else {}
    if layout["task"] != "raw" or not reading:
        reading["task"] = layout["task"]
    if family.startswith("yolo") and (keypoints := head_of(layout).get("keypoints")):
        reading["kpt_shape"] = keypoints
    labels = {"labels": list(model.labels)} if model.labels else {}
    return {**given, **reading, **feeding, **repaired.settings, **labels}


def described(path: Path, settings: Mapping[str, Any]) -> Model:
    """Read a file of the work folder as a user's command would, with these settings beside it."""
    write_sidecar(path, settings)
    return load_model(path)


def deliver(made: Path, output: Path, settings: Mapping[str, Any], source: Model | None) -> None:
    """Replace `output` by one rename. The YAML file goes first, so that a fault there costs no model."""
    earlier = read_sidecar(output)
    stale = [*earlier.settings, *(key for key in _OTHER_KEYS if getattr(earlier, key))]
    stale += ["source"] if any(finding.code == codes.SOURCE_MISSING for finding in earlier.findings) else []
    entries = {**dict.fromkeys(stale), **settings}
    if source:
        entries["source"] = _path_from(output.parent, source.file.path)
        if source.arguments and source.arguments.overrides:
            entries["source_settings"] = dict(source.arguments.overrides)
    with replacing(output) as part:
        shutil.copyfile(made, part)
        write_sidecar(output, entries)


def _path_from(folder: Path, source: Path) -> str:
    """A relative path survives when a project's folder is moved or cloned."""
    try:
        return Path(os.path.relpath(source.parent.resolve() / source.name, folder.resolve())).as_posix()
    except ValueError:  # They lie on two of Windows' drives.
        return source.resolve().as_posix()
