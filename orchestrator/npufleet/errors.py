"""The error tree.

DeployError
  UsageError            bad usage; no board was changed (exit 2)
    FileError           a file of the user's is missing or wrong
      InventoryError
      ModelError
      PlaybookError
  BoardError            one board failed; the others go on (exit 1)
    AgentError          a call to its agent failed
    UnreachableError    (exit 4)
      LoginError
      HostKeyError
      LinkLostError
"""

from __future__ import annotations

import difflib
import os
import traceback
from collections.abc import Iterable


class DeployError(Exception):
    """`message` says where and why; `hint` says what to do next."""

    exit_code = 1

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint


class UsageError(DeployError):
    """The request itself is wrong."""

    exit_code = 2


class FileError(UsageError):
    """A file cannot be used. The message starts with `path:line:`."""

    def __init__(
        self, path: str | os.PathLike[str], cause: str, hint: str | None = None, *, line: int | None = None
    ) -> None:
        self.path = os.fspath(path)
        self.line = line
        where = self.path if line is None else f"{self.path}:{line}"
        super().__init__(f"{where}: {cause}", hint)


class InventoryError(FileError):
    """An inventory, or a variable in it, is wrong."""


class ModelError(FileError):
    """A model, or a file that describes it, is wrong."""


class PlaybookError(FileError):
    """A playbook is wrong."""


class BoardError(DeployError):
    """Work on one board failed. The result that carries the message names the board."""


class AgentError(BoardError):
    """The agent answered a call with a failure, and is still there. `code` is its kind."""

    def __init__(self, message: str, hint: str | None = None, code: str = "failed") -> None:
        super().__init__(message, hint)
        self.code = code


class UnreachableError(BoardError):
    """No session with the board could be had, or kept."""

    exit_code = 4


class LoginError(UnreachableError):
    """The board refused every credential."""


class HostKeyError(UnreachableError):
    """The board's host key is not the remembered one."""


class LinkLostError(UnreachableError):
    """A working connection closed or fell silent."""


def as_deploy_error(fault: Exception) -> DeployError:
    """Wrap a fault of our own, so that it costs one board its result and not the whole run."""
    if isinstance(fault, DeployError):
        return fault
    place = traceback.extract_tb(fault.__traceback__)[-1]
    where = f"{os.path.basename(place.filename)}:{place.lineno}"
    return DeployError(
        f"deploy met {type(fault).__name__} at {where}: {fault}", "Please report this as a bug."
    )


def suggestion(word: str, known: Iterable[str]) -> str | None:
    """Return "Did you mean 'x'?" for the nearest known word, if one is near."""
    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"Did you mean '{by_folded[near[0]]}'?" if near else None
