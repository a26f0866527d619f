"""A release's `manifest.json`, which the agent stores and applications may read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from npufleet.platforms.plan import Plan

# These come back from boards and end in paths on this computer.
Digest = Annotated[str, Meta(pattern=r"\A[0-9a-f]{64}\Z")]
FileName = Annotated[str, Meta(pattern=r"\A[a-z]+\.[a-z]+\Z")]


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
