"""Takes a release from one board, and builds it for another."""

from __future__ import annotations

from dataclasses import dataclass, replace

from npufleet.board.target import Target
from npufleet.board.transfer import download
from npufleet.errors import BoardError
from npufleet.inference.candidates import as_source, describe_release, fetch_described
from npufleet.inference.compilation import own_compiler_args
from npufleet.inference.manifest import HOOKS_FILE
from npufleet.inference.request import ModelRequest
from npufleet.local_paths import cache_folder
from npufleet.operations.releases import store
from npufleet.platforms.plan import Plan
from npufleet.results.releases import Origin, PushResult, Release


@dataclass(frozen=True)
class ReleaseCopy:
    """The push that would make a release again, and the plan that it had."""

    request: ModelRequest
    plan: Plan
    origin: Origin


def fetch_release(target: Target, release: Release) -> ReleaseCopy:
    request = ModelRequest(name=release.name, model=None)
    described = describe_release(target, release.name)
    manifest = described.manifest
    if manifest.sha256 != release.sha256:
        raise BoardError("someone pushed to it meanwhile", "Repeat the command.")
    installed = fetch_described(target, request, described)
    hooks = installed.hooks
    if hooks:
        digest = manifest.files.get(HOOKS_FILE, "")
        path = cache_folder("models", f"{digest}.py")
        download(target.agent, f"releases/{described.release}/{HOOKS_FILE}", digest, path)
        hooks = replace(hooks, source=path.read_bytes().decode(), path=None)
    compiled_by = installed.plan.compiled_by
    request = replace(
        request,
        # What deploy compiled was for that board's BSP. A file that the user compiled is kept.
        model=(as_source(installed.model) if compiled_by else None) or installed.model,
        hooks=hooks,
        compiler_args=own_compiler_args(compiled_by) or None,
        pushed_sha256=manifest.pushed_sha256,
    )
    return ReleaseCopy(request, installed.plan, replace(release.origin or Origin(), synced_from=target.name))


def install_copy(target: Target, copy: ReleaseCopy, force: bool) -> PushResult:
    """Push it for the same backend or, on a BSP without that, for the same accelerator."""
    plan = copy.plan
    offered = any(offer.name == plan.backend and offer.available for offer in target.facts().backends)
    backend = plan.backend if offered else plan.accelerator or plan.backend
    request = replace(copy.request, backend=backend, threads=plan.threads, force=force)
    return store.push(target, request, copy.origin)
