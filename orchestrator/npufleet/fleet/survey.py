"""Listing, reaching and describing a fleet."""

from __future__ import annotations

from npufleet.errors import BoardError
from npufleet.fleet.core import FleetCore
from npufleet.inference.request import PathLike
from npufleet.operations import facts as survey
from npufleet.results.boards import BoardEntry, ChangeResult, FactsResult, PingResult
from npufleet.results.document import Run
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.records import failure


class Survey(FleetCore):
    def boards(self, *, out: PathLike | None = None) -> Run[BoardEntry]:
        """List the boards as the inventory has them, with secrets hidden. No board is contacted."""
        recorder = Recorder("boards", BoardEntry, [], RunFolder.create(out, "boards") if out else None)
        return recorder.finish(
            results=[
                BoardEntry(board=board.name, groups=tuple(board.groups), vars=dict(board.shown_vars()))
                for board in self._boards
            ]
        )

    def ping(self, *, out: PathLike | None = None) -> Run[PingResult]:
        """Log in to each board and start the agent."""
        return self._simply("ping", PingResult, out, survey.ping)

    def facts(self, *, out: PathLike | None = None) -> Run[FactsResult]:
        """Describe each board: its SoC, BSP, runtimes and backends."""
        return self._simply("facts", FactsResult, out, survey.facts)

    def forget_key(self, *, out: PathLike | None = None) -> Run[ChangeResult]:
        """Accept the host key that each board shows next, as after a reflash."""
        # Nothing logs in, so no password is looked up or asked for.
        endpoints = [board.settings(password="", become_password="").endpoint for board in self._boards]
        for endpoint in endpoints:
            self._dialer.check(endpoint)
        folder = RunFolder.create(out, "forget-key") if out else None
        recorder = Recorder("forget-key", ChangeResult, [], folder)
        for endpoint in endpoints:
            try:
                recorder.add(ChangeResult(board=endpoint.name, changed=self._dialer.forget_key(endpoint)))
            except BoardError as fault:
                recorder.add(ChangeResult(board=endpoint.name, **failure(fault)))
        return recorder.finish()
