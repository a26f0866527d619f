"""The definition of an action, such as `copy`, and a call of one for a board."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from npufleet.errors import UsageError, suggestion
from npufleet.execution.connections import BoardLogin, Connections
from npufleet.operations.base import Operation
from npufleet.playbook.host import Host
from npufleet.playbook.located import Condition
from npufleet.playbook.values import Converter
from npufleet.text.templates import Variables

if TYPE_CHECKING:
    from npufleet.board.target import Target

Value = TypeVar("Value")
Arguments = Mapping[str, Any]
# What `register` holds. Under "ansible_facts" it may have variables to set.
TaskOutcome = dict[str, Any]


class MissingFile(UsageError):
    """A file on this computer is not there. An earlier task may yet make it."""


@dataclass(frozen=True, kw_only=True)
class Action:
    """What a task can do: its parameters, their checks, and what does the work.

    That is either `on_board`, called for each board, or a command's `operation`, run once for all the
    boards whose arguments are equal.
    """

    name: str
    parameters: Mapping[str, Converter] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)
    # The parameter that the task's own line fills, as in `command: uname -r`.
    free_form: str | None = None
    # Parameters that hold bare expressions.
    expressions: tuple[str, ...] = ()
    # Any name is a parameter.
    open_ended: bool = False
    # Raises UsageError for arguments that do not go together. A value that is not known yet is `...`.
    check_arguments: Callable[[Arguments], None] | None = None
    # Raises UsageError if a file that the action needs on this computer is wrong.
    check_files: Callable[[TaskCall], object] | None = None
    on_board: Callable[[TaskCall], TaskOutcome] | None = None
    operation: type[Operation[Any]] | None = None
    # The result is shown even without -v.
    always_shown: bool = False


class TaskCache:
    """Work that the boards of one task share, such as reading a file."""

    def __init__(self) -> None:
        self._values: dict[str, Any] = {}
        self._lock = threading.Lock()

    def once(self, key: str, make: Callable[[], Value]) -> Value:
        with self._lock:
            if key not in self._values:
                self._values[key] = make()
            return self._values[key]  # type: ignore[no-any-return]


@dataclass(frozen=True, kw_only=True)
class TaskCall:
    """One use of an action on one board, with all that the action may need."""

    action: Action
    arguments: Arguments
    # While the playbook is being checked, the arguments that are left out as not known yet.
    unknown: frozenset[str]
    conditions: Mapping[str, tuple[Condition, ...]]
    variables: Variables
    host: Host
    login: BoardLogin
    connections: Connections
    cache: TaskCache
    play_folder: Path
    task_folders: tuple[Path, ...]
    verbosity: int
    check: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float | None = None

    @contextlib.contextmanager
    def target(self, connect: bool = True) -> Iterator[Target]:
        with self.connections.reach(self.login, connect) as target:
            try:
                yield target
            finally:
                if target.name == self.host.name and target.simulated is not None:
                    self.host.simulated = target.simulated

    def board_path(self, path: str) -> str:
        """Resolve a path on the board. As in Ansible, a local connection starts in the playbook's folder."""
        if self.login.settings.endpoint.local and not path.startswith(("~", "$")):
            return os.path.join(self.play_folder, path)
        return path

    def folders(self, subfolder: str, cwd_too: bool) -> list[Path]:
        """Where a file on this computer is looked for, in order."""
        beside = [place for folder in self.task_folders for place in (folder / subfolder, folder)]
        return [*beside, Path.cwd()] if cwd_too else beside

    def find(self, name: str, subfolder: str = "files", cwd_too: bool = False) -> str:
        """The path of a file on this computer. A final slash is kept."""
        name, folders = os.path.expanduser(name), self.folders(subfolder, cwd_too)
        for folder in folders:
            if os.path.exists(os.path.join(folder, name)):
                return os.path.join(folder, name)
        if os.path.exists(name):
            hint: str | None = f"It is in the working folder: write {os.path.abspath(name)}."
        else:
            hint = suggestion(name, [near for folder in folders for near in _sibling_paths(folder, name)])
        where = (
            ""
            if os.path.isabs(name)
            else f" beside the playbook or in its {subfolder}/{', or here' * cwd_too}"
        )
        raise MissingFile(f"there is no '{name}'{where}", hint or "Check the path.")


def _sibling_paths(folder: Path, name: str) -> list[str]:
    parent = os.path.dirname(name)
    try:
        return [os.path.join(parent, entry) for entry in os.listdir(folder / parent)]
    except OSError:
        return []
