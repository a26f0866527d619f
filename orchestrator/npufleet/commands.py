"""The list of commands. It imports none of them, which keeps `deploy --help` quick."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from types import ModuleType


class CommandEntry(NamedTuple):
    """`module` is the name of its module under `cli.commands`, and of its operation's under `operations`."""

    module: str
    summary: str
    # Playbooks have it as a task of the same name.
    is_task: bool = False

    def load(self, folder: str) -> ModuleType:
        return importlib.import_module(f"{__package__}.{folder}.{self.module}")


SECTIONS = {
    "Start": {
        "demo": CommandEntry("demo", "Try the main job on three simulated boards."),
        "lab": CommandEntry("lab", "Start simulated boards, to try any command."),
        "init": CommandEntry("init", "Write a first inventory."),
    },
    "Boards": {
        "boards": CommandEntry("boards", "List the inventory."),
        "ping": CommandEntry("boards", "Log in to each board and start the agent."),
        "facts": CommandEntry("boards", "Show each board's SoC, BSP, runtimes and backends."),
        "doctor": CommandEntry("doctor", "Diagnose a board, or explain a log."),
        "forget-key": CommandEntry("boards", "Accept a reflashed board's new host key."),
    },
    "Models": {
        "inspect": CommandEntry("inspect", "Show what a model is, and what will go wrong on a target."),
        "convert": CommandEntry(
            "convert", "Make a file that the NPU takes, and check its answers.", is_task=True
        ),
        "run": CommandEntry("run", "Run a model on photos; get results, timings and pictures.", is_task=True),
        "verify": CommandEntry(
            "verify", "Did the NPU run it, is the answer right, is it faster?", is_task=True
        ),
        "bisect": CommandEntry("bisect", "Find the op at which a backend goes wrong, crashes or refuses."),
        "bench": CommandEntry("bench", "Sweep models x boards x backends x threads.", is_task=True),
        "eval": CommandEntry("evaluate", "Measure accuracy on the boards.", is_task=True),
        "pipeline": CommandEntry("pipeline", "Trace a GStreamer or NNStreamer pipeline.", is_task=True),
    },
    "Results": {
        "report": CommandEntry("report", "Render stored runs as HTML, CSV, Markdown or JUnit."),
        "compare": CommandEntry("compare", "Find regressions between two runs."),
    },
    "Releases": {
        "push": CommandEntry("releases", "Make a model the current release of its name.", is_task=True),
        "status": CommandEntry("releases", "List each board's releases."),
        "rollback": CommandEntry("releases", "Step back through a release's history.", is_task=True),
        "remove": CommandEntry("releases", "Remove a release and its history."),
        "sync": CommandEntry("releases", "Give a reflashed board the releases of its kind."),
    },
    "Fleet control": {
        "exec": CommandEntry("system", "Run a command on boards."),
        "copy": CommandEntry("system", "Copy files to boards."),
        "fetch": CommandEntry("system", "Copy files from boards."),
        "play": CommandEntry("play", "Run a playbook."),
        "ansible-path": CommandEntry(
            "ansible_path", "Print the folder of the collection for Ansible itself."
        ),
    },
}
COMMANDS = {name: command for section in SECTIONS.values() for name, command in section.items()}
