"""Takes one conversion through its steps, and judges what came of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from npufleet.events import Event, Listener
from npufleet.inference.conversion_check import doubts_about
from npufleet.models.checks.answers import check_answers
from npufleet.operations.convert.delivery import deliver
from npufleet.operations.convert.making import NewModel, make_model
from npufleet.operations.convert.outlook import outlook
from npufleet.operations.convert.proof import harmed_layers, prove
from npufleet.operations.convert.request import ConvertRequest
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.conversion import ConvertResult, TargetOutlook
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import Problem


def convert_model(
    request: ConvertRequest,
    targets: Sequence[Facts],
    work: Path,
    folder: RunFolder | None,
    listener: Listener,
) -> ConvertResult:
    """Raises DeployError if no file can be made."""
    new = make_model(request, targets, work, listener)
    listener(Event("stage", None, "comparing with the source"))
    conversion = prove(request, new, folder)
    layers = harmed_layers(request, new, conversion)
    outlooks = []
    for facts in targets:
        listener(Event("stage", None, f"checking it for {facts.soc}"))
        before, after = outlook(request.model, facts), outlook(new.model, facts)
        outlooks.append(TargetOutlook(target=facts.soc or "", bsp=facts.bsp, before=before, after=after))
    file = new.model.file
    path = _place_for_mismatch(request) if conversion.verdict == "mismatch" else request.output
    changed = not path.is_file() or path.read_bytes() != file.path.read_bytes()
    deliver(file.path, path, new.settings, new.source)
    result = ConvertResult(
        board=None,
        path=str(path),
        sha256=file.sha256,
        changed=changed,
        size_bytes=file.size,
        steps=new.steps,
        conversion=conversion,
        checked_on=tuple(request.samples.checking) if request.samples and conversion.differing else (),
        layers=layers,
        targets=tuple(outlooks),
    )
    result = replace(result, findings=tuple(dict.fromkeys(_findings(request, new, result))))
    error = _error(request, result)
    return replace(result, status="failed", error=error) if error else result


def _place_for_mismatch(request: ConvertRequest) -> Path:
    """What may be a good model is not given up for a bad one."""
    path = request.output
    while request.is_source(path) or (path == request.output and path.exists()):
        path = path.with_suffix(".mismatch" + path.suffix)
    return path


def _findings(request: ConvertRequest, new: NewModel, result: ConvertResult) -> Iterator[Finding]:
    for finding in request.model.findings:
        if finding.code == codes.GUESSED_PREPROCESSING and request.quantizes:
            message = f"{finding.message} The calibration rests on that, and the comparison cannot check it."
            finding = replace(finding, severity="warning", message=message)
        yield finding
    if request.samples:
        yield from request.samples.findings
        yield from request.samples.doubts if request.quantizes else ()
    if new.quantization:
        yield from new.quantization.findings
    anywhere = check_answers(new.model)
    yield from anywhere
    for target in result.targets:
        for finding in target.after.findings:
            if finding not in anywhere:
                yield replace(finding, message=f"{target.target}: {finding.message}")
    if result.conversion and result.conversion.verdict == "inconclusive":
        message = f"The result is not verified: {result.conversion.evidence[-1].message}"
        yield Finding("inconclusive", "warning", message, "Give photos of what it detects with --calibrate.")
    yield from doubts_about(result.conversion) if result.conversion else ()


def _error(request: ConvertRequest, result: ConvertResult) -> Problem | None:
    if result.conversion and result.conversion.verdict == "mismatch":
        kept = f", so {request.output} was left as it was" if result.path != str(request.output) else ""
        hint = "Keep to the source, or end the model before the repaired ops with --cut-at."
        if request.quantizes:
            hint = (
                f"Calibrate with more photos.{' Leave out --per-tensor.' * request.per_tensor} Check --mean "
                "and --std. Cut the model ahead of the layers that lose most, with --cut-at."
            )
        return Problem(f"{result.path} does not give the answers of {result.conversion.source}{kept}", hint)
    errors = (finding for finding in result.findings if finding.severity == "error")
    return next((Problem(finding.message, finding.hint) for finding in errors), None)
