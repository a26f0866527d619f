"""Results of the commands that list, reach and describe boards."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from npufleet.results.encoding import HIDDEN
from npufleet.results.records import Result


@dataclass(frozen=True, kw_only=True)
class BoardEntry(Result):
    groups: tuple[str, ...] = ()
    vars: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class PingResult(Result):
    python: str | None = None
    round_trip_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class ChangeResult(Result):
    changed: bool | None = None


@dataclass(frozen=True)
class Package:
    """A Python package on a board. With `error`, it is installed and does not work."""

    version: str | None = None
    providers: tuple[str, ...] = ()
    error: str | None = None


@dataclass(frozen=True)
class PathFacts:
    size: int
    mode: int
    readable: bool
    writable: bool
    # Of a device node.
    group: str | None = None


@dataclass(frozen=True)
class Offer:
    """Whether a board can use a backend; if not, why, and the fix."""

    name: str
    format: str
    accelerator: str | None
    available: bool
    reason: str | None = None
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class Facts:
    soc: str | None = None
    soc_name: str | None = None
    npu: str | None = None
    bsp: str | None = None
    model: str | None = None
    os: str | None = None
    kernel: str | None = None
    machine: str | None = None
    hostname: str | None = None
    serial: str | None = None
    macs: tuple[str, ...] = ()
    cpus: int | None = None
    memory_bytes: int | None = None
    free_bytes: int | None = None
    deploy_dir: str | None = None
    python: str | None = None
    clock_offset_s: float | None = None
    packages: dict[str, Package] = field(default_factory=dict)
    backends: tuple[Offer, ...] = ()
    # What was probed, by the board's own paths. It is the planner's input, and no part of the document.
    texts: dict[str, str | None] = field(default_factory=dict, metadata=HIDDEN, repr=False)
    paths: dict[str, PathFacts] = field(default_factory=dict, metadata=HIDDEN, repr=False)
    interrupts: dict[str, int] = field(default_factory=dict, metadata=HIDDEN, repr=False)


@dataclass(frozen=True, kw_only=True)
class FactsResult(Result):
    facts: Facts | None = None
