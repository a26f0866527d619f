"""Pairs a model's classes with a dataset's by name, since their numberings seldom agree."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from npufleet.datasets.records import Dataset
from npufleet.errors import FileError
from npufleet.models import Model
from npufleet.models.description.vocabularies import COCO_80, COCO_90, COCO_91, UNUSED
from npufleet.results.findings import Finding
from npufleet_agent.layout import head_of

# PASCAL VOC's and Darknet's words for COCO's classes.
_SYNONYMS = {
    "aeroplane": "airplane",
    "motorbike": "motorcycle",
    "sofa": "couch",
    "tvmonitor": "tv",
    "hairdryer": "hairdrier",
}
_PLACEHOLDERS = ("", UNUSED, "???")
_WORDNET_ID = re.compile(r"n\d{8}\b")
_LABELS_HINT = "Give the model the dataset's names with --labels."


@dataclass(frozen=True)
class Pairing:
    """`names` are the dataset's classes. `of_model` maps the model's class ids to their positions."""

    names: Sequence[str]
    of_model: Mapping[int, int]
    findings: tuple[Finding, ...] = ()


def pair_classes(model: Model, dataset: Dataset, hooks: Collection[str] = ()) -> Pairing:
    """Raises FileError if the dataset cannot measure this model, with these of the user's functions."""
    _check_task(model, dataset, hooks)
    present = {truth.class_index for photo in dataset.photos for truth in photo.objects}
    present |= {photo.class_index for photo in dataset.photos if photo.class_index is not None}
    if not present:
        raise FileError(
            dataset.path, "marks no object in these photos", "Give ground truth, or a higher --limit."
        )
    pairing = (
        _by_id(model, max(present) + 1)
        if dataset.classes is None
        else _paired(model, dataset.classes, present)
    )
    unknown = [pairing.names[index] for index in sorted(present - set(pairing.of_model.values()))]
    if len(unknown) == len(present):
        own = f"the model's ({_some(model.labels)})" if model.labels else "the model's, which have no names"
        raise FileError(dataset.path, f"none of its classes ({_some(unknown)}) is among {own}", _LABELS_HINT)
    if not unknown:
        return pairing
    message = (
        f"the model lacks {len(unknown)} of the dataset's classes, which are not scored: {_some(unknown)}"
    )
    finding = Finding("classes-unmatched", "warning", message, "If only their names differ, use --labels.")
    return Pairing(pairing.names, pairing.of_model, (*pairing.findings, finding))


def _check_task(model: Model, dataset: Dataset, hooks: Collection[str]) -> None:
    takes_photos = model.layout.get("image") or "prepare" in hooks
    if takes_photos and "decode" in hooks:
        return
    task, name = model.layout["task"], model.file.path.name
    if task not in ("classify", "detect", "segment", "pose") or not takes_photos:
        hint = "eval scores classifiers and detectors of photos. If it is one, pass --task."
        raise FileError(model.file.path, f"cannot be scored: its task is {task}, or it takes no photos", hint)
    if dataset.by_folder and task != "classify":
        raise FileError(dataset.path, f"has no boxes, which {name} finds", "Give a COCO or YOLO dataset.")
    if task == "classify" and not dataset.by_folder:
        raise FileError(dataset.path, f"has boxes, but {name} classifies", "Give a folder per class.")


def _by_id(model: Model, count: int) -> Pairing:
    """A YOLO dataset with no names numbers COCO's classes to 80, also where the model leaves gaps."""
    if model.labels in (COCO_90, COCO_91) and count <= len(COCO_80):
        names, pairs, whose = COCO_80, _by_name(model.labels, COCO_80), "COCO's 80"
    else:
        own = len(model.labels) or (head_of(model.layout).get("classes") or count)
        names = (*model.labels, *(f"class {index}" for index in range(len(model.labels), max(count, own))))
        pairs, whose = {index: index for index in range(own)}, "the model's own"
    message = f"the dataset has no class names; guessed that its ids are {whose}"
    return Pairing(
        names, pairs, (Finding("guessed-classes", "info", message, "Name its YAML file instead."),)
    )


def _paired(model: Model, names: Sequence[str], present: Collection[int]) -> Pairing:
    pairs = _by_name(model.labels, [name if index in present else "" for index, name in enumerate(names)])
    if pairs:
        return Pairing(names, pairs)
    count = head_of(model.layout).get("classes")
    guessed = any(finding.code == "guessed-labels" for finding in model.findings)
    if all(name.isdecimal() and len(name) < 9 for name in names):
        pairs, how = (
            {int(name): index for index, name in enumerate(names)},
            "its class names are the model's ids",
        )
        pairs = {own: index for own, index in pairs.items() if count is None or own < count}
    elif count == 1001 and len(names) == 1000 and all(map(_WORDNET_ID.match, names)):
        pairs, how = (
            {index + 1: index for index in range(1000)},
            "the model has a background class, then these",
        )
    elif count == len(names) and (guessed or not model.labels or all(map(_WORDNET_ID.match, names))):
        pairs, how = {index: index for index in range(count)}, "the model has its classes in the same order"
    else:
        return Pairing(names, {})
    message = f"no class name of the dataset is the model's; guessed that {how}"
    return Pairing(names, pairs, (Finding("guessed-classes", "warning", message, _LABELS_HINT),))


def _by_name(labels: Sequence[str], names: Sequence[str]) -> dict[int, int]:
    """Whole names first. Then a class may answer to one of its synonyms: `n01440764 tench, Tinca tinca`."""
    pairs: dict[int, int] = {}
    for spellings in (_exact, _plain, _synonyms):
        taken, positions = set(pairs.values()), dict[str, int]()
        for index, name in enumerate(names):
            for spelling in spellings(name) if index not in taken else ():
                positions.setdefault(spelling, index)
        for own, label in enumerate(labels):
            found = [positions[spelling] for spelling in spellings(label) if spelling in positions]
            if found and own not in pairs and label not in _PLACEHOLDERS:
                pairs[own] = found[0]
    return pairs


def _exact(name: str) -> list[str]:
    return [name]


def _plain(name: str) -> list[str]:
    import unicodedata

    # macOS stores the accents of folder names apart from their letters.
    bare = re.sub(r"[\s_'\u2019./-]", "", unicodedata.normalize("NFKC", name).casefold())
    return [_SYNONYMS.get(bare, bare)] if bare else []


def _synonyms(name: str) -> list[str]:
    parts = re.split(r",|(?<=^n\d{8})[\s_-]", name.strip())
    return [spelling for part in parts for spelling in _plain(part)]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")
