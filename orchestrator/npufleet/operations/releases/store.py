"""Push, list and roll back a board's releases."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.inference.candidates import Candidate, local_file
from npufleet.inference.choice import choose_by_facts
from npufleet.inference.manifest import Manifest
from npufleet.inference.request import ModelRequest
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.records import Backend, ModelId
from npufleet.results.releases import Origin, PushResult, Release, StatusResult


@dataclass(frozen=True)
class _Built:
    release: str
    written: bool


@dataclass(frozen=True)
class Switched:
    previous: str | None


@dataclass(frozen=True)
class _RolledBack:
    previous: str
    release: str
    manifest: Manifest


def push(target: Target, request: ModelRequest, origin: Origin) -> PushResult:
    sent_before = target.sent_bytes
    candidate = choose_by_facts(target, request)
    release, staged = stage(target, request, candidate, sent_before)
    previous = activate(target, request, release, origin).previous
    if previous == release:
        annotate(target, request.name, origin)
    return replace(staged, changed=staged.changed or previous != release)


def activate(
    target: Target, request: ModelRequest, release: str, origin: Origin, token: str | None = None
) -> Switched:
    """Make a staged release current. With a token it can be undone."""
    model = request.model_for(target.facts().soc)
    if model and model.converted_from:
        origin = replace(origin, converted_from=model.converted_from.name)
    reply = target.agent.call(
        "releases.activate", name=request.name, release=release, token=token, origin=to_data(origin)
    )
    return checked(Switched, reply)


def annotate(target: Target, name: str, origin: Origin) -> None:
    """An unchanged push leaves the origin as it was, but for a note that it brings."""
    if origin.note:
        target.agent.call("origins.annotate", name=name, note=origin.note)


def check(target: Target, request: ModelRequest) -> PushResult:
    """Report what a push would change."""
    candidate = choose_by_facts(target, request)
    forecast = _with_task_warning(target, request, candidate)
    return replace(forecast, changed=not is_current(target, request, candidate), check=True)


def is_current(target: Target, request: ModelRequest, candidate: Candidate) -> bool:
    """Whether this very release is current, and whole."""
    manifest = to_data(_manifest(request, candidate))
    return checked(bool, target.agent.call("releases.is_current", name=request.name, manifest=manifest))


def preview(target: Target, request: ModelRequest, candidate: Candidate) -> PushResult:
    """The result of a push that changed nothing."""
    return PushResult(
        board=target.name,
        findings=candidate.all_findings,
        changed=False,
        model=candidate.model_id(request.name),
        backend=candidate.backend(target),
        path=_stable_path(target, request.name, _manifest(request, candidate)),
        sent_bytes=0,
    )


def stage(
    target: Target, request: ModelRequest, candidate: Candidate, sent_before: int
) -> tuple[str, PushResult]:
    """Upload and build a release without making it current. Return its id, and the push's result.

    `sent_before` is the target's count when the push began: a board that compiles got the model already.
    """
    target.upload(map(local_file, filter(None, [candidate.model.file, candidate.model.source])))
    target.report("installing")
    manifest = to_data(_manifest(request, candidate))
    texts = {"labels": _labels(candidate), "hooks": request.hooks.source if request.hooks else ""}
    built = checked(
        _Built, target.agent.call("releases.stage", name=request.name, manifest=manifest, **texts)
    )
    return built.release, replace(
        _with_task_warning(target, request, candidate),
        changed=built.written,
        sent_bytes=target.sent_bytes - sent_before,
    )


def rollback(target: Target, name: str, to: str | None, check: bool) -> PushResult:
    back = checked(_RolledBack, target.agent.call("releases.rollback", name=name, to=to, check=check))
    manifest, plan = back.manifest, back.manifest.plan
    return PushResult(
        board=target.name,
        changed=back.previous != back.release,
        model=ModelId(name, manifest.sha256, manifest.compiled_sha256),
        backend=Backend(plan.backend, plan.runtime, plan.accelerator, plan.threads),
        path=_stable_path(target, name, manifest),
        check=check or None,
    )


def status(target: Target) -> StatusResult:
    models = checked(tuple[Release, ...], target.agent.call("releases.status"))
    findings = [
        Finding("release-damaged", "error", f"the release '{model.name}' is damaged", "Push it again.")
        for model in models
        if not model.intact
    ]
    return StatusResult(board=target.name, models=models, findings=tuple(findings))


def _with_task_warning(target: Target, request: ModelRequest, candidate: Candidate) -> PushResult:
    """Like `preview`, with a warning if the release that this one replaces has another task."""
    result, task = preview(target, request, candidate), candidate.model.layout["task"]
    before = target.agent.call("releases.current_task", name=request.name)
    if before in (None, task):
        return result
    message = f"'{request.name}' changes its task from {before} to {task}"
    hint = "An application that reads it may break. To keep both, use another --name."
    return replace(result, findings=(*result.findings, Finding("task-changed", "warning", message, hint)))


def _labels(candidate: Candidate) -> str:
    return "".join(" ".join(label.splitlines()) + "\n" for label in candidate.model.labels)


def _manifest(request: ModelRequest, candidate: Candidate) -> Manifest:
    model, named = candidate.model, request.model or candidate.model
    name = f"model.{model.file.format}"
    source = {f"source.{model.source.format}": model.source.sha256} if model.source else {}
    manifest = Manifest(
        sha256=(model.source or model.file).sha256,
        compiled_sha256=candidate.model_id(request.name).compiled_sha256,
        pushed_sha256=request.pushed_sha256 or (named.source or named.file).sha256,
        model=name,
        source=next(iter(source), None),
        files={
            name: model.file.sha256,
            **source,
            "labels.txt": hashlib.sha256(_labels(candidate).encode()).hexdigest(),
        },
        plan=candidate.plan,
        layout=dict(model.layout),
    )
    if (hooks := request.hooks) and hooks.source:
        return manifest.with_hooks(
            hooks.name, hooks.functions, hashlib.sha256(hooks.source.encode()).hexdigest()
        )
    return manifest


def _stable_path(target: Target, name: str, manifest: Manifest) -> str:
    return f"{target.agent.hello.folder}/current/{name}/{manifest.model}"
