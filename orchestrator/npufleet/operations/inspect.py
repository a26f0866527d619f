"""What a model is, and what will go wrong with it: anywhere, on a SoC, or on one live board."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from npufleet.board.target import Target
from npufleet.errors import UsageError, suggestion
from npufleet.inference.candidates import Route, as_source, routes
from npufleet.inference.request import ModelRequest
from npufleet.models import Model, Tensor
from npufleet.models.checks.graph import arithmetic
from npufleet.models.checks.stamp import read_stamp
from npufleet.platforms import catalogue
from npufleet.platforms.availability import soc_of
from npufleet.platforms.catalogue import BackendSpec, Soc
from npufleet.platforms.checks.backend import blocks, check_model
from npufleet.platforms.checks.forecast import forecast
from npufleet.platforms.checks.notes import cut_advice, notes_for, notes_on_bsps, notes_without_target
from npufleet.platforms.op_support import bsps, version
from npufleet.platforms.plan import AUTO, answers_to, specs_for
from npufleet.results.boards import Facts, Offer, Package
from npufleet.results.findings import Finding
from npufleet.results.inspection import Compiled, Description, InspectResult, TensorInfo
from npufleet.results.records import Backend, ModelId, Problem

_SEVERITIES = ("error", "warning", "info")
_CURED_BY_CUTTING = ("shared-scale-risk", "crushed-scores", "coarse-scores")


def inspect_file(name: str, model: Model, original: Model | None) -> InspectResult:
    """`original` is the ONNX model that this one was converted from, if the user named it."""
    findings = [*notes_without_target(model), *cut_advice(model, "info")]
    return _result(name, model, original, findings, board=None)


def inspect_soc(request: ModelRequest, original: Model | None, facts: Facts) -> InspectResult:
    """`facts` come from `supposed_facts`."""
    model = request.model_for(facts.soc)
    assert model
    soc, kind = soc_of(facts), "onnx" if model.file.format == "onnx" else "tflite"
    specs = [catalogue.backends()[name] for name in (*soc.backends, *soc.on_request)]
    specs = [spec for spec in specs if spec.format == kind]
    specs.append(BackendSpec(id="cpu", format=kind, accelerator="cpu"))
    return _inspect(request.name, model, original, facts, specs, request.backend or AUTO, None)


def inspect_board(target: Target, request: ModelRequest, original: Model | None = None) -> InspectResult:
    """Nothing is uploaded. A release is checked on the backend that it was pushed for."""
    facts, wanted = target.facts(), request.wanted(target.settings)
    model = request.model_for(facts.soc)
    if model is None:
        installed = next(routes(target, replace(request, backend=AUTO, force=True), to_run=False))
        assert isinstance(installed, Route)
        model, wanted = installed.model, request.backend or installed.plan.backend
    specs = specs_for(model.file, facts, target.settings)
    return _inspect(request.name, model, original, facts, specs, wanted, target.name)


def supposed_facts(soc: Soc, bsp: str | None) -> Facts:
    """Those of a board with the vendor's full image. Raises UsageError for a BSP that is not listed."""
    known = soc.id != catalogue.GENERIC
    facts = Facts(soc=soc.id if known else None, soc_name=soc.name if known else None, npu=soc.npu)
    if bsp is None:
        return facts
    name = _bsp_name(soc, bsp)
    image = bsps(soc.family)[name]
    providers = {f"{provider}ExecutionProvider" for provider in image.providers}
    offers = [
        Offer(
            spec.id, spec.format, spec.accelerator, False, f"BSP {name} has no {spec.providers[0]}", spec.hint
        )
        for spec in catalogue.backends().values()
        if spec.providers and not providers.intersection(spec.providers)
    ]
    packages = {"tflite_runtime": Package(image.tflite), "onnxruntime": Package(image.onnxruntime)}
    return replace(facts, bsp=name, packages=packages, backends=tuple(offers))


def _bsp_name(soc: Soc, given: str) -> str:
    """Takes a version as vendors write it too: `lf-6.6.52-2.2.0`, `v24`."""
    known = bsps(soc.family)
    wanted = version(given.lstrip("lfLFvV-_"))
    for name in known:
        if version(name) in (wanted, (*wanted, 0)):
            return name
    hint = " ".join(filter(None, [suggestion(given, known), f"Known: {', '.join(known) or 'none'}."]))
    raise UsageError(f"'{given}' is not a known BSP of the {soc.name}", f"{hint} Or use --board.")


def _inspect(
    name: str,
    model: Model,
    original: Model | None,
    facts: Facts,
    specs: Sequence[BackendSpec],
    wanted: str,
    board: str | None,
) -> InspectResult:
    spec, findings = _choose(specs, facts, wanted, model.file.format)
    place: dict[str, Any] = {"board": board, "target": facts.soc, "bsp": facts.bsp}
    if spec is None:
        return _result(name, model, original, findings, **place)
    checked = (as_source(model) if spec.accelerator in ("cpu", "gpu") else None) or model
    findings += check_model(checked, spec, facts)
    if not any(map(blocks, findings)):
        place["forecast"], placed = forecast(checked.file, spec, facts)
        findings += [*placed, *notes_for(checked, spec, facts)]
        findings += notes_on_bsps(checked.file, spec, facts) if not (board or facts.bsp) else ()
    if facts.npu:
        # The usual way onto a Genio is mtk_converter, which keeps the head whole.
        findings += cut_advice(model, "warning" if soc_of(facts).family == "genio" else "info")
    backend = Backend(spec.id, None, spec.accelerator, None)
    return _result(name, model, original, findings, backend=backend, **place)


def _choose(
    specs: Sequence[BackendSpec], facts: Facts, wanted: str, kind: str
) -> tuple[BackendSpec | None, list[Finding]]:
    """What a run would try first. An accelerator that the board cannot use yet is still checked."""
    fitting = [spec for spec in specs if answers_to(spec, wanted, soc_of(facts).on_request)]
    who = f"The {facts.soc_name}" if facts.soc_name else "This board"
    if not fitting:
        message = f"{who} has no '{wanted}' backend for .{kind} files."
        hint = f"For this file it has: {', '.join(spec.id for spec in specs)}."
        return None, [Finding("backend-unavailable", "error", message, hint)]
    lacks = {it.name: it for it in facts.backends if it.format == fitting[0].format and not it.available}
    accelerated = [spec for spec in fitting if spec.accelerator != "cpu"]
    usable = [spec for spec in accelerated if spec.id not in lacks]
    # That a machine with no known SoC lacks a GPU is no news.
    expected = [spec for spec in accelerated if facts.soc or wanted != AUTO or spec.accelerator is None]
    spec = (usable or expected or fitting[-1:])[0]
    if lack := lacks.get(spec.id):
        severity = "warning" if wanted == AUTO and "cpu" not in lacks else "error"
        message = f"The backend {spec.id} is out: {lack.reason}."
        return spec, [Finding("backend-unavailable", severity, message, lack.hint)]  # type: ignore[arg-type]
    if wanted == AUTO and facts.npu and spec.accelerator in ("cpu", "gpu"):
        message = (
            f"{who} has no NPU backend for .{kind} files, so the {spec.accelerator.upper()} will run it."
        )
        return spec, [Finding("npu-not-used", "warning", message, "Export it as full-integer TFLite.")]
    return spec, []


def _result(
    name: str, model: Model, original: Model | None, findings: list[Finding], **fields: Any
) -> InspectResult:
    if original and any(finding.code in _CURED_BY_CUTTING for finding in findings):
        findings = [*findings, *cut_advice(original, "warning")]
    ordered = sorted(
        dict.fromkeys([*findings, *model.findings]), key=lambda it: _SEVERITIES.index(it.severity)
    )
    if ordered and ordered[0].severity == "error":
        fields.update(status="failed", error=Problem(ordered[0].message, ordered[0].hint))
    file = model.file
    identity = ModelId(name, (model.source or file).sha256, file.sha256 if file.compiled_for else None)
    return InspectResult(model=identity, description=describe(model), findings=tuple(ordered), **fields)


def describe(model: Model) -> Description:
    file, stamp = model.file, read_stamp(model.file)
    # A .dla says nothing of itself.
    ends = file if file.outputs else model.source or file
    return Description(
        path=str(file.path),
        format=file.format,
        size_bytes=file.size,
        task=model.layout["task"],
        family=model.layout["family"],
        arithmetic=arithmetic(model.source) if model.source else None,
        per_channel=any(tensor.per_channel for tensor in model.source.tensors) if model.source else None,
        compiled=Compiled(file.compiled_for or "", stamp.compiler, stamp.version, stamp.target)
        if stamp
        else None,
        opset=file.opsets.get("ai.onnx"),
        ir_version=file.ir_version,
        inputs=tuple(map(_tensor, ends.inputs)),
        outputs=tuple(map(_tensor, ends.outputs)),
        preprocessing=dict(model.layout["image"] or {}) or None,
        labels=tuple(model.labels),
        ops=dict(Counter(op.name for op in file.ops).most_common()),
        metadata=dict(file.metadata),
    )


def _tensor(tensor: Tensor) -> TensorInfo:
    return TensorInfo(tensor.name, tensor.shape, tensor.dtype, tensor.scale, tensor.zero_point)
