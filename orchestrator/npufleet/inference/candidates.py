"""The ways to run a model on one board, best first: each a plan, and the file that it loads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, download
from npufleet.errors import BoardError, ModelError
from npufleet.inference.compilation import compile_for
from npufleet.inference.manifest import Digest, Manifest
from npufleet.inference.request import ModelRequest
from npufleet.local_paths import cache_folder
from npufleet.models import Model, ModelFile, load_model, read_model
from npufleet.models.checks.answers import check_answers
from npufleet.platforms.availability import EXTERNAL, compiler_of, takes_plain
from npufleet.platforms.catalogue import BackendSpec, CompilerSpec
from npufleet.platforms.checks.backend import blocks, check_model
from npufleet.platforms.compilers import CompileError, lack
from npufleet.platforms.plan import AUTO, Plan, plans, specs_for
from npufleet.results.findings import Finding
from npufleet.results.records import Backend, ModelId
from npufleet_agent.layout import Layout

_NPU_NAMES = {"ethos-u": "the Ethos-U", "neutron": "the Neutron NPU", "mdla": "MediaTek's MDLA"}


@dataclass(frozen=True)
class Route:
    """`model.file` is the form that this board loads. `findings` concern this route alone."""

    plan: Plan
    model: Model
    findings: tuple[Finding, ...] = ()

    def model_id(self, name: str) -> ModelId:
        file, source = self.model.file, self.model.source
        return ModelId(name, (source or file).sha256, file.sha256 if file.compiled_for else None)

    def backend(self, target: Target) -> Backend:
        plan = self.plan
        package = target.facts().packages.get(plan.runtime or "")
        return Backend(
            plan.backend, plan.runtime, plan.accelerator, plan.threads, package.version if package else None
        )


@dataclass(frozen=True)
class _Described:
    release: Digest
    manifest: Manifest
    labels: tuple[str, ...]


def routes(target: Target, request: ModelRequest, *, to_run: bool = True) -> Iterator[Route | Finding]:
    """A finding stands in the place of each route that is ruled out. Routes are made only when asked for."""
    wanted = request.wanted(target.settings)
    model, installed = request.model_for(target.facts().soc), None
    if model is None:
        installed = _installed(target, request)
        model = as_source(installed.model) or installed.model
        if installed.plan.serves(wanted):
            yield installed
    elif model.file.format == "dla" and model.source is None:
        yield from (finding for finding in model.findings if finding.severity == "error")
        return
    maker = _Maker(target, request, to_run)
    for plan in maker.plans(model.file, wanted):
        if isinstance(plan, Finding):
            yield plan
        elif installed is None or plan != replace(installed.plan, compiled_by=None):
            yield maker.route(plan, model)


def as_source(model: Model) -> Model | None:
    """The uncompiled model, if it is known. It keeps the layout unless its tensors are others."""
    source = model.source
    if source is None or source.sha256 == model.file.sha256:
        return model if source else None
    if model.file.format == "dla" or _ends(source) == _ends(model.file):
        return replace(model, file=source)
    return replace(load_model(source.path), labels=model.labels, findings=model.findings)


def _ends(file: ModelFile) -> Counter[object]:
    return Counter((it.shape, it.dtype, it.scale, it.zero_point) for it in (*file.inputs, *file.outputs))


class _Maker:
    """Turns a plan into a route: chooses the form of the model, checks it, and compiles it."""

    def __init__(self, target: Target, request: ModelRequest, to_run: bool) -> None:
        self._target = target
        self._request = request
        self._to_run = to_run
        self._facts = target.facts()
        # Two backends may share a compiler, whose refusal then holds for both.
        self._refusals: dict[str, Finding] = {}

    def plans(self, file: ModelFile, wanted: str) -> list[Plan | Finding]:
        settings, threads = self._target.settings, self._request.threads
        return plans(file, self._facts, settings, wanted, threads, to_run=self._to_run)

    def route(self, plan: Plan, model: Model) -> Route | Finding:
        specs = specs_for(model.file, self._facts, self._target.settings)
        spec = next(spec for spec in specs if spec.id == plan.backend)
        if model.file.compiled_for and not self._loads(spec, specs, model.file):
            return self._from_source(plan, model, any(_compiles(it, model.file) for it in specs))
        findings = check_model(model, spec, self._facts)
        if not self._request.force and any(map(blocks, findings)):
            return _refusal(findings)
        if spec.experimental:
            hint = "It relies on a private call of TFLite's. Check the answer with `deploy verify`."
            findings.append(Finding("experimental-backend", "warning", f"{spec.id} is experimental", hint))
        route = Route(plan, model, tuple(map(_overridden, findings)))
        compiler = compiler_of(spec)
        if compiler is None or model.file.compiled_for:
            return route
        if takes_plain(spec, self._facts) and lack(compiler, self._facts, self._target.settings):
            message = f"there is no {compiler.name}, so the delegate converts the model at each load"
            note = Finding("converted-at-load", "info", message, compiler.hint)
            return replace(route, findings=(*route.findings, note))
        return self._refusals.get(compiler.id) or self._compiled(route, compiler)

    def _loads(self, spec: BackendSpec, specs: list[BackendSpec], file: ModelFile) -> bool:
        if spec.id == EXTERNAL and file.format == "tflite":
            return self._facts.soc is None or any(_compiles(it, file) for it in specs)
        return _compiles(spec, file)

    def _from_source(self, plan: Plan, model: Model, right_npu: bool) -> Route | Finding:
        """For a backend that cannot load the compiled file. No other NPU stands in for the one it names."""
        file, source = model.file, as_source(model)
        made_for = f"{file.path.name} is compiled for {_NPU_NAMES[file.compiled_for or '']}"
        if plan.accelerator == "npu" and not right_npu:
            message = f"{made_for}, and this board's NPU is {self._facts.npu or 'another'}"
            hint = "Give the uncompiled model, which deploy compiles for each board."
            return Finding("wrong-npu", "error", message, hint)
        if source is None:
            hint = "Give the uncompiled model, or name it with --source."
            return Finding("source-needed", "error", f"{made_for}, so {plan.backend} cannot run it", hint)
        if source.file.format != "onnx":
            return self.route(plan, source)
        other = self.plans(source.file, plan.accelerator or AUTO)[0]
        return other if isinstance(other, Finding) else self.route(other, source)

    def _compiled(self, route: Route, compiler: CompilerSpec) -> Route | Finding:
        try:
            made = compile_for(self._target, compiler, route.model.file, self._request)
        except CompileError as fault:
            refusal = Finding("compile-failed", "warning", fault.message, fault.hint)
            return self._refusals.setdefault(compiler.id, refusal)
        return Route(
            replace(route.plan, compiled_by=made.compiled_by),
            replace(route.model, file=made.file, source=route.model.file),
            (*route.findings, *made.findings),
        )


def _refusal(findings: list[Finding]) -> Finding:
    """One finding for all errors. A warning against their fix must not be lost with the route."""
    errors = list(filter(blocks, findings))
    cautions = [f"{it.message} {it.hint}" for it in findings if it.code == "shared-scale-risk"]
    hints = dict.fromkeys([*(error.hint for error in errors), *cautions, "--force tries it anyway."])
    message = " ".join(error.message for error in errors)
    return Finding(errors[0].code, "error", message, " ".join(filter(None, hints)))


def _overridden(finding: Finding) -> Finding:
    return replace(finding, severity="warning") if blocks(finding) else finding


def _compiles(spec: BackendSpec, file: ModelFile) -> bool:
    compiler = compiler_of(spec)
    return compiler is not None and compiler.makes == file.compiled_for


def local_file(file: ModelFile) -> LocalFile:
    return LocalFile(file.path, file.sha256, file.size)


def no_route(refusals: list[Finding]) -> BoardError:
    """The error for a board on which every route was refused. What the board merely lacks comes last."""
    ranked = sorted(refusals, key=lambda finding: finding.code == "backend-unavailable")
    messages = dict.fromkeys(finding.message.removesuffix(".") for finding in ranked)
    return BoardError("; ".join(messages), ranked[0].hint)


def fallback_findings(
    target: Target, request: ModelRequest, plan: Plan, refusals: list[Finding]
) -> list[Finding]:
    """Say why `auto` passed over better routes. It is a warning where that left an NPU unused."""
    facts = target.facts()
    if request.wanted(target.settings) == AUTO and facts.npu and plan.accelerator in ("cpu", "gpu"):
        why = no_route(refusals) if refusals else BoardError("the release was pushed for that backend")
        message = f"using the {plan.accelerator.upper()}, not the NPU ({facts.npu}): {why.message}"
        # A failed check keeps its own code and fix. It is no error of the route that was taken.
        checks = [replace(it, severity="warning") for it in dict.fromkeys(refusals) if it.severity == "error"]
        hint = None if any(it.hint == why.hint for it in checks) else why.hint
        return [Finding("npu-not-used", "warning", message, hint), *checks]
    # That a machine with no known SoC lacks an accelerator is no news, unless the user named one.
    named = target.settings.delegate or target.settings.provider
    expected = facts.soc or named
    severity = "info" if plan.accelerator == "npu" and not named else "warning"
    return [
        replace(finding, severity=severity)  # type: ignore[arg-type]
        for finding in dict.fromkeys(refusals)
        if expected or finding.code != "backend-unavailable"
    ]


def _installed(target: Target, request: ModelRequest) -> Route:
    """The board's release as it was pushed. Its files are fetched once, for checks and references."""
    described = checked(_Described, target.agent.call("releases.describe", name=request.name))
    manifest = described.manifest

    def fetched(name: str) -> ModelFile:
        digest = manifest.files.get(name, "")
        path = cache_folder("models", digest + name[name.index(".") :])
        if not path.exists() or LocalFile.of(path).sha256 != digest:
            target.report("fetching the release")
            download(target.agent, f"releases/{described.release}/{name}", digest, path)
        try:
            return read_model(path)
        except ModelError as fault:
            raise BoardError(f"the release's model cannot be read: {fault.message}", fault.hint) from None

    model = Model(
        file=fetched(manifest.model),
        source=fetched(manifest.source) if manifest.source else None,
        layout=cast(Layout, manifest.layout),
        labels=described.labels,
        findings=(),
        variants={},
    )
    plan = replace(manifest.plan, threads=request.threads or manifest.plan.threads)
    return Route(plan, model, tuple(check_answers(model)))
