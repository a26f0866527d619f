"""Results of a playbook."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from npufleet.results.boards import ChangeResult
from npufleet.results.records import Status


@dataclass(frozen=True, kw_only=True)
class Recap:
    """Counts of tasks, as Ansible keeps them: `ok` includes those that changed and those ignored."""

    ok: int = 0
    changed: int = 0
    unreachable: int = 0
    failed: int = 0
    skipped: int = 0
    rescued: int = 0
    ignored: int = 0


@dataclass(frozen=True, kw_only=True)
class TaskRecord:
    """One task on one board. `result` is what `register` would hold, with secrets hidden."""

    play: str
    task: str
    action: str
    where: str
    status: Status
    changed: bool
    result: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class PlayResult(ChangeResult):
    recap: Recap = field(default_factory=Recap)
    tasks: tuple[TaskRecord, ...] = ()
