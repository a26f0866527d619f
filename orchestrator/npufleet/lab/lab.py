"""Simulated boards behind loopback SSH servers, with an inventory that reaches them."""

from __future__ import annotations

import contextlib
import os
import shlex
import site
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING
from urllib.parse import quote

import yaml

from npufleet.errors import FileError
from npufleet.lab.board import SimulatedBoard, build_board

if TYPE_CHECKING:
    from npufleet.lab.ssh_server import LoopbackServer

DEMO_BOARDS: Mapping[str, str] = MappingProxyType(
    {"imx8mp-01": "imx8mp", "imx93-01": "imx93", "genio700-01": "genio700"}
)

# What this Python may need in order to start and to find its packages.
_INHERITED = ("LANG", "LC_ALL", "LD_LIBRARY_PATH", "PYTHONHOME", "PYTHONPATH", "TMPDIR")


class Lab:
    """Runs simulated boards in a `with` block. `boards` maps names to fixtures; files go in `folder`."""

    def __init__(self, folder: str | os.PathLike[str], boards: Mapping[str, str] = DEMO_BOARDS) -> None:
        self.folder = Path(folder).resolve()
        self.inventory_path = self.folder / "inventory.yml"
        self.key_path = self.folder / "key"
        self.known_hosts_path = self.folder / "known_hosts"
        self.boards: dict[str, SimulatedBoard] = {}
        self.servers: dict[str, LoopbackServer] = {}
        self._fixtures = dict(boards)
        self._running = contextlib.ExitStack()

    @property
    def notes(self) -> list[str]:
        """What to tell the user about this lab's limits."""
        return list(dict.fromkeys(note for board in self.boards.values() for note in board.notes))

    def __enter__(self) -> Lab:
        with contextlib.ExitStack() as stack:
            try:
                self._start(stack)
            except OSError as error:
                cause = f"cannot set up the simulated boards: {error.strerror or error}"
                raise FileError(self.folder, cause, "Choose a folder that you can write to.") from error
            self._running = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def _start(self, stack: contextlib.ExitStack) -> None:
        from npufleet.lab.ssh_server import HOST, LoopbackServer, create_key

        self.folder.mkdir(parents=True, exist_ok=True)
        public_key = create_key(self.key_path)
        entries = {}
        for name, fixture in self._fixtures.items():
            board = build_board(fixture, self.folder / "boards" / quote(name, safe="").replace(".", "%2E"))
            server = stack.enter_context(LoopbackServer(public_key, board.home, _login_environment(board)))
            self.boards[name], self.servers[name] = board, server
            entries[name] = {"host": HOST, "port": server.port, **self._variables(board)}
        known_hosts = "".join(server.known_hosts_line + "\n" for server in self.servers.values())
        self.known_hosts_path.write_text(known_hosts, encoding="utf-8")
        inventory = yaml.safe_dump({"boards": entries}, sort_keys=False, allow_unicode=True, width=10_000)
        self.inventory_path.write_text(inventory, encoding="utf-8")

    def _variables(self, board: SimulatedBoard) -> dict[str, object]:
        # ssh expands % in this option's value, and splits it at spaces.
        known_hosts = str(self.known_hosts_path).replace("%", "%%")
        if shlex.quote(known_hosts) != known_hosts:
            known_hosts = f'"{known_hosts}"'
        # A `Host *` entry in the user's ssh_config must not send these connections to a jump host.
        ssh_args = ["-F", os.devnull, "-o", f"UserKnownHostsFile={known_hosts}"]
        return {
            "user": "root",
            "key": str(self.key_path),
            "groups": list(board.fixture.groups),
            "python": sys.executable,
            "deploy_env": board.env,
            "ansible_ssh_common_args": shlex.join(ssh_args),
        }


def _login_environment(board: SimulatedBoard) -> dict[str, str]:
    programs = [board.path("/usr/bin"), board.path("/usr/sbin"), os.environ.get("PATH", os.defpath)]
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "PATH": os.pathsep.join(map(str, programs)),
        # The board has its own HOME, which would hide what `pip install --user` installed.
        "PYTHONUSERBASE": site.getuserbase(),
        **board.env,
    }
