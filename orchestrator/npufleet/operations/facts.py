"""Reach a board, and describe it."""

from __future__ import annotations

import time
from dataclasses import dataclass

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.results.boards import FactsResult, PingResult
from npufleet.results.findings import Finding

_CLOCK_SLACK_S = 24 * 3600


@dataclass(frozen=True)
class Login:
    """The user that the agent runs as, and that user's world."""

    user: str
    uid: int
    gid: int
    home: str
    env: dict[str, str]
    system: str
    os_release: str
    clock_s: float
    utc_offset_s: int


def read_login(target: Target) -> Login:
    return checked(Login, target.agent.call("admin.login"))


def ping(target: Target) -> PingResult:
    started = time.perf_counter()
    target.agent.call("facts.read", patterns=[])
    round_trip_ms = (time.perf_counter() - started) * 1000
    return PingResult(board=target.name, python=target.agent.hello.python, round_trip_ms=round_trip_ms)


def facts(target: Target) -> FactsResult:
    found = target.facts(fresh=True)
    findings = []
    if abs(found.clock_offset_s or 0) > _CLOCK_SLACK_S:
        message = f"the board's clock is off by {abs(found.clock_offset_s or 0) / 86400:.0f} day(s)"
        findings.append(Finding("clock-wrong", "info", message, "Timings and releases do not depend on it."))
    return FactsResult(board=target.name, facts=found, findings=tuple(findings))
