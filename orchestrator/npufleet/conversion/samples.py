"""The inputs of a conversion: which calibrate it, which check it, and whether they are enough."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npufleet.errors import FileError
from npufleet.models import Model
from npufleet.results.findings import Finding
from npufleet.text.words import plural
from npufleet_agent.vision import InputError, Prepared, Processor
from npufleet_agent.vision.records import Array

# Ranges hardly move after this many, and each costs a slow inference.
_MOST_CALIBRATING = 300
_MOST_CHECKING = 24
_ENOUGH = 20
# Photos are alike where their thumbnails differ by less than this share of the range of a pixel.
_ALIKE, _THUMBNAIL = 0.02, 16


@dataclass(frozen=True)
class Samples:
    """Paths of photos or tensors. `checking` holds none of `calibrating`, unless there is only one."""

    calibrating: tuple[str, ...]
    checking: tuple[str, ...]
    are_photos: bool
    findings: tuple[Finding, ...]
    # Why they may not do for calibration.
    doubts: tuple[Finding, ...]


def prepared(processor: Processor, path: str) -> Prepared:
    """Read an input as every command does. Raises InputError."""
    try:
        data = Path(path).read_bytes()
    except OSError as fault:
        raise InputError(f"{path}: cannot be read: {fault.strerror}", "Check the file's rights.") from None
    ready = processor.prepare(processor.read(data, path))
    if not all(np.isfinite(tensor).all() for tensor in ready.tensors):
        raise InputError(f"{path}: holds NaN or infinity", "Calibrate with inputs that the model can take.")
    return ready


def choose_samples(model: Model, paths: Sequence[str]) -> Samples:
    """Keep every fourth input out of calibration. Raises FileError if none can be read."""
    processor = Processor(model.layout, ())
    usable, faults, thumbnails, are_photos = [], [], [], True
    for path in spread(paths, _MOST_CALIBRATING + _MOST_CHECKING):
        try:
            ready = prepared(processor, path)
        except InputError as fault:
            faults.append((path, fault))
            continue
        usable.append(path)
        are_photos &= ready.photo is not None
        thumbnails.append(_thumbnail(ready, model))
    if not usable:
        path, first = faults[0]
        raise FileError(path, first.message.removeprefix(f"{path}: "), first.hint)
    checking = spread(usable, min(max(len(usable) // 4, 1), _MOST_CHECKING))
    calibrating = [path for path in usable if path not in checking] or usable
    doubts = _doubts(len(usable), _distinct(thumbnails), "photos" if are_photos else "inputs")
    findings = []
    if faults:
        message = f"Passed over {plural(len(faults), 'input')}, such as {faults[0][1].message}."
        findings.append(Finding("inputs-unreadable", "warning", message, faults[0][1].hint))
    return Samples(tuple(calibrating), tuple(checking), are_photos, tuple(findings), tuple(doubts))


def spread(paths: Sequence[str], count: int) -> list[str]:
    """Take at most that many, from all over the list."""
    if len(paths) <= count:
        return list(paths)
    return [paths[(2 * place + 1) * len(paths) // (2 * count)] for place in range(count)]


def _thumbnail(ready: Prepared, model: Model) -> Array:
    """Sum an input up in a few hundred numbers, on a scale where its values span 1."""
    image = model.layout["image"]
    if image is None:
        values = np.concatenate([tensor.ravel() for tensor in ready.tensors]).astype(np.float64)
        return np.asarray(values[:: values.size // 1024 + 1] / (np.ptp(values) or 1))
    pixels = ready.tensors[0][0].mean(axis=0 if image["channels_first"] else 2) * np.mean(image["std"]) / 255
    side = min(_THUMBNAIL, *pixels.shape)
    bands = np.array_split(pixels, side)
    return np.array([cell.mean() for band in bands for cell in np.array_split(band, side, axis=1)])


def _distinct(thumbnails: Sequence[Array]) -> int:
    kept: list[Array] = []
    for thumbnail in thumbnails:
        if not kept or np.sqrt(((np.array(kept) - thumbnail) ** 2).mean(axis=1)).min() > _ALIKE:
            kept.append(thumbnail)
    return len(kept)


def _doubts(count: int, distinct: int, noun: str) -> list[Finding]:
    findings = []
    hint = f"Give 100 or more {noun} that show what the board will see, in all its variety."
    if count < _ENOUGH:
        message = f"{count} {noun} are too few to find each layer's range, and to check the result."
        if count == 1:
            message = "One input is too few: it both calibrates and checks the result, which shows little."
        findings.append(Finding("few-calibration-inputs", "warning", message, hint))
    if count > 1 and distinct <= count / 2 and distinct < _ENOUGH:
        message = (
            f"The {count} {noun} are nearly alike: only {distinct} of them can be told apart. "
            "Other scenes may be clipped, and the check cannot show it."
        )
        findings.append(Finding("uniform-calibration-inputs", "warning", message, hint))
    return findings
