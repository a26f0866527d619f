"""Push, list and roll back a board's releases."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.inference.candidates import Route, fallback_findings, local_file, no_route, routes
from npufleet.inference.manifest import Manifest
from npufleet.inference.request import ModelRequest
from npufleet.platforms.availability import board_backends, runtime_obstacle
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
    release, staged = stage(target, request, route)
    previous = activate(target, request.name, release)
    return replace(staged, changed=staged.changed or previous != release)


def activate(target: Target, name: str, release: str, token: str | None = None) -> str | None:
    """Make a staged release current, and return the one that was. With a token it can be undone."""
    reply = target.agent.call("releases.activate", name=name, release=release, token=token)
    return checked(_Switched, reply).previous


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


def check(target: Target, request: ModelRequest) -> PushResult:
    """What a push would do."""
    route = choose_route(target, request)
    return replace(
        preview(target, request, route), changed=not is_current(target, request, route), check=True
    )


def is_current(target: Target, request: ModelRequest, route: Route) -> bool:
    """Whether this very release is current, and whole."""
    manifest = to_data(_manifest(request, route))
    return checked(bool, target.agent.call("releases.is_current", name=request.name, manifest=manifest))


def preview(target: Target, request: ModelRequest, route: Route) -> PushResult:
    """The result of a push that changed nothing."""
    return PushResult(
        board=target.name,
        findings=(*route.model.findings, *route.findings),
        changed=False,
        model=route.model_id(request.name),
        backend=route.backend(target),
        path=_stable_path(target, request.name, _manifest(request, route)),
        sent_bytes=0,
    )


def stage(target: Target, request: ModelRequest, route: Route) -> tuple[str, PushResult]:
    """Upload and build a release without making it current. Return its id, and the push's result."""
    sent_bytes = target.upload(map(local_file, filter(None, [route.model.file, route.model.source])))
    target.report("installing")
    manifest = to_data(_manifest(request, route))
    built = checked(
        _Built,
        target.agent.call("releases.stage", name=request.name, manifest=manifest, labels=_labels(route)),
    )
    return built.release, replace(
        preview(target, request, route), changed=built.written, sent_bytes=sent_bytes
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


def _labels(route: Route) -> str:
    return "".join(" ".join(label.splitlines()) + "\n" for label in route.model.labels)


def _manifest(request: ModelRequest, route: Route) -> Manifest:
    model, named = route.model, request.model or route.model
    name = f"model.{model.file.format}"
    source = {f"source.{model.source.format}": model.source.sha256} if model.source else {}
    return Manifest(
        sha256=(model.source or model.file).sha256,
        compiled_sha256=route.model_id(request.name).compiled_sha256,
        pushed_sha256=(named.source or named.file).sha256,
        model=name,
        source=next(iter(source), None),
        files={
            name: model.file.sha256,
            **source,
            "labels.txt": hashlib.sha256(_labels(route).encode()).hexdigest(),
        },
        plan=route.plan,
        layout=dict(model.layout),
    )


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
