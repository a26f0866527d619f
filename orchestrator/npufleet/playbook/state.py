"""The state of a running playbook and of each play: boards, variables and logins."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from npufleet.errors import UsageError
from npufleet.execution.connections import BoardLogin
from npufleet.execution.executor import Executor
from npufleet.inventory import Board, Inventory, Settings
from npufleet.inventory.definitions import Definition, Layer, Place
from npufleet.inventory.redaction import rendered_secrets
from npufleet.playbook import facts
from npufleet.playbook.action import TaskCache, TaskCall
from npufleet.playbook.arguments import OMIT, render_arguments
from npufleet.playbook.host import Host
from npufleet.playbook.keywords import OF_TASKS
from npufleet.playbook.located import Located
from npufleet.playbook.options import PlayOptions
from npufleet.playbook.structure import Play, Task
from npufleet.playbook.values import text, texts
from npufleet.playbook.variables import find_vars_file, read_variables, values_of
from npufleet.results.secrets import Secrets
from npufleet.text.templates import Rendered, Variables, as_data, later

Value = TypeVar("Value")

FACT_VARIABLES = ("ansible_facts", *(f"ansible_{name}" for name in facts.NAMES))
# `backend` or `deploy_dir` in a play is the user's own variable; only the inventory's is a setting.
_SETTINGS = frozenset({setting.name for setting in fields(Settings)} | {"deploy_env", "deploy_launcher"})
_KEYWORD_VARIABLES = {
    "become": "ansible_become",
    "become_user": "ansible_become_user",
    "remote_user": "ansible_user",
    "connection": "ansible_connection",
}


@dataclass(frozen=True)
class PlaybookState:
    """What the plays of a run share."""

    # Its `become` is only the default of each task's, and each play chooses its own boards.
    executor: Executor
    options: PlayOptions
    extra: Mapping[str, Located]
    hosts: dict[str, Host] = field(default_factory=dict)

    @property
    def secrets(self) -> Secrets:
        return self.executor.connections.secrets


class PlayState:
    """A play's boards, with their variables and logins. The constructor reads files and touches no board."""

    def __init__(self, play: Play, playbook: PlaybookState, inventory: Inventory) -> None:
        self.play, self.playbook, self.inventory = play, playbook, inventory
        self.connections, self.options = playbook.executor.connections, playbook.options
        self._boards = {board.name: board for board in inventory.boards}
        self._files: dict[str, dict[str, Located]] = {}
        self._own: dict[str, dict[str, Located]] = {}
        self._logins: dict[tuple[object, ...], BoardLogin] = {}
        self._cache = TaskCache()
        # These stay the same objects, so that what is rendered from them is remembered through a loop.
        self._fixed: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {}
        self._memos: dict[str, dict[str, Rendered]] = {}
        self.hosts = [playbook.hosts.setdefault(board.name, Host(board.name)) for board in self._select()]
        self._magic = as_data({"ansible_play_hosts_all": [host.name for host in self.hosts]})
        self._pending = {name: later(name) for name in FACT_VARIABLES}
        self.enter_batch(self.hosts)
        for name in list(self._boards):
            self._learn_secrets(name)
        for host in self.hosts:
            self._read_vars_files(host.name)

    def enter_batch(self, batch: list[Host]) -> None:
        """Bring the variables that list the play's boards up to date."""
        live = [host.name for host in self.hosts if host.status == "ok"]
        current = [host.name for host in batch if host.status == "ok"]
        self._magic |= as_data(
            {"ansible_play_hosts": live, "ansible_play_batch": current, "play_hosts": current}
        )

    def keyword(self, name: str, convert: Callable[[Any], Value], default: Value) -> Value:
        """A keyword of the play, which sees only the play's variables and -e."""
        if name not in self.play.keywords:
            return default
        first = self.hosts[0].name if name != "hosts" and self.hosts else None
        scope = {**self._own.get(first or "", self.play.variables), **self.playbook.extra}
        known = {"groups": as_data(dict(self.inventory.groups)), **self._constants()}
        return self.play.keywords[name].get(convert, {**values_of(scope), **known})

    def raw_variables(
        self, name: str, task: Task | None = None, *overlays: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A board's variables, unrendered. `overlays` rank with what `set_fact` has set."""
        board, host = self.board(name), self.playbook.hosts.get(name) or Host(name)
        defaults, magic = self._fixed_variables(name)
        layers = [
            defaults,
            *(
                board.vars,
                host.facts,
                values_of(self._own.get(name, self.play.variables)),
            ),
            *(
                values_of(task.variables if task else {}),
                host.saved,
                *overlays,
                values_of(self.playbook.extra),
            ),
            *(magic, self._magic, {"hostvars": _PlayHostVars(self)}),
        ]
        return {key: value for layer in layers for key, value in layer.items()}

    def board(self, name: str) -> Board:
        if name not in self._boards:
            boards = self.inventory.select("localhost" if name == "127.0.0.1" else name)
            if len(boards) != 1 or name in self.inventory.groups:
                raise UsageError(f"'{name}' is not one board", "Name a board of the inventory, or localhost.")
            self._boards[name] = boards[0]
        return self._boards[name]

    def login(self, host: Host, task: Task, variables: Mapping[str, Any]) -> BoardLogin:
        """Choose the board and the user for a task.

        As in Ansible, a board's variables beat a task's keywords, which beat --become.
        """
        delegate = task.keywords.get("delegate_to")
        name = delegate.get(lambda value: self.board(text(value)).name, variables) if delegate else host.name
        given = {
            variable: task.keywords[keyword].get(OF_TASKS[keyword], variables)
            for keyword, variable in _KEYWORD_VARIABLES.items()
            if keyword in task.keywords
        }
        given.setdefault("ansible_become", self.playbook.executor.become)
        key = (name, host.name, *given.items())
        if key not in self._logins:
            self._logins[key] = self._login(name, host, given, Place(task.source.path, task.source.line))
        return self._logins[key]

    def start_task(self) -> None:
        """Drop what the boards shared during the previous task."""
        self._cache = TaskCache()

    def call_for(self, host: Host, task: Task, variables: Variables) -> TaskCall:
        """Render a task's arguments for one board, and gather what its action needs."""
        rendered = render_arguments(task, variables)
        return TaskCall(
            action=task.action,
            arguments={name: value for name, value in rendered.items() if value is not ...},
            unknown=frozenset(name for name, value in rendered.items() if value is ...),
            conditions=task.conditions,
            variables=variables,
            host=host,
            login=self.login(host, task, variables),
            connections=self.connections,
            cache=self._cache,
            play_folder=self.play.folder,
            task_folders=task.folders,
            verbosity=self.options.verbosity,
        )

    def _select(self) -> list[Board]:
        patterns = self.keyword("hosts", texts, list[str]())
        with self.play.keywords["hosts"].locating_errors():
            patterns = [
                "localhost" if pattern == "127.0.0.1" and pattern not in self._boards else pattern
                for pattern in patterns
            ]
            boards = self.inventory.select(*patterns, allow_empty=bool(self.inventory.boards))
        for limit in self.options.limits:
            allowed = {board.name for board in self.inventory.select(limit)}
            # The implicit localhost is in no group, so '!name' would leave it out.
            only_excludes = all(term.strip().startswith("!") for term in limit.split(","))
            boards = [
                board
                for board in boards
                if board.name in allowed or (only_excludes and board.name not in self._boards)
            ]
        self._boards |= {board.name: board for board in boards}
        return boards

    def _fixed_variables(self, name: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Give those of a board's variables that rank below all others, and those that rank above."""
        if name not in self._fixed:
            defaults = as_data({"ansible_host": name, "ansible_facts": {}})
            self._fixed[name] = defaults, {**self.board(name).magic_vars(), **self._constants()}
        return self._fixed[name]

    def _constants(self) -> dict[str, Any]:
        options = self.options
        known = {
            "playbook_dir": str(self.play.folder),
            "omit": OMIT,
            "ansible_check_mode": options.check,
            "ansible_verbosity": options.verbosity,
            "ansible_run_tags": sorted(options.tags) or ["all"],
            "ansible_skip_tags": sorted(options.skip_tags),
        }
        return dict(as_data(known))

    def _read_vars_files(self, name: str) -> None:
        own = self._own[name] = dict(self.play.variables)
        for entry in self.play.keywords["vars_files"].items():
            path = find_vars_file(entry, self.play.folder, {**self.raw_variables(name), **self._pending})
            if path not in self._files:
                self._files[path] = read_variables(Located.read(path))
            own |= self._files[path]
            self._learn_secrets(name)

    def _learn_secrets(self, name: str) -> None:
        given = {
            **self.board(name).vars,
            **values_of({**self._own.get(name, self.play.variables), **self.playbook.extra}),
        }
        self.playbook.secrets.add(*rendered_secrets(given, Variables(self.raw_variables(name))))

    def _login(self, name: str, host: Host, keywords: Mapping[str, Any], place: Place) -> BoardLogin:
        weaker = {variable: Definition(as_data(value), place) for variable, value in keywords.items()}
        stronger: Layer = {
            variable: Definition(entry.value, Place(entry.path, entry.line))
            for variable, entry in {**self._own[host.name], **self.playbook.extra}.items()
            if variable not in _SETTINGS
        }
        stronger |= {variable: Definition(value, place) for variable, value in self._constants().items()}
        login = self.connections.login(self.board(name).with_layers(weaker, stronger))
        if not login.settings.become and "ansible_become_user" in weaker:
            # Without become the user means nothing, and must not cost a second agent.
            del weaker["ansible_become_user"]
            login = self.connections.login(self.board(name).with_layers(weaker, stronger))
        self.playbook.secrets.add(login.settings.endpoint.password, login.settings.become_password)
        return login


class _PlayHostVars(Mapping[str, Variables]):
    """Ansible's `hostvars`, with each board's facts and what its tasks have set."""

    def __init__(self, state: PlayState) -> None:
        self._state = state

    def __getitem__(self, name: str) -> Variables:
        state = self._state
        if name != "localhost" and name not in state._boards:
            raise KeyError(name)
        board, host = state.board(name), state.playbook.hosts.get(name) or Host(name)
        magic = {key: value for key, value in board.magic_vars().items() if key != "hostvars"}
        layers = board.vars, host.facts, host.saved, values_of(state.playbook.extra), magic
        return Variables(*layers, memo=state._memos.setdefault(name, {}))

    def __iter__(self) -> Iterator[str]:
        return (board.name for board in self._state.inventory.boards)

    def __len__(self) -> int:
        return len(self._state.inventory.boards)
