"""Makes the new model in a work folder, by converting its source or by repairing it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npufleet.conversion.converters import ONNX2TF, QUANTIZER, install
from npufleet.conversion.quantization import Quantization
from npufleet.conversion.repairs import Repaired, repair
from npufleet.events import Event, Listener
from npufleet.models import Model, load_source
from npufleet.models.checks.answers import check_answers
from npufleet.operations.convert.delivery import described, travelling_settings
from npufleet.operations.convert.request import ConvertRequest
from npufleet.platforms.checks.runtime import without_kernels
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.conversion import Step

_SPOILING = {codes.CRUSHED_SCORES, codes.COARSE_SCORES, codes.CLIPPED_BOXES}


@dataclass(frozen=True, kw_only=True)
class NewModel:
    """`source` is the user's model whose decoded answers it should give, if there is one.

    It came about through `quantization`, or else through `repaired`.
    """

    model: Model
    settings: Mapping[str, Any]
    steps: tuple[Step, ...]
    source: Model | None
    quantization: Quantization | None = None
    repaired: Repaired | None = None


def make_model(request: ConvertRequest, targets: Sequence[Facts], work: Path, listener: Listener) -> NewModel:
    """Raises DeployError."""
    for name in ("prepared", "converted", "result"):
        (work / name).mkdir()
    converts = request.quantizes or request.changes_format
    return (_converted if converts else _repaired)(request, targets, work, listener)


def _converted(request: ConvertRequest, targets: Sequence[Facts], work: Path, listener: Listener) -> NewModel:
    source = request.model
    needed = {ONNX2TF: request.changes_format, QUANTIZER: request.quantizes}
    install([converter for converter in needed if needed[converter]], listener)
    listener(Event("stage", None, "preparing the graph"))
    prepared = repair(source, targets, work / "prepared", request.cut_at, quantizing=True)
    settings = travelling_settings(source, request.settings, prepared)
    floats = described(prepared.path, settings)
    quantization = Quantization(
        floats, source.file, request.samples, work / "converted", request.timeout_s, listener
    )
    path = quantization.to_float_tflite()
    if request.quantizes:
        path = quantization.to_int8(request.per_tensor)
    finished = repair(described(path, settings), targets, work / "result")
    settings = {**settings, **finished.settings}
    return NewModel(
        model=described(finished.path, settings),
        settings=settings,
        steps=(*prepared.steps, *quantization.steps, *finished.steps),
        source=_answering_source(request, prepared),
        quantization=quantization,
    )


def _repaired(request: ConvertRequest, targets: Sequence[Facts], work: Path, listener: Listener) -> NewModel:
    listener(Event("stage", None, "repairing"))
    repaired = repair(request.model, targets, work / "result", request.cut_at)
    settings = travelling_settings(request.model, request.settings, repaired)
    return NewModel(
        model=described(repaired.path, settings),
        settings=settings,
        steps=repaired.steps,
        source=_answering_source(request, repaired),
        repaired=repaired,
    )


def _answering_source(request: ConvertRequest, repaired: Repaired) -> Model | None:
    """There is none for tensors from the middle. Where the source's answers are the fault, its own is."""
    if request.cut_at and not repaired.decoded_anew:
        return None
    spoiled = {finding.code for finding in check_answers(request.model)}
    if without_kernels(request.model.file) or spoiled & _SPOILING:
        return load_source(request.model.file.path, request.original) if request.original else None
    return request.model
