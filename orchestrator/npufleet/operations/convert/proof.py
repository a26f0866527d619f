"""Shows whether a new model gives its source's answers, and where quantization harmed them."""

from __future__ import annotations

import functools
from dataclasses import replace

from npufleet.conversion.repairs import check_exact
from npufleet.inference.conversion_check import compare_with_source, unchecked_conversion
from npufleet.inference.inputs import find_inputs
from npufleet.models import Model
from npufleet.operations.convert.making import NewModel
from npufleet.operations.convert.request import ConvertRequest
from npufleet.results.conversion import LayerLoss
from npufleet.results.folder import RunFolder
from npufleet.results.records import Evidence
from npufleet.results.verification import AgreementVerdict, Conversion

# A match counts as harmed where a measure takes this share of its limit.
_HARM = 0.5
_BY_WEIGHT: tuple[AgreementVerdict, ...] = ("mismatch", "match", "inconclusive")


def prove(request: ConvertRequest, new: NewModel, folder: RunFolder | None) -> Conversion:
    """Compare exactly where the repairs were exact, and by decoded answers where those may have moved."""
    name, repaired, checks = request.model.file.path.name, new.repaired, []
    if repaired and repaired.exact:
        found = check_exact(request.model, repaired)
        evidence = Evidence("exact-comparison", found.message)
        checks.append(Conversion(verdict=found.verdict, source=name, evidence=(evidence,)))
    if new.source and (not repaired or not repaired.exact or repaired.decoded_anew or request.samples):
        checks.append(_decoded(request, new.source, new.model, folder))
    elif new.quantization:
        # The source as it was cut gives the same tensors.
        checks.append(replace(_decoded(request, new.quantization.model, new.model, folder), source=name))
    if not checks:
        reason = f"{name} gives no answers to compare with. Name the model it was made from with --source"
        return unchecked_conversion(name, reason)
    return replace(
        checks[-1],
        verdict=min((check.verdict for check in checks), key=_BY_WEIGHT.index),
        evidence=tuple(evidence for check in checks for evidence in check.evidence),
    )


def _decoded(request: ConvertRequest, source: Model, made: Model, folder: RunFolder | None) -> Conversion:
    inputs, _ = find_inputs(request.samples.checking if request.samples else ())
    save = functools.partial(folder.write, "conversion") if folder else None
    return compare_with_source(source, made, inputs, conf=request.conf, iou=request.iou, save_picture=save)


def harmed_layers(request: ConvertRequest, new: NewModel, conversion: Conversion) -> tuple[LayerLoss, ...]:
    measures = [evidence.values for evidence in conversion.evidence if "limit" in evidence.values]
    harmed = conversion.verdict == "mismatch" or any(
        abs(measure["value"]) > _HARM * measure["limit"] for measure in measures
    )
    return new.quantization.worst_layers() if harmed and new.quantization and request.quantizes else ()
