"""A release's `manifest.json`, which the agent stores and applications may read."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from msgspec import Meta

from npufleet.platforms.plan import Plan
from npufleet.results.encoding import IF_SET

# These come back from boards and end in paths on this computer.
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
FileName = Annotated[str, Meta(pattern=r"\A[a-z]+\.[a-z]+\Z")]
HOOKS_FILE = "hooks.py"
# The first release ignores keys that it does not know, and would answer without the hooks. It does read
# the image's mean as a number, for every model and backend, and quotes what it cannot read.
_NEEDS_HOOKS = {"mean": ["this release has hooks, which need a newer deploy"], "std": [1.0]}


@dataclass(frozen=True)
class ReleaseHooks:
    """`name` is that of the user's file, and `layout` is the release's true one."""

    name: str
    functions: tuple[str, ...]
    layout: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The agent adds `format`. `model` and `source` name entries of `files`, which gives their hashes."""

    sha256: Digest
    compiled_sha256: Digest | None
    pushed_sha256: Digest
    model: FileName
    source: FileName | None
    files: dict[FileName, Digest]
    plan: Plan
    layout: dict[str, Any]
    hooks: ReleaseHooks | None = field(default=None, metadata=IF_SET)

    def with_hooks(self, name: str, functions: tuple[str, ...], sha256: str) -> Manifest:
        return replace(
            self,
            files={**self.files, HOOKS_FILE: sha256},
            hooks=ReleaseHooks(name, functions, self.layout),
            layout={**self.layout, "image": {**(self.layout["image"] or {}), **_NEEDS_HOOKS}},
        )
