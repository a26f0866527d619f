"""The parts of a lead, as plain text."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from npufleet.report.gallery import Gallery
from npufleet.report.tables import Field, Table
from npufleet.results.encoding import from_data, to_data
from npufleet.results.records import Problem, Result
from npufleet.results.stored import StoredResult

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class PlainAnswer:
    question: str
    reply: str
    tone: str = ""
    reasons: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Panel:
    """The answers of the first of `boards`, which stands for the others."""

    boards: Sequence[Field] = ()
    status: str = "ok"
    remark: str = ""
    answers: Sequence[PlainAnswer] = ()
    problem: Problem | None = None


@dataclass(frozen=True, kw_only=True)
class Lead:
    """`summaries` stand above the pictures, and `details` below. With no `galleries`, the usual one is shown.

    `covers` names the result's fields that the lead tells of. The page tabulates any others.
    """

    sentence: str = ""
    tone: str = ""
    panels: Sequence[Panel] = ()
    summaries: Sequence[Table] = ()
    galleries: Sequence[Gallery] | None = None
    details: Sequence[Table] = ()
    covers: Collection[str] = ()


def field_names(kind: type[Result]) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def as_record(kind: type[R], result: StoredResult) -> R:
    """Read a stored result as its own command's record. Raises ValueError."""
    shared = {name: getattr(result, name) for name in field_names(kind) & field_names(StoredResult)}
    # A comparison cannot be made without its cell.
    own = {"board": None, **result.rest, "cell": to_data(result.cell)}
    return dataclasses.replace(from_data(kind, own), **shared)
