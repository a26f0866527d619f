"""`inspect`: what a model is, and what will go wrong with it: anywhere, on a SoC, or on a board."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.board.target import Target
from npufleet.errors import BoardError, DeployError, UsageError, suggestion
from npufleet.inference.candidates import as_source, installed_release, model_id
from npufleet.inference.choice import first_choice
from npufleet.inference.inputs import find_inputs
from npufleet.inventory import Board
from npufleet.models import Model, load_model
from npufleet.models.description.sidecar import read_sidecar
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.inspect import scalings
from npufleet.operations.inspect.description import describe
from npufleet.operations.inspect.loading import check_loading
from npufleet.operations.model_options import BackendOptions
from npufleet.operations.options import argument, option, several, switch
from npufleet.operations.parsers import PathLike
from npufleet.platforms import catalogue
from npufleet.platforms.availability import soc_of
from npufleet.platforms.catalogue import BackendSpec, Soc
from npufleet.platforms.checks.advice import advised
from npufleet.platforms.checks.backend import blocks, check_model
from npufleet.platforms.checks.forecast import forecast
from npufleet.platforms.checks.notes import cut_advice, notes_for, notes_on_bsps, notes_without_target
from npufleet.platforms.op_support import bsps, version
from npufleet.platforms.plan import AUTO, specs_for
from npufleet.results import codes
from npufleet.results.boards import Facts, Offer, Package
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.inspection import InspectResult, ScalingTrial
from npufleet.results.records import Backend, Problem
from npufleet.transport import Dialer

_SEVERITIES = ("error", "warning", "info")
_CURED_BY_CUTTING = (codes.SHARED_SCALE_RISK, codes.CRUSHED_SCORES, codes.COARSE_SCORES)


def soc_ids(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(catalogue.find_soc(word).id for word in parsers.words(value)))


class Inspect(BackendOptions, Operation[InspectResult]):
    """Show what MODEL is, and what will go wrong with it, each with a fix. Exits 1 on an error.

    It needs no board. --target, which may repeat, checks it for a SoC; --board checks it against live facts.
    `--try PHOTO...` runs the usual input scalings on this computer, to find the model's own.
    """

    command_name, result_type = "inspect", InspectResult
    unlisted = ("threads", "conf", "iou", "force", "timeout_s", "compiler_args")

    model = argument(parsers.path, holds="model")
    photos = several(parsers.paths, positional=True, holds="inputs", interfaces=["cli"])
    targets = several(
        soc_ids, "A SoC, as imx93 or genio700.", metavar="SOC", flags=("-t", "--target"), interfaces=["cli"]
    )
    bsp = option(parsers.text, "The target's BSP, as 6.6.52 or 24.0.", metavar="VERSION", interfaces=["cli"])
    tries = switch(
        "Run each usual scaling on the photos, and write down one that is clearly best.",
        key="try",
        interfaces=["cli"],
    )
    choose = option(
        parsers.text,
        "Write this scaling to the YAML file beside the model.",
        metavar="SCALING",
        choices=scalings.NAMES,
        interfaces=["cli"],
    )
    load = switch("Load the model on this computer, as a check.", default=True, interfaces=["cli"])

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        if ("try" in given) != ("photos" in given):
            hint = "To find a model's scaling: deploy inspect MODEL --try PHOTO..."
            raise UsageError("--try needs photos" if "try" in given else "inspect takes one model", hint)

    def prepare(self) -> None:
        self._request = self.read_request(self.model)
        model = self._request.model
        self._on_scaling: list[Finding] = []
        self._loading_lock = threading.Lock()
        self._loading: dict[str, list[Finding]] = {}
        source = self.source or (model and read_sidecar(Path(self.model)).source)
        # Advice on cutting the head names the tensors of the ONNX model that this one was converted from.
        self._original = load_model(source) if source and Path(source).suffix.lower() == ".onnx" else None
        if self.tries or self.choose:
            self._prepare_scalings(self._file_for(None))

    def on_host(self, boards: Sequence[Board], dialer: Dialer) -> Iterator[InspectResult] | None:
        if boards:
            return None
        if (self.bsp or self.backend) and not self.targets:
            what = "BSP" if self.bsp else "backend"
            raise UsageError(f"a {what} needs a target", "Add --target SOC, such as imx8mp.")
        return self._without_boards(
            [supposed_facts(catalogue.find_soc(soc), self.bsp) for soc in self.targets]
        )

    def claim_folder(self, targets: Sequence[Target], out: PathLike | None) -> RunFolder | None:
        self._folder = RunFolder.create(out, self.command_name) if out or self.tries else None
        return self._folder

    def on_board(self, target: Target, folder: RunFolder | None) -> InspectResult:
        """Nothing is uploaded. A release is checked on the backend that it was pushed for."""
        request, facts = self._request, target.facts()
        model, wanted = request.model_for(facts.soc), request.wanted(target.settings)
        if model is None:
            installed = installed_release(target, request)
            model, wanted = installed.model, request.backend or installed.plan.backend
        return self._checked(model, facts, specs_for(model.file, facts, target.settings), wanted, target.name)

    def _prepare_scalings(self, model: Model) -> None:
        self._scalings = scalings.usual_scalings(model)
        self._chosen = scalings.named_scaling(self._scalings, self.choose) if self.choose else None
        if self.tries:
            from npufleet.operations.inspect.trials import read_photos

            inputs, self.findings = find_inputs(self.photos)
            self._photos = read_photos(model, inputs)

    def _without_boards(self, targets: Sequence[Facts]) -> Iterator[InspectResult]:
        """It runs once the run's folder is claimed, since the trials leave pictures there."""
        trials, self._on_scaling = self._find_scaling(self._file_for(None))
        for facts in targets:
            yield replace(self._on_soc(facts), scalings=trials)
        if not targets:
            model = self._file_for(None)
            findings = [*notes_without_target(model), *cut_advice(model, "info")]
            yield self._completed(InspectResult(board=None, scalings=trials), model, findings)

    def _find_scaling(self, model: Model) -> tuple[tuple[ScalingTrial, ...], list[Finding]]:
        trials: list[ScalingTrial] = []
        chosen, findings = self._chosen if self.choose else None, []
        if self.tries:
            from npufleet.operations.inspect.trials import run_trials

            try:
                trials = run_trials(self._request, self._scalings, self._photos, self._folder)
            except BoardError as fault:
                message = f"The scalings could not be tried on this computer: {fault.message}"
                findings.append(Finding("scalings-not-tried", "error", message, fault.hint))
        try:
            if chosen:
                findings.append(scalings.write_choice(model, chosen))
            elif trials:
                chosen, findings = scalings.settle(model, trials)
        except DeployError as fault:
            chosen, findings = None, [Finding("scaling-not-written", "error", fault.message, fault.hint)]
        if chosen:
            self._request = self.read_request(self.model)
        return tuple(
            replace(one, chosen=bool(chosen and one.name == chosen.name)) for one in trials
        ), findings

    def _file_for(self, facts: Facts | None) -> Model:
        model = self._request.model_for(facts.soc) if facts else self._request.model
        assert model, "with no board, MODEL must be a file"
        return model

    def _on_soc(self, facts: Facts) -> InspectResult:
        model = self._file_for(facts)
        specs = supposed_backends(facts, model.file.format)
        return self._checked(model, facts, specs, self.backend or AUTO, None)

    def _checked(
        self, model: Model, facts: Facts, specs: Sequence[BackendSpec], wanted: str, board: str | None
    ) -> InspectResult:
        result = InspectResult(board=board, target=facts.soc, bsp=facts.bsp)
        spec, findings = first_choice(specs, facts, wanted, model.file.format)
        if spec is None:
            return self._completed(result, model, findings, facts)
        result = replace(result, backend=Backend(spec.id, None, spec.accelerator, None))
        checked = (as_source(model) if spec.accelerator in ("cpu", "gpu") else None) or model
        findings += check_model(checked, spec, facts)
        blocking = {finding.code for finding in findings if blocks(finding)}
        if blocking == {codes.DYNAMIC_RANGE_MODEL}:
            # It runs if forced, and the forecast shows why that is no use. The error is told already.
            placement, placed = forecast(checked.file, spec, facts)
            result = replace(result, forecast=placement)
            findings += [replace(finding, severity="info") for finding in placed]
        elif not blocking:
            placement, placed = forecast(checked.file, spec, facts)
            result = replace(result, forecast=placement)
            findings += [*placed, *notes_for(checked, spec, facts)]
            findings += notes_on_bsps(checked.file, spec, facts) if not (board or facts.bsp) else ()
        if facts.npu:
            # The usual way onto a Genio is mtk_converter, which keeps the head whole.
            findings += cut_advice(model, "warning" if soc_of(facts).family == "genio" else "info", facts)
        return self._completed(result, model, findings, facts)

    def _loaded_here(self, model: Model) -> list[Finding]:
        """Each file is loaded once, however many boards and targets it is checked for."""
        with self._loading_lock:
            if self.load and model.file.sha256 not in self._loading:
                self._loading[model.file.sha256] = check_loading(model)
        return self._loading.get(model.file.sha256, [])

    def _completed(
        self, result: InspectResult, model: Model, findings: list[Finding], facts: Facts | None = None
    ) -> InspectResult:
        findings = advised(findings, model, facts) if self._request.model else findings
        if self._original and any(finding.code in _CURED_BY_CUTTING for finding in findings):
            findings = [*findings, *cut_advice(self._original, "warning", facts)]
        distinct = dict.fromkeys([*findings, *self._on_scaling, *self._loaded_here(model), *model.findings])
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


def supposed_backends(facts: Facts, file_format: str) -> list[BackendSpec]:
    """List the backends that the SoC has for such a file, best first."""
    soc, kind = soc_of(facts), "onnx" if file_format == "onnx" else "tflite"
    specs = [catalogue.backends()[name] for name in (*soc.backends, *soc.on_request)]
    cpu = BackendSpec(id="cpu", format=kind, accelerator="cpu")
    return [*(spec for spec in specs if spec.format == kind), cpu]


def _bsp_name(soc: Soc, given: str) -> str:
    """Takes a version as vendors write it too: `lf-6.6.52-2.2.0`, `v24`."""
    known = bsps(soc.family)
    wanted = version(given.lstrip("lfLFvV-_"))
    for name in known:
        if version(name) in (wanted, (*wanted, 0)):
            return name
    hint = " ".join(filter(None, [suggestion(given, known), f"Known: {', '.join(known) or 'none'}."]))
    raise UsageError(f"'{given}' is not a known BSP of the {soc.name}", f"{hint} Or use --board.")
