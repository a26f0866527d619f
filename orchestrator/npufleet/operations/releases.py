"""Push, list and roll back a board's releases."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.operations.manifest import Manifest
from npufleet.operations.request import ModelRequest
from npufleet.operations.routes import Route, fallback_findings, local_file, no_route, routes
from npufleet.operations.target import Target
from npufleet.platforms.offers import board_backends, runtime_obstacle
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.records import Backend, ModelId
from npufleet.results.releases import PushResult, Release, StatusResult


@dataclass(frozen=True)
class _Built:
    release: str
    written: bool


@dataclass(frozen=True)
class _Switched:
    previous: str | None


@dataclass(frozen=True)
class _RolledBack:
    previous: str
    release: str
    manifest: Manifest


def push(target: Target, request: ModelRequest) -> PushResult:
    route = choose_route(target, request)
    release, staged = stage(target, request.name, route)
    switched = checked(_Switched, target.agent.call("releases.activate", name=request.name, release=release))
    return replace(staged, changed=staged.changed or switched.previous != release)


def choose_route(target: Target, request: ModelRequest) -> Route:
    """The best route by the board's facts. Nothing is loaded, so the NPU stays with the application."""
    refusals: list[Finding] = []
    for route in routes(target, request, to_run=False):
        if isinstance(route, Route):
            findings = [
                *fallback_findings(target, request, route.plan, refusals),
                *_runtime_findings(target, route),
            ]
            return replace(route, findings=(*route.findings, *findings))
        refusals.append(route)
    raise no_route(refusals)


def stage(target: Target, name: str, route: Route) -> tuple[str, PushResult]:
    """Upload and build a release without making it current. Return its id, and the push's result."""
    model, identity = route.model, route.model_id(name)
    files = {f"model.{model.file.format}": model.file}
    if model.source:
        files[f"source.{model.source.format}"] = model.source
    labels = "".join(" ".join(label.splitlines()) + "\n" for label in model.labels)
    manifest = Manifest(
        sha256=(model.source or model.file).sha256,
        compiled_sha256=identity.compiled_sha256,
        model=f"model.{model.file.format}",
        source=f"source.{model.source.format}" if model.source else None,
        files={
            **{file_name: file.sha256 for file_name, file in files.items()},
            "labels.txt": hashlib.sha256(labels.encode()).hexdigest(),
        },
        plan=route.plan,
        layout=model.layout,
    )
    sent_bytes = target.upload(map(local_file, files.values()))
    target.report("installing")
    built = checked(
        _Built, target.agent.call("releases.stage", name=name, manifest=to_data(manifest), labels=labels)
    )
    return built.release, PushResult(
        board=target.name,
        findings=(*model.findings, *route.findings),
        changed=built.written,
        model=identity,
        backend=route.backend(target),
        path=_stable_path(target, name, manifest),
        sent_bytes=sent_bytes,
    )


def rollback(target: Target, name: str, to: str | None) -> PushResult:
    back = checked(_RolledBack, target.agent.call("releases.rollback", name=name, to=to))
    manifest, plan = back.manifest, back.manifest.plan
    return PushResult(
        board=target.name,
        changed=back.previous != back.release,
        model=ModelId(name, manifest.sha256, manifest.compiled_sha256),
        backend=Backend(plan.backend, plan.runtime, plan.accelerator, plan.threads),
        path=_stable_path(target, name, manifest),
    )


def status(target: Target) -> StatusResult:
    models = checked(tuple[Release, ...], target.agent.call("releases.status"))
    findings = [
        Finding("release-damaged", "error", f"the release '{model.name}' is damaged", "Push it again.")
        for model in models
        if not model.intact
    ]
    return StatusResult(board=target.name, models=models, findings=tuple(findings))


def _stable_path(target: Target, name: str, manifest: Manifest) -> str:
    return f"{target.agent.hello.folder}/current/{name}/{manifest.model}"


def _runtime_findings(target: Target, route: Route) -> list[Finding]:
    facts = target.facts()
    for spec in board_backends(facts, target.settings):
        if (spec.id, spec.format) == (route.plan.backend, route.model.file.format):
            lack = runtime_obstacle(spec, facts)
            if lack:
                return [Finding("no-runtime", "warning", f"deploy cannot run it here: {lack[0]}", lack[1])]
    return []
