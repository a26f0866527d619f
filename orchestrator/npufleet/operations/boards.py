"""`boards`, `ping`, `facts` and `forget-key`: list boards, reach them and describe them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence

from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.inventory import Board
from npufleet.operations.base import Operation
from npufleet.results.boards import BoardEntry, ChangeResult, FactsResult, PingResult
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import failure
from npufleet.text.words import plural
from npufleet.transport import Dialer, Endpoint

_CLOCK_SLACK_S = 24 * 3600


class ListBoards(Operation[BoardEntry]):
    """List the inventory's boards, with their groups and variables. No board is contacted."""

    command_name, result_type = "boards", BoardEntry

    def on_host(self, boards: Sequence[Board], dialer: Dialer) -> list[BoardEntry]:
        return [
            BoardEntry(board=board.name, groups=tuple(board.groups), vars=dict(board.shown_vars()))
            for board in boards
        ]


class Ping(Operation[PingResult]):
    """Log in to each board and start the agent."""

    command_name, result_type = "ping", PingResult

    def on_board(self, target: Target, folder: RunFolder | None) -> PingResult:
        started = time.perf_counter()
        target.agent.call("facts.read", patterns=[])
        round_trip_ms = (time.perf_counter() - started) * 1000
        return PingResult(board=target.name, python=target.agent.hello.python, round_trip_ms=round_trip_ms)


class ReadFacts(Operation[FactsResult]):
    """Show each board's SoC, BSP and runtimes, the backends it offers, and why the others are out."""

    command_name, result_type = "facts", FactsResult

    def on_board(self, target: Target, folder: RunFolder | None) -> FactsResult:
        facts = target.facts(fresh=True)
        findings = []
        if (offset_s := abs(facts.clock_offset_s or 0)) > _CLOCK_SLACK_S:
            message = f"the board's clock is off by {plural(round(offset_s / 86400), 'day')}"
            findings.append(
                Finding("clock-wrong", "info", message, "Timings and releases do not depend on it.")
            )
        return FactsResult(board=target.name, facts=facts, findings=tuple(findings))


class ForgetKey(Operation[ChangeResult]):
    """Accept the host key that a board shows next. Use it after a reflash."""

    command_name, result_type, changes_boards = "forget-key", ChangeResult, True

    def on_host(self, boards: Sequence[Board], dialer: Dialer) -> Iterator[ChangeResult]:
        # Nothing logs in, so no password is looked up or asked for.
        endpoints = [board.settings(password="", become_password="").endpoint for board in boards]
        for endpoint in endpoints:
            dialer.check(endpoint)
        # Lazily, so that no key is forgotten if the run's folder cannot be claimed.
        return (_forget(dialer, endpoint) for endpoint in endpoints)


def _forget(dialer: Dialer, endpoint: Endpoint) -> ChangeResult:
    try:
        return ChangeResult(board=endpoint.name, changed=dialer.forget_key(endpoint))
    except BoardError as fault:
        return ChangeResult(board=endpoint.name, **failure(fault))
