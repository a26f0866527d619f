"""The ways to run a model on one board, best first: each a plan, and the file that it loads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.board.transfer import LocalFile, download
from npufleet.errors import BoardError, ModelError
from npufleet.models import Model, ModelFile, read_model
from npufleet.operations.manifest import Digest, Manifest
from npufleet.operations.request import ModelRequest
from npufleet.operations.target import Target
from npufleet.places import cache_folder
from npufleet.platforms.plan import AUTO, Plan, plans
from npufleet.results.findings import Finding
from npufleet.results.records import Backend, ModelId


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
    model, installed = request.model, None
    if model is None:
        installed = _installed(target, request)
        model = installed.model
        if installed.plan.serves(wanted):
            yield installed
        model = replace(model, file=model.source) if model.source else model
    for plan in plans(model.file, target.facts(), target.settings, wanted, request.threads, to_run=to_run):
        if isinstance(plan, Finding):
            yield plan
        elif installed is None or plan != installed.plan:
            yield Route(plan, model)


def local_file(file: ModelFile) -> LocalFile:
    return LocalFile(file.path, file.sha256, file.size)


def no_route(refusals: list[Finding]) -> BoardError:
    """The error for a board on which every route was refused."""
    return BoardError("; ".join(dict.fromkeys(finding.message for finding in refusals)), refusals[0].hint)


def fallback_findings(
    target: Target, request: ModelRequest, plan: Plan, refusals: list[Finding]
) -> list[Finding]:
    """Say why `auto` passed over better routes. It is a warning where that left an NPU unused."""
    facts = target.facts()
    if request.wanted(target.settings) == AUTO and facts.npu and plan.accelerator in ("cpu", "gpu"):
        why = no_route(refusals) if refusals else BoardError("the release was pushed for that backend")
        message = f"using the {plan.accelerator.upper()}, not the NPU ({facts.npu}): {why.message}"
        return [Finding("npu-not-used", "warning", message, why.hint)]
    # That a machine with no known SoC lacks an accelerator is no news, unless the user named one.
    expected = facts.soc or target.settings.delegate or target.settings.provider
    severity = "info" if plan.accelerator == "npu" else "warning"
    return [
        replace(finding, severity=severity)  # type: ignore[arg-type]
        for finding in refusals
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
        layout=manifest.layout,
        labels=described.labels,
        findings=(),
        variants={},
    )
    return Route(replace(manifest.plan, threads=request.threads or manifest.plan.threads), model)
