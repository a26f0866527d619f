"""A model as the commands use it: its file, its original, its layout and its labels."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import Any

from npufleet.errors import ModelError
from npufleet.models.description.labels import Labels, read_labels, renumbered
from npufleet.models.description.metadata import stated_in
from npufleet.models.description.settings import checked_overrides
from npufleet.models.description.sidecar import Sidecar, folder_metadata, read_sidecar
from npufleet.models.description.vocabularies import COCO_80, COCO_90, COCO_91, VOC_21
from npufleet.models.families.base import Head
from npufleet.models.graph import ModelFile, Tensor
from npufleet.models.layout import build_layout
from npufleet.models.reader import read_model
from npufleet.models.tensor_inputs import state_note, with_input_details
from npufleet.models.tflite.signatures import signature_guess, with_signature
from npufleet.results.findings import Finding
from npufleet_agent.layout import Layout

_LABELS_HINT = "Pass the model's own names with --labels."


@dataclass(frozen=True)
class LoadArguments:
    """What `load_model` was given."""

    path: Path
    source: str | os.PathLike[str] | None
    labels: str | os.PathLike[str] | None
    overrides: Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    """`source` is the uncompiled original: `file` itself if that is plain, and None if it is not known."""

    file: ModelFile
    source: ModelFile | None
    layout: Layout
    labels: Labels
    findings: tuple[Finding, ...]
    variants: Mapping[str, Path]
    # The other model that the uncompiled one was converted from, if that is known.
    converted_from: Path | None = None
    # None for a release.
    arguments: LoadArguments | None = None
    # The tensors at which its family would cut the head off before quantizing, if it names any.
    cuts: tuple[Tensor, ...] = ()

    def reloaded(self, settings: Mapping[str, Any]) -> Model:
        """Read its file again, with these settings above all others."""
        given = self.arguments
        assert given, "a release's settings are fixed"
        overrides = {**given.overrides, **settings}
        model = load_model(given.path, source=given.source, labels=given.labels, overrides=overrides)
        return replace(model, variants=self.variants)


def load_model(
    path: str | os.PathLike[str],
    *,
    source: str | os.PathLike[str] | None = None,
    labels: str | os.PathLike[str] | None = None,
    overrides: Mapping[str, Any] = MappingProxyType({}),
) -> Model:
    """Read a model and work out how to use it.

    Arguments win over the YAML file beside the model, and that over metadata; the model's own win over its
    source's. The `source` of a plain, converted file lends its labels and settings, and is `converted_from`.
    """
    flags = checked_overrides(overrides)
    file = read_model(path)
    sidecar = read_sidecar(file.path)
    original = _original(file, source or sidecar.source)
    inherited = read_sidecar(original.path) if original else Sidecar()
    stated = {**inherited.stated, **sidecar.stated, **_exported(file, original)}
    given = {**inherited.settings, **sidecar.settings, **flags}
    told = read_labels(Path(labels)) if labels else sidecar.labels or inherited.labels
    names = told or stated.get("labels", ())

    signature = given.get("signature")
    if signature and file.format != "dla":
        file = with_signature(file, signature)
    if signature and original and file.compiled_for:
        original = with_signature(original, signature)

    uncompiled = original if file.compiled_for else file
    recognised = build_layout(file, uncompiled or file, stated, given, len(names))
    told_by = Path(labels) if labels else sidecar.path if sidecar.labels else inherited.path
    names, naming = _named(recognised.head, names, told_by if told else None, file)
    findings = [*dict.fromkeys((*sidecar.findings, *inherited.findings)), *recognised.findings, *naming]
    layout = with_input_details(recognised.layout, file, uncompiled or file, given.get("state", {}))
    findings += [*([] if signature else signature_guess(file)), *state_note(layout)]
    if file.format == "dla" and original is None:
        message = "A .dla file does not say what its inputs and outputs are."
        findings = [
            Finding("source-needed", "error", message, "Name the model it was compiled from with --source.")
        ]
    arguments = LoadArguments(Path(path), source, labels, flags)
    converted_from = original.path if original and original.sha256 != file.sha256 else None
    if file.compiled_for:
        converted_from = inherited.source
    return Model(
        file,
        uncompiled,
        layout,
        names,
        tuple(findings),
        sidecar.variants,
        converted_from,
        arguments,
        recognised.head.cuts,
    )


def load_source(converted: Path, source: Path, labels: str | os.PathLike[str] | None = None) -> Model:
    """Read the model that `converted` was made from, with the flags that it was given then."""
    sidecar = read_sidecar(converted)
    is_named = sidecar.source is not None and sidecar.source.resolve() == source.resolve()
    return load_model(source, labels=labels, overrides=sidecar.source_settings if is_named else {})


def _original(file: ModelFile, path: str | os.PathLike[str] | None) -> ModelFile | None:
    if path is None:
        return None
    original = read_model(path)
    if original.compiled_for:
        cause = f"is compiled for {original.compiled_for}, so it cannot be the source of {file.path.name}"
        raise ModelError(original.path, cause, "Name the file that was given to the compiler.")
    return original


def _exported(file: ModelFile, original: ModelFile | None) -> dict[str, Any]:
    stated = {**(stated_in(original.metadata) if original else {}), **stated_in(file.metadata)}
    if "labels" in stated:
        return stated
    beside = folder_metadata(file.path) or (folder_metadata(original.path) if original else {})
    return {**beside, **stated}


def _named(head: Head, names: Labels, told_by: Path | None, file: ModelFile) -> tuple[Labels, list[Finding]]:
    """The names in the model's own numbering. `told_by` is the user's file that they came from, if any."""
    if head.task == "raw":
        return names, []
    if not names:
        return _guessed_names(head)
    count = head.classes
    if count is None and head.conventions.loose_class_count and names in (COCO_80, COCO_90):
        count = len(_guessed_names(head)[0]) or None
    if count is None or count == len(names):
        return names, []
    mismatch = f"{len(names)} names, but the model has {count} classes"
    if fitted := renumbered(names, count):
        message = f"The labels hold {mismatch}; guessed that they differ only in background or unused ids."
        return fitted, [Finding("guessed-labels", "info", message, _LABELS_HINT)]
    if head.conventions.loose_class_count:
        return names, [Finding("label-count", "warning", f"The labels hold {mismatch}.", _LABELS_HINT)]
    if told_by:
        raise ModelError(
            told_by, f"holds {mismatch}", f"Give the names that {file.path.name} was trained with."
        )
    guessed, findings = _guessed_names(head)
    message = f"The metadata holds {mismatch}, so they were not used."
    return guessed, [Finding("label-count", "warning", message, _LABELS_HINT), *findings]


def _guessed_names(head: Head) -> tuple[Labels, list[Finding]]:
    names: Labels = ()
    origin = "COCO's"
    if (
        head.task != "semantic"
        and len(head.conventions.labels) == head.classes
        and head.conventions.labels not in (COCO_80, COCO_91)
    ):
        message = f"The model has no class names; guessed those of {head.family}'s published models."
        return head.conventions.labels, [Finding("guessed-labels", "info", message, _LABELS_HINT)]
    if head.task == "pose":
        names = ("person",) if head.classes in (1, None) and head.decoding["keypoints"][0] == 17 else ()
    elif head.task == "semantic":
        names, origin = VOC_21 if head.classes == len(VOC_21) else (), "PASCAL VOC's"
    elif head.task != "classify" and head.classes is not None:
        names = next((known for known in (COCO_80, COCO_90, COCO_91) if len(known) == head.classes), ())
    elif head.task != "classify":
        names = head.conventions.labels
    if not names:
        return (), [
            Finding("no-labels", "info", "The model has no class names, so ids are shown.", _LABELS_HINT)
        ]
    message = f"The model has no class names; guessed {origin} {len(names)}."
    if head.task == "pose":
        message = "The model has no class names; guessed 'person' from its 17 keypoints."
    return names, [Finding("guessed-labels", "info", message, _LABELS_HINT)]
