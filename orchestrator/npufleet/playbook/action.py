"""What a task can do, and one use of that on one board."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npufleet.board.target import Target
from npufleet.errors import UsageError, suggestion
from npufleet.fleet import Fleet
from npufleet.playbook.structure import Task
from npufleet.playbook.values import Converter
from npufleet.results.document import Run
from npufleet.text.templates import Variables

if TYPE_CHECKING:
    from npufleet.fleet.crew import Login
    from npufleet.playbook.stage import Host, Stage

Arguments = Mapping[str, Any]
# What `register` holds. Under "ansible_facts" it may have variables to set.
Outcome = dict[str, Any]


class MissingFile(UsageError):
    """A file on this computer is not there. An earlier task may yet make it."""


@dataclass(frozen=True, kw_only=True)
class Action:
    """It has `perform`, for one board, or `together`, for all the boards that have equal arguments."""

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
    relate: Callable[[Arguments], None] | None = None
    # Raises UsageError if a file that it needs here is wrong.
    inspect: Callable[[Step], object] | None = None
    perform: Callable[[Step], Outcome] | None = None
    together: Callable[[Fleet, Step, Path | None], Run[Any]] | None = None
    # It leaves pictures, logs or measurements, and is skipped under --check.
    measures: bool = False
    # Its result is the point of it, and is always shown.
    speaks: bool = False
    # It may give a board several results. The first is registered, and all of them under this key.
    plural: str | None = None


@dataclass(frozen=True, kw_only=True)
class Step:
    stage: Stage
    host: Host
    task: Task
    arguments: Arguments
    variables: Variables
    login: Login
    # False while the playbook is being checked, if an argument is left out as not known yet.
    complete: bool = True
    check: bool = False
    environment: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float | None = None

    @contextlib.contextmanager
    def target(self, connect: bool = True) -> Iterator[Target]:
        with self.stage.crew.reach(self.login, connect) as target:
            try:
                yield target
            finally:
                if target.name == self.host.name and target.simulated is not None:
                    self.host.simulated = target.simulated

    def on_board(self, path: str) -> str:
        """As in Ansible, a local connection works in the playbook's folder."""
        if self.login.settings.endpoint.local and not path.startswith(("~", "$")):
            return os.path.join(self.stage.play.folder, path)
        return path

    def folders(self, subfolder: str, here_too: bool) -> list[Path]:
        """Where a file on this computer is looked for, in order."""
        beside = [place for folder in self.task.folders for place in (folder / subfolder, folder)]
        return [*beside, Path.cwd()] if here_too else beside

    def find(self, name: str, subfolder: str = "files", here_too: bool = False) -> str:
        """The path of a file on this computer. A final slash is kept."""
        name, folders = os.path.expanduser(name), self.folders(subfolder, here_too)
        for folder in folders:
            if os.path.exists(os.path.join(folder, name)):
                return os.path.join(folder, name)
        if os.path.exists(name):
            hint: str | None = f"It is in the working folder: write {os.path.abspath(name)}."
        else:
            hint = suggestion(name, [it for folder in folders for it in _neighbours(folder, name)])
        where = (
            ""
            if os.path.isabs(name)
            else f" beside the playbook or in its {subfolder}/{', or here' * here_too}"
        )
        raise MissingFile(f"there is no '{name}'{where}", hint or "Check the path.")


def _neighbours(folder: Path, name: str) -> list[str]:
    parent = os.path.dirname(name)
    try:
        return [os.path.join(parent, it) for it in os.listdir(folder / parent)]
    except OSError:
        return []
