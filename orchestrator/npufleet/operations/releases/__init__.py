"""Releases on a board: `push`, `status`, `rollback`, `remove` and `sync`."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.errors import UsageError
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.options import argument, option, switch
from npufleet.operations.releases import store
from npufleet.operations.releases.application import left_stopped
from npufleet.operations.releases.drift import with_drift
from npufleet.operations.releases.push import Push, release_name
from npufleet.operations.releases.sync import Sync
from npufleet.results.document import Run
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.releases import PushResult, RemoveResult, StatusResult

__all__ = ["ListReleases", "Push", "Remove", "Rollback", "Sync"]


class ListReleases(Operation[StatusResult]):
    """List each board's current releases, and those before them."""

    command_name, result_type = "status", StatusResult

    def on_board(self, target: Target, folder: RunFolder | None) -> StatusResult:
        status = store.status(target)
        return replace(status, findings=(*status.findings, *left_stopped(target)))

    def finish(self, recorder: Recorder[StatusResult]) -> Run[StatusResult]:
        return recorder.finish(results=with_drift(recorder.results))


def _hash_prefix(value: Any) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{4,64}", parsers.text(value)):
        raise UsageError(
            f"'{value}' is not a hash", "Give at least 4 digits of one that `deploy status` lists."
        )
    return str(value).lower()


class Rollback(Operation[PushResult]):
    """Make the release before the current one of NAME current again."""

    command_name, result_type, changes_boards = "rollback", PushResult, True

    name = argument(release_name)
    to = option(_hash_prefix, "The start of a model's SHA-256, as `status` lists it.", metavar="HASH")
    # Set by a playbook's --check.
    check = switch("", interfaces=())

    def on_board(self, target: Target, folder: RunFolder | None) -> PushResult:
        return store.rollback(target, self.name, self.to, self.check)


class Remove(Operation[RemoveResult]):
    """Remove the release NAME, and those before it. This cannot be rolled back."""

    command_name, result_type, changes_boards = "remove", RemoveResult, True

    name = argument(release_name)
    check = switch("Only say what would change.")

    def on_board(self, target: Target, folder: RunFolder | None) -> RemoveResult:
        found = checked(bool, target.agent.call("removal.remove", name=self.name, check=self.check))
        return RemoveResult(board=target.name, changed=found, name=self.name, check=self.check or None)
