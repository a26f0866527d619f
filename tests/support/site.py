"""A user's working folder with some boards, and the `deploy` command run in it."""

import contextlib
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import yaml

from npufleet.cli import main
from npufleet.lab import build_board

# Boards with the same Python share one probe of its packages, which saves half a second each.
_PROBES = {}


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def document(self):
        return json.loads(self.out)

    @property
    def results(self):
        return self.document["results"]

    @property
    def only(self):
        (result,) = self.results
        return result

    def __getitem__(self, board):
        (result,) = [result for result in self.results if result["board"] == board]
        return result

    def file(self, relative):
        return Path(self.document["folder"], relative)


def findings(result):
    """A result's findings, by code."""
    return {finding["code"]: finding for finding in result["findings"]}


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.hosts = {}
        self.boards = {}

    def add(self, name, fixture="imx8mp", server=None, changes=None, **variables):
        """Add a simulated board, or with `fixture=None` a plain machine.

        It is reached through `server` (see servers.py), else by the local transport. `changes` go to
        `build_board`, and `variables` into the inventory.
        """
        place = self.folder / ".boards" / str(len(self.hosts))
        board = self.boards[name] = build_board(fixture, place, **(changes or {})) if fixture else None
        self.hosts[name] = {
            **(server.inventory_vars() if server else {"ansible_connection": "local"}),
            "python": sys.executable,
            "deploy_dir": str(place / "store"),
            **variables,
            "deploy_env": {**(board.env if board else {}), **variables.get("deploy_env", {})},
        }
        self.save()
        probe = _PROBES.get(self.hosts[name]["python"])
        if probe and "deploy_dir" not in variables:
            self._probe_path(name).parent.mkdir(parents=True)
            self._probe_path(name).write_bytes(probe)
        return board

    def save(self):
        """Write the inventory; call it after changing `hosts`."""
        (self.folder / "inventory.yml").write_text(yaml.safe_dump({"boards": self.hosts}, sort_keys=False))

    def store(self, name):
        return Path(self.hosts[name]["deploy_dir"])

    def deploy(self, *words):
        """Run the command in this process."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            code = main([str(word) for word in words])
        assert "Traceback" not in err.getvalue()
        assert "Please report" not in err.getvalue(), err.getvalue()
        for name, host in self.hosts.items():
            with contextlib.suppress(OSError, KeyError):
                _PROBES.setdefault(host["python"], self._probe_path(name).read_bytes())
        return Outcome(code, out.getvalue(), err.getvalue())

    def json(self, command, *words, code=0):
        """Run the command with --json, and check its exit code."""
        outcome = self.deploy(command, "--json", *words)
        assert outcome.code == code, outcome.err
        assert outcome.document["exit_code"] == code
        return outcome

    def spawn(self, *words, **options):
        """Start the command as a process of its own, for signals and races."""
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [sys.executable, "-m", "npufleet", *map(str, words)]
        return subprocess.Popen(command, cwd=self.folder, text=True, **{**streams, **options})

    def finish(self, process):
        """Wait for a spawned command."""
        out, err = process.communicate(timeout=120)
        assert "Traceback" not in err
        return Outcome(process.returncode, out, err)

    def processes(self, name):
        """The pids of the agents and workers that run for this board."""
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if str(self.store(name)).encode() in path.read_bytes():
                    found.append(int(path.parent.name))
        return found

    def _probe_path(self, name):
        return self.store(name) / "cache" / "packages.json"
