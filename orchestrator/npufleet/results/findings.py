"""Findings: what a check or a log says, with its fix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["info", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """A note for the user. `code` is stable, for programs; the wording of `message` and `hint` is not."""

    code: str
    severity: Severity
    message: str
    hint: str | None = None
