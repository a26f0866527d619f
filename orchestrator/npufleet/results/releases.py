"""Results of the commands that change and list releases."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from npufleet.results.boards import ChangeResult
from npufleet.results.encoding import IF_SET
from npufleet.results.records import Backend, ModelId, Result
from npufleet.results.verification import VerifyResult

RolloutOutcome = Literal[
    "switched", "unchanged", "rejected", "undone", "not-undone", "superseded", "not-started", "unknown"
]


@dataclass(frozen=True, kw_only=True)
class PushResult(ChangeResult):
    """The release that is current after a push or a rollback. `path` is its model's stable path."""

    model: ModelId | None = None
    backend: Backend | None = None
    path: str | None = None
    sent_bytes: int | None = None
    # Under `check`: nothing was done, and `changed` is a forecast.
    check: bool | None = field(default=None, metadata=IF_SET)
    # In a rollout: the board's batch, what became of it, and its verification.
    batch: int | None = field(default=None, metadata=IF_SET)
    rollout: RolloutOutcome | None = field(default=None, metadata=IF_SET)
    verify: VerifyResult | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class SyncResult(PushResult):
    """One release on one board. `peer` is the board that it is taken from."""

    peer: str | None = None


@dataclass(frozen=True, kw_only=True)
class RemoveResult(ChangeResult):
    name: str | None = None
    check: bool | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The push that made a release current. `pushed` is in UTC, by the clock of the computer `host`."""

    file: str | None = None
    user: str | None = None
    host: str | None = None
    pushed: str | None = None
    note: str | None = None
    synced_from: str | None = None
    # The name of the model that it was converted from, which the board does not hold.
    converted_from: str | None = field(default=None, metadata=IF_SET)


@dataclass(frozen=True, kw_only=True)
class Release:
    """An installed model. `history` holds the hashes that a rollback steps through, nearest first."""

    name: str
    sha256: str | None = None
    compiled_sha256: str | None = None
    # Of the file that was named in the push. `sha256` is its variant's, where this SoC has one.
    pushed_sha256: str | None = None
    path: str | None = None
    backend: str | None = None
    intact: bool
    history: tuple[str, ...] = ()
    origin: Origin | None = None


@dataclass(frozen=True, kw_only=True)
class StatusResult(Result):
    models: tuple[Release, ...] = ()
    # The names of the releases in which this board differs from the rest.
    drifted: tuple[str, ...] = ()
