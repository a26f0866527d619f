"""Results of the commands that change and list releases."""

from __future__ import annotations

from dataclasses import dataclass

from npufleet.results.boards import ChangeResult
from npufleet.results.records import Backend, ModelId, Result


@dataclass(frozen=True, kw_only=True)
class PushResult(ChangeResult):
    """The release that is current after a push or a rollback. `path` is its model's stable path."""

    model: ModelId | None = None
    backend: Backend | None = None
    path: str | None = None
    sent_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class Release:
    """`history` holds the model hashes that a rollback steps through, nearest first."""

    name: str
    sha256: str | None = None
    compiled_sha256: str | None = None
    path: str | None = None
    backend: str | None = None
    intact: bool
    history: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StatusResult(Result):
    models: tuple[Release, ...] = ()
