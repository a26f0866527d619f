"""Runs photos through a model on this computer, once with each scaling."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.board.host import connect_host, host_target
from npufleet.errors import UsageError
from npufleet.inference.inputs import Input, read_input
from npufleet.inference.loaded_model import LoadedModel, Observations
from npufleet.inference.odd_outputs import OddOutput
from npufleet.inference.request import ModelRequest
from npufleet.models import Model
from npufleet.operations.inspect.support import changed_copies, support
from npufleet.results.folder import RunFolder
from npufleet.results.inspection import ScalingTrial
from npufleet.results.records import InputResult, Problem
from npufleet_agent.vision import InputError, Processor
from npufleet_agent.vision.processor import Sample
from npufleet_agent.vision.records import UprightPhoto
from npufleet_agent.worker.outputs import odd_outputs

# The copies' answers keep weak scores too, so that a slight drop does not count as a loss.
_LISTED_CLASSES, _LEAST_SCORE = 100, 0.1


@dataclass(frozen=True)
class TrialPhoto:
    item: Input
    photo: UprightPhoto
    copies: Sequence[UprightPhoto]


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
        photos.append(TrialPhoto(item, photo, changed_copies(photo)))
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


def _run_trial(
    model: LoadedModel, trial: ScalingTrial, photos: Sequence[TrialPhoto], folder: RunFolder | None
) -> ScalingTrial:
    layout = model.candidate.model.layout.copy()
    assert layout["image"]
    layout["image"] = {**layout["image"], "mean": list(trial.mean), "std": list(trial.std), "bgr": trial.bgr}
    shown = Processor(layout, **model.decoding)
    rated = Processor(layout, (), conf=_LEAST_SCORE, top=_LISTED_CLASSES)

    def answer(photo: UprightPhoto) -> InputResult:
        prepared = rated.prepare(Sample("", photo))
        return checked(
            InputResult, {**rated.decode(prepared, model.invoke(prepared.tensors)[0]), "input": ""}
        )

    results, supports, faults = [], [], []
    for one in photos:
        prepared = shown.prepare(Sample(one.item.path, one.photo))
        outputs, _ = model.invoke(prepared.tensors)
        decoded, picture = shown.decode(prepared, outputs), None
        if folder and (drawn := shown.draw(prepared, decoded, outputs)):
            picture = folder.write("scalings", f"{one.item.stem}_{trial.name}.jpg", drawn)
        results.append(checked(InputResult, {**decoded, "input": one.item.path, "picture": picture}))
        faults += [OddOutput(**odd).describe() for odd in odd_outputs(layout, outputs)]
        if "classes" in decoded or "detections" in decoded:
            supports.append(support(results[-1], list(map(answer, one.copies))))
    rating = None if not supports else 0.0 if faults else round(statistics.fmean(supports), 3)
    return replace(trial, inputs=tuple(results), support=rating, fault=next(iter(faults), None))
