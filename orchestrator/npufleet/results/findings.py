"""Findings: what a check or a log says, with its fix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

Severity = Literal["info", "warning", "error"]


@dataclass(frozen=True)
class Finding:
    """Something that the user should know, with its fix.

    `code` is stable, for programs; the wording of `message` and `hint` is not.
    """

    code: str
    severity: Severity
    message: str
    hint: str | None = None
