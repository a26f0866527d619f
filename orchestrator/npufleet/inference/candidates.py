"""The candidates for running a model on one board, best first: each a plan, and the file that it loads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, download
from npufleet.errors import BoardError, ModelError
from npufleet.inference.compilation import compile_for, compiled_with_other_args
from npufleet.inference.hooks import HookFile
from npufleet.inference.manifest import HOOKS_FILE, Digest, Manifest
from npufleet.inference.request import ModelRequest
from npufleet.local_paths import cache_folder
from npufleet.models import Model, ModelFile, load_model, read_model
from npufleet.models.checks.answers import check_answers
from npufleet.platforms.availability import EXTERNAL, compiler_of, takes_plain
from npufleet.platforms.catalogue import BackendSpec, CompilerSpec, backends, npu_name
from npufleet.platforms.checks.advice import advised
from npufleet.platforms.checks.backend import blocks, check_model, wrong_npu
from npufleet.platforms.compilers import CompileError
from npufleet.platforms.plan import AUTO, Plan, plans, specs_for
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.records import Backend, ModelId
from npufleet.results.releases import Origin
from npufleet_agent.hashes import file_sha256
from npufleet_agent.layout import Layout


@dataclass(frozen=True)
class Candidate:
    """`model.file` is the form that this board loads. `findings` concern this candidate alone."""

    plan: Plan
    model: Model
    findings: tuple[Finding, ...] = ()
    # Those that were pushed with the release.
    hooks: HookFile | None = None
    # That of the board's release, where that is what runs.
    origin: Origin | None = None

    @property
    def all_findings(self) -> tuple[Finding, ...]:
        return (*self.model.findings, *self.findings)

    def model_id(self, name: str) -> ModelId:
        return model_id(name, self.model)

    def backend(self, target: Target) -> Backend:
        plan = self.plan
        package = target.facts().packages.get(plan.runtime or "")
        version = package.version if package else None
        return Backend(
            plan.backend, plan.runtime, plan.accelerator, plan.threads, version, target.facts().bsp
        )


@dataclass(frozen=True)
class DescribedRelease:
    release: Digest
    manifest: Manifest
    labels: tuple[str, ...]
    origin: Origin | None = None


def candidates(
    target: Target, request: ModelRequest, *, to_run: bool = True
) -> Iterator[Candidate | Finding]:
    """Yield each candidate, or the finding that rules it out. Each is compiled only when it is asked for."""
    wanted = request.wanted(target.settings)
    model, installed, hooks, origin = request.model_for(target.facts().soc), None, None, None
    if model is None:
        installed = installed_release(target, request)
        model = as_source(installed.model) or installed.model
        hooks, origin = installed.hooks, installed.origin
        if compiled_with_other_args(installed.plan.compiled_by, request):
            installed = None
        elif installed.plan.serves(wanted):
            yield installed
    elif model.file.format == "dla" and model.source is None:
        yield from (finding for finding in model.findings if finding.severity == "error")
        return
    builder = _CandidateBuilder(target, request, to_run)
    for plan in builder.plans(model.file, wanted):
        if isinstance(plan, Finding):
            yield from builder.advised([plan], model)
        elif installed is None or plan != replace(installed.plan, compiled_by=None, padded_outputs=False):
            for form in builder.forms(plan, model):
                yield form if isinstance(form, Finding) else replace(form, hooks=hooks, origin=origin)


def model_id(name: str, model: Model) -> ModelId:
    file = model.file
    return ModelId(name, (model.source or file).sha256, file.sha256 if file.compiled_for else None)


def as_source(model: Model) -> Model | None:
    """The uncompiled model, if it is known. It keeps the layout unless its tensors are others."""
    source = model.source
    if source is None or source.sha256 == model.file.sha256:
        return model if source else None
    if model.file.format == "dla" or _ends(source) == _ends(model.file):
        return replace(model, file=source)
    return replace(load_model(source.path), labels=model.labels, findings=model.findings)


def _ends(file: ModelFile) -> Counter[object]:
    return Counter((end.shape, end.dtype, end.scale, end.zero_point) for end in (*file.inputs, *file.outputs))


class _CandidateBuilder:
    """Turns a plan into a candidate: chooses the form of the model, checks it, and compiles it."""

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

    def forms(self, plan: Plan, model: Model) -> Iterator[Candidate | Finding]:
        """Yield the plan's candidate, and then the plain model if the delegate can convert that itself."""
        first = self.build(plan, model)
        yield first
        compiled = first.code == "compile-failed" if isinstance(first, Finding) else first.plan.compiled_by
        spec = backends().get(plan.backend)
        if compiled and spec and takes_plain(spec, self._facts):
            yield self.build(plan, model, plain=True)

    def advised(self, findings: list[Finding], model: Model) -> list[Finding]:
        """A release has no file of the user's for `convert` to start from."""
        return advised(findings, model, self._facts) if self._request.model else findings

    def build(self, plan: Plan, model: Model, *, plain: bool = False) -> Candidate | Finding:
        specs = specs_for(model.file, self._facts, self._target.settings)
        spec = next(spec for spec in specs if spec.id == plan.backend)
        if model.file.compiled_for and not self._loads(spec, specs, model.file):
            return self._from_source(plan, model, any(_compiles(other, model.file) for other in specs))
        findings = self.advised(check_model(model, spec, self._facts), model)
        if not self._request.force and any(map(blocks, findings)):
            return _refusal(findings)
        if spec.experimental:
            hint = "It relies on a private call of TFLite's. Check the answer with `deploy verify`."
            findings.append(Finding("experimental-backend", "warning", f"{spec.id} is experimental", hint))
        candidate = Candidate(plan, model, tuple(map(_overridden, findings)))
        compiler = compiler_of(spec)
        if compiler is None or model.file.compiled_for:
            if self._request.compiler_args and spec.accelerator != "cpu":
                message = f"--compiler-args has no effect, since nothing is compiled for {spec.id}"
                unused = Finding("compiler-args-unused", "warning", message)
                return replace(candidate, findings=(*candidate.findings, unused))
            return candidate
        # Such a BSP's driver is older than today's SDK, so a converter that is merely on PATH is passed over.
        named = compiler.setting and getattr(self._target.settings, compiler.setting)
        if takes_plain(spec, self._facts) and (plain or not named):
            hint = (
                f"To convert it once, set {compiler.setting} in the inventory to this BSP's {compiler.name}."
            )
            note = Finding("converted-at-load", "info", "the delegate converts the model at each load", hint)
            return replace(candidate, findings=(*candidate.findings, note))
        return self._refusals.get(compiler.id) or self._compiled(candidate, compiler)

    def _loads(self, spec: BackendSpec, specs: list[BackendSpec], file: ModelFile) -> bool:
        if spec.id == EXTERNAL and file.format == "tflite":
            return self._facts.soc is None or any(_compiles(other, file) for other in specs)
        return _compiles(spec, file)

    def _from_source(self, plan: Plan, model: Model, right_npu: bool) -> Candidate | Finding:
        """For a backend that cannot load the compiled file. No other NPU stands in for the one it names."""
        file, source = model.file, as_source(model)
        made_for = f"{file.path.name} is compiled for {npu_name(file.compiled_for or '')}"
        if plan.accelerator == "npu" and not right_npu:
            return wrong_npu(f"{made_for}, and this board's NPU is {self._facts.npu or 'another'}")
        if source is None:
            hint = "Give the uncompiled model, or name it with --source."
            return Finding("source-needed", "error", f"{made_for}, so {plan.backend} cannot run it", hint)
        if source.file.format != "onnx":
            return self.build(plan, source)
        other = self.plans(source.file, plan.accelerator or AUTO)[0]
        return other if isinstance(other, Finding) else self.build(other, source)

    def _compiled(self, candidate: Candidate, compiler: CompilerSpec) -> Candidate | Finding:
        try:
            made = compile_for(self._target, compiler, candidate.model.file, self._request)
        except CompileError as fault:
            refusal = Finding("compile-failed", "warning", fault.message, fault.hint)
            return self._refusals.setdefault(compiler.id, self.advised([refusal], candidate.model)[0])
        return Candidate(
            replace(candidate.plan, compiled_by=made.compiled_by, padded_outputs=made.padded_outputs),
            replace(candidate.model, file=made.file, source=candidate.model.file),
            (*candidate.findings, *made.findings),
        )


def _refusal(findings: list[Finding]) -> Finding:
    """One finding for all errors. A warning against their fix must not be lost with the candidate."""
    errors = list(filter(blocks, findings))
    cautions = [f"{risk.message} {risk.hint}" for risk in findings if risk.code == codes.SHARED_SCALE_RISK]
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


def describe_release(target: Target, name: str) -> DescribedRelease:
    return checked(DescribedRelease, target.agent.call("releases.describe", name=name))


def installed_release(target: Target, request: ModelRequest) -> Candidate:
    """The board's release as it was pushed. Its files are fetched once, for checks and references."""
    return fetch_described(target, request, describe_release(target, request.name))


def fetch_described(target: Target, request: ModelRequest, described: DescribedRelease) -> Candidate:
    manifest = described.manifest

    def fetched(name: str) -> ModelFile:
        digest = manifest.files.get(name, "")
        path = cache_folder("models", digest + name[name.index(".") :])
        if not path.exists() or file_sha256(path) != digest:
            target.report("fetching the release")
            download(target.agent, f"releases/{described.release}/{name}", digest, path)
        try:
            return read_model(path)
        except ModelError as fault:
            raise BoardError(f"the release's model cannot be read: {fault.message}", fault.hint) from None

    file, source = fetched(manifest.model), fetched(manifest.source) if manifest.source else None
    # The first release's manifests do not say whether a model has state.
    state = {"stateful": True} if (source or file).stateful else {}
    model = Model(
        file=file,
        source=source,
        layout=cast(Layout, {**(manifest.hooks or manifest).layout, **state}),
        labels=described.labels,
        findings=(),
        variants={},
    )
    plan = replace(manifest.plan, threads=request.threads or manifest.plan.threads)
    path = f"{target.agent.hello.folder}/releases/{described.release}/{HOOKS_FILE}"
    hooks = HookFile(manifest.hooks.name, manifest.hooks.functions, path=path) if manifest.hooks else None
    return Candidate(plan, model, tuple(check_answers(model)), hooks, described.origin)
