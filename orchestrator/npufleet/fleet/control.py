"""Commands and files across a fleet."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence
from pathlib import Path

from npufleet.board.target import Target
from npufleet.errors import FileError, UsageError
from npufleet.fleet.core import FleetCore
from npufleet.inference.request import PathLike, check_positive
from npufleet.operations.system.copy import CopyRules, copy, local_source
from npufleet.operations.system.fetch import fetch, inside
from npufleet.operations.system.files import Attributes, check_mode
from npufleet.operations.system.shell import execute
from npufleet.results.control import ExecResult, TransferResult
from npufleet.results.document import Run
from npufleet.results.folder import Names


class Control(FleetCore):
    def exec(
        self, command: str | Sequence[str], *, timeout_s: float | None = None, out: PathLike | None = None
    ) -> Run[ExecResult]:
        """Run a line for the board's shell, or a list of a program and its arguments. It gets no input."""
        check_positive("the timeout", timeout_s)
        _check_text("the command", command if isinstance(command, str) else " ".join(command))
        return self._simply("exec", ExecResult, out, lambda target: execute(target, command, timeout_s))

    def copy(
        self,
        src: PathLike,
        dest: str,
        *,
        mode: str | None = None,
        check: bool = False,
        out: PathLike | None = None,
    ) -> Run[TransferResult]:
        """Copy a file or a folder to each board; with a final slash, only the folder's contents.

        Only files that differ are sent, and each appears whole. `check` changes nothing.
        """
        _check_text("the destination", dest)
        attributes = Attributes(mode if mode in (None, "preserve") else check_mode(str(mode)))
        rules = CopyRules(attributes=attributes, follow=True, make_parents=True, like_source=True)
        source = local_source(src)
        return self._simply(
            "copy", TransferResult, out, lambda target: copy(target, source, dest, rules, check)
        )

    def fetch(self, src: str, dest: PathLike, *, out: PathLike | None = None) -> Run[TransferResult]:
        """Copy a file or a folder from each board into `dest`/BOARD; with a final slash, its contents."""
        _check_text("the source", src)
        _check_text("the destination", os.fspath(dest))
        top = Path(dest).expanduser()
        if top.exists() and not top.is_dir():
            raise FileError(top, "is not a folder", "Name a folder: each board gets its own inside it.")
        folders = board_folders(
            [*(board.name for board in self.inventory.boards), *(it.name for it in self._boards)]
        )

        def work(target: Target) -> TransferResult:
            folder = top / folders[target.name]
            return fetch(
                target,
                src,
                lambda root: inside(folder, "" if src.endswith("/") else posixpath.basename(root)),
            )

        return self._simply("fetch", TransferResult, out, work)


def board_folders(boards: Sequence[str]) -> dict[str, str]:
    """A folder's name for each board. Given the whole inventory, it is the same whichever are chosen."""
    names = Names()
    return {board: names.claim(board) for board in dict.fromkeys(boards)}


def _check_text(what: str, text: str) -> None:
    if not text.strip() or "\0" in text:
        raise UsageError(f"{what} is empty" if not text.strip() else f"{what} holds a NUL character")
