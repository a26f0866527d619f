"""What a playbook has learned of one board, and how its tasks went."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from npufleet.results.play import TaskRecord
from npufleet.results.records import Problem, Status


@dataclass(eq=False)
class Host:
    """A board's variables and results, kept through all the plays of a run."""

    name: str
    # The name of its folder on this computer, which no other board has.
    folder_name: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    # From `register` and `set_fact`.
    saved: dict[str, Any] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    records: list[TaskRecord] = field(default_factory=list)
    status: Status = "ok"
    error: Problem | None = None
    simulated: bool | None = None
