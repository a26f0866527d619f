"""Runs photos through a model on this computer with each usual scaling, and rates the answers.

A confident answer proves little, since a badly scaled input often saturates a model. So an answer counts as
far as it holds when the photo changes slightly, and goes away when the photo's pixels are shuffled.
"""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageEnhance

from npufleet.board.agent import checked
from npufleet.board.host import connect_host, host_target
from npufleet.errors import UsageError
from npufleet.inference.inputs import Input, read_input
from npufleet.inference.loaded_model import LoadedModel, Observations
from npufleet.inference.odd_outputs import OddOutput
from npufleet.inference.request import ModelRequest
from npufleet.models import Model
from npufleet.results.folder import RunFolder
from npufleet.results.inspection import ScalingTrial
from npufleet.results.records import InputResult, Problem
from npufleet_agent.vision import InputError, Processor
from npufleet_agent.vision.processor import Sample
from npufleet_agent.vision.records import UprightPhoto
from npufleet_agent.worker.outputs import odd_outputs

_ALL_CLASSES = 10_000
_LEAST_SCORE = 0.05


@dataclass(frozen=True)
class TrialPhoto:
    """`alike` are slightly changed copies of the photo, and `shuffled` has its colours and no content."""

    item: Input
    photo: UprightPhoto
    alike: tuple[UprightPhoto, ...]
    shuffled: UprightPhoto


def read_photos(model: Model, inputs: Sequence[Input]) -> list[TrialPhoto]:
    """Raises UsageError."""
    processor, photos = Processor(model.layout, ()), []
    for item in inputs:
        data = read_input(item)
        if isinstance(data, Problem):
            raise UsageError(f"{item.path}: {data.message}", data.hint)
        try:
            photo = None if item.is_array else processor.read(data, item.path).photo
        except InputError as fault:
            raise UsageError(fault.message, fault.hint) from None
        if photo is None:
            raise UsageError(f"{item.path}: is an array, which is never scaled", "Give --try photos.")
        photos.append(_with_copies(item, photo))
    return photos


def run_trials(
    request: ModelRequest,
    scalings: Sequence[ScalingTrial],
    photos: Sequence[TrialPhoto],
    folder: RunFolder | None,
) -> list[ScalingTrial]:
    """Give each scaling its answers and its support. Raises BoardError if the model does not run here."""
    assert request.model
    on_cpu = replace(request, backend="cpu", variants={}, force=True)
    with host_target() as host:
        connect_host(host)
        with LoadedModel.load(host, on_cpu, Observations()) as model:
            return [_run_trial(model, scaling, photos, folder) for scaling in scalings]


def _with_copies(item: Input, photo: UprightPhoto) -> TrialPhoto:
    image = photo.image
    width, height = image.size
    inner = (width // 20, height // 20, width - width // 20, height - height // 20)
    alike = (image.resize(image.size, box=inner), ImageEnhance.Brightness(image).enhance(0.75))
    # Coarse cells, so that a model with a small input does not see them blurred to one colour.
    cells = np.asarray(image.resize((32, 32))).reshape(-1, 3)
    mixed = Image.fromarray(np.random.default_rng(0).permutation(cells).reshape(32, 32, 3))
    shuffled = replace(photo, image=mixed.resize(image.size, Image.Resampling.BILINEAR))
    return TrialPhoto(item, photo, tuple(replace(photo, image=copy) for copy in alike), shuffled)


def _run_trial(
    model: LoadedModel, trial: ScalingTrial, photos: Sequence[TrialPhoto], folder: RunFolder | None
) -> ScalingTrial:
    layout = model.candidate.model.layout.copy()
    assert layout["image"]
    layout["image"] = {**layout["image"], "mean": list(trial.mean), "std": list(trial.std), "bgr": trial.bgr}
    shown = Processor(layout, **model.decoding)
    rated = Processor(layout, (), conf=_LEAST_SCORE, top=_ALL_CLASSES)

    def scores(photo: UprightPhoto) -> Mapping[int, float]:
        prepared = rated.prepare(Sample("", photo))
        return dict(_best_scores(rated.decode(prepared, model.invoke(prepared.tensors)[0])))

    results, supports, faults = [], [], []
    for one in photos:
        prepared = shown.prepare(Sample(one.item.path, one.photo))
        outputs, _ = model.invoke(prepared.tensors)
        decoded, picture = shown.decode(prepared, outputs), None
        if folder and (drawn := shown.draw(prepared, decoded)):
            picture = folder.write("scalings", f"{one.item.stem}_{trial.name}.jpg", drawn)
        results.append(checked(InputResult, {**decoded, "input": one.item.path, "picture": picture}))
        faults += [OddOutput(**odd).describe() for odd in odd_outputs(layout, outputs)]
        if "classes" in decoded or "detections" in decoded:
            alike = [dict(_best_scores(rated.decode(prepared, outputs))), *map(scores, one.alike)]
            supports.append(_support(alike, scores(one.shuffled)))
    support = None if not supports else 0.0 if faults else round(statistics.fmean(supports), 3)
    return replace(trial, inputs=tuple(results), support=support, fault=next(iter(faults), None))


def _best_scores(decoded: Mapping[str, list[dict[str, float]]]) -> Iterator[tuple[int, float]]:
    """Each class with its scores, the best last."""
    for found in reversed(decoded.get("classes") or decoded.get("detections") or []):
        yield int(found["class_id"]), min(max(found["score"] or 0.0, 0.0), 1.0)


def _support(alike: Sequence[Mapping[int, float]], shuffled: Mapping[int, float]) -> float:
    """The most by which a class's mean score in the photo and its copies beats that in the shuffled one."""
    gains = (
        statistics.fmean(view.get(class_id, 0.0) for view in alike) - shuffled.get(class_id, 0.0)
        for class_id in alike[0]
    )
    return max([0.0, *gains])
