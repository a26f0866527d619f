"""`inspect`: what a model is, and what will go wrong with it: anywhere, on a SoC, or on a board."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.board.target import Target
from npufleet.errors import UsageError, suggestion
from npufleet.inference.candidates import as_source, installed_release, model_id
from npufleet.inference.choice import first_choice
from npufleet.inventory import Board
from npufleet.models import Model, Tensor, load_model
from npufleet.models.checks.graph import arithmetic
from npufleet.models.checks.stamp import read_stamp
from npufleet.models.description.sidecar import read_sidecar
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.model_options import BackendOptions
from npufleet.operations.options import argument, option, several
from npufleet.platforms import catalogue
from npufleet.platforms.availability import soc_of
from npufleet.platforms.catalogue import BackendSpec, Soc
from npufleet.platforms.checks.backend import blocks, check_model
from npufleet.platforms.checks.forecast import forecast
from npufleet.platforms.checks.notes import cut_advice, notes_for, notes_on_bsps, notes_without_target
from npufleet.platforms.op_support import bsps, version
from npufleet.platforms.plan import AUTO, specs_for
from npufleet.results import codes
from npufleet.results.boards import Facts, Offer, Package
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.inspection import Compiled, Description, InspectResult, TensorInfo
from npufleet.results.records import Backend, Problem
from npufleet.transport import Dialer

_SEVERITIES = ("error", "warning", "info")
_CURED_BY_CUTTING = (codes.SHARED_SCALE_RISK, codes.CRUSHED_SCORES, codes.COARSE_SCORES)


def _socs(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(catalogue.find_soc(word).id for word in parsers.words(value)))


class Inspect(BackendOptions, Operation[InspectResult]):
    """Show what MODEL is, and what will go wrong with it, each with a fix. Exits 1 on an error.

    It needs no board. --target, which may repeat, checks it for a SoC; --board checks it against live facts.
    """

    command_name, result_type = "inspect", InspectResult
    unlisted = ("threads", "conf", "iou", "force", "timeout_s", "compiler_args")

    model = argument(parsers.path, holds="model")
    targets = several(
        _socs, "A SoC, as imx93 or genio700.", metavar="SOC", flags=("-t", "--target"), interfaces=["cli"]
    )
    bsp = option(parsers.text, "The target's BSP, as 6.6.52 or 24.0.", metavar="VERSION", interfaces=["cli"])

    def prepare(self) -> None:
        self._request = self.read_request(self.model)
        model = self._request.model
        source = self.source or (model and read_sidecar(model.file.path).source)
        # Advice on cutting the head names the tensors of the ONNX model that this one was converted from.
        self._original = load_model(source) if source and Path(source).suffix.lower() == ".onnx" else None

    def on_host(self, boards: Sequence[Board], dialer: Dialer) -> list[InspectResult] | None:
        if boards:
            return None
        if self.targets:
            return [self._on_soc(supposed_facts(catalogue.find_soc(soc), self.bsp)) for soc in self.targets]
        if self.bsp or self.backend:
            what = "BSP" if self.bsp else "backend"
            raise UsageError(f"a {what} needs a target", "Add --target SOC, such as imx8mp.")
        model = self._file_for(None)
        findings = [*notes_without_target(model), *cut_advice(model, "info")]
        return [self._completed(InspectResult(board=None), model, findings)]

    def on_board(self, target: Target, folder: RunFolder | None) -> InspectResult:
        """Nothing is uploaded. A release is checked on the backend that it was pushed for."""
        request, facts = self._request, target.facts()
        model, wanted = request.model_for(facts.soc), request.wanted(target.settings)
        if model is None:
            installed = installed_release(target, request)
            model, wanted = installed.model, request.backend or installed.plan.backend
        return self._checked(model, facts, specs_for(model.file, facts, target.settings), wanted, target.name)

    def _file_for(self, facts: Facts | None) -> Model:
        model = self._request.model_for(facts.soc) if facts else self._request.model
        assert model, "with no board, MODEL must be a file"
        return model

    def _on_soc(self, facts: Facts) -> InspectResult:
        model, soc = self._file_for(facts), soc_of(facts)
        kind = "onnx" if model.file.format == "onnx" else "tflite"
        specs = [catalogue.backends()[name] for name in (*soc.backends, *soc.on_request)]
        specs = [spec for spec in specs if spec.format == kind]
        specs.append(BackendSpec(id="cpu", format=kind, accelerator="cpu"))
        return self._checked(model, facts, specs, self.backend or AUTO, None)

    def _checked(
        self, model: Model, facts: Facts, specs: Sequence[BackendSpec], wanted: str, board: str | None
    ) -> InspectResult:
        result = InspectResult(board=board, target=facts.soc, bsp=facts.bsp)
        spec, findings = first_choice(specs, facts, wanted, model.file.format)
        if spec is None:
            return self._completed(result, model, findings)
        result = replace(result, backend=Backend(spec.id, None, spec.accelerator, None))
        checked = (as_source(model) if spec.accelerator in ("cpu", "gpu") else None) or model
        findings += check_model(checked, spec, facts)
        if not any(map(blocks, findings)):
            placement, placed = forecast(checked.file, spec, facts)
            result = replace(result, forecast=placement)
            findings += [*placed, *notes_for(checked, spec, facts)]
            findings += notes_on_bsps(checked.file, spec, facts) if not (board or facts.bsp) else ()
        if facts.npu:
            # The usual way onto a Genio is mtk_converter, which keeps the head whole.
            findings += cut_advice(model, "warning" if soc_of(facts).family == "genio" else "info")
        return self._completed(result, model, findings)

    def _completed(self, result: InspectResult, model: Model, findings: list[Finding]) -> InspectResult:
        if self._original and any(finding.code in _CURED_BY_CUTTING for finding in findings):
            findings = [*findings, *cut_advice(self._original, "warning")]
        distinct = dict.fromkeys([*findings, *model.findings])
        ordered = sorted(distinct, key=lambda finding: _SEVERITIES.index(finding.severity))
        if ordered and ordered[0].severity == "error":
            result = replace(result, status="failed", error=Problem(ordered[0].message, ordered[0].hint))
        identity = model_id(self._request.name, model)
        return replace(result, model=identity, description=describe(model), findings=tuple(ordered))


def supposed_facts(soc: Soc, bsp: str | None) -> Facts:
    """Make up the facts of a board with the vendor's full image. Raises UsageError."""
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
