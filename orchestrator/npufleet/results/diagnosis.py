"""The result of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from npufleet.results.boards import Facts
from npufleet.results.records import Npu, Result

CheckStatus = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Check:
    """One of doctor's checks. `name` is stable, for programs. `hint` is the fix."""

    name: str
    status: CheckStatus
    message: str
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class DoctorResult(Result):
    """A board's diagnosis. `npu` is the verdict on the built-in model; `bundle` is the run's one archive."""

    checks: tuple[Check, ...] = ()
    facts: Facts | None = None
    npu: Npu | None = None
    bundle: str | None = None
