"""Every module of the collection: it hands its task to `deploy play`, and returns the board's result.

This runs in Ansible's Python, which need not have npufleet.
"""

from __future__ import annotations

import fcntl
import glob
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.plugins.action import ActionBase
from ansible_collections.npufleet.deploy.plugins.plugin_utils.boards import BoardTask, own_task, rollout_tasks
from ansible_collections.npufleet.deploy.plugins.plugin_utils.declarations import DECLARED

Result = dict[str, Any]


class ActionModule(ActionBase):  # type: ignore[misc]
    _requires_connection = False
    _supports_check_mode = True

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self._variables = task_vars or {}
        self._name = self._task.action.rpartition(".")[2]
        board = self._variables["inventory_hostname"]
        if self._name == "push" and any(
            self._task.args.get(key) not in (None, False) for key in DECLARED["rollout"]
        ):
            return self._part_of_rollout(board)
        return self._call({board: own_task(self, self._variables)})[board]

    def _part_of_rollout(self, board: str) -> Result:
        """Ansible runs each host in a process of its own, so the first one rolls out for all."""
        folder = Path(constants.DEFAULT_LOCAL_TMP)
        item = self._variables.get(self._variables.get("ansible_loop_var", ""))
        turn = json.dumps([self._task._uuid, item], default=str)
        with (folder / "npufleet-rollouts.json").open("a+", encoding="utf-8") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            waiting: dict[str, dict[str, Result]] = json.loads(file.read() or "{}")
            if board not in waiting.get(turn, {}):
                tasks = rollout_tasks(self, self._variables)
                try:
                    waiting[turn] = self._call(tasks)
                except AnsibleActionFail as fault:
                    waiting[turn] = {name: {"failed": True, "msg": str(fault)} for name in tasks}
            results = waiting.pop(turn) if self._task.run_once else {board: waiting[turn].pop(board)}
            file.truncate(0)
            json.dump(waiting, file)
        return _for_all(board, results) if self._task.run_once else results[board]

    def _call(self, tasks: dict[str, BoardTask]) -> dict[str, Result]:
        """Run one `deploy play`. What it needs is in private files, and never on its command line."""
        keys = sorted({key for task in tasks.values() for key in task.arguments})
        hosts = {
            name: {**task.variables, "task_arguments": self._with_files_found(task.arguments)}
            for name, task in tasks.items()
        }
        arguments = {key: f"{{{{ task_arguments[{key!r}] | default(omit) }}}}" for key in keys}
        play = [{"hosts": "all", "gather_facts": False, "tasks": [{self._name: arguments}]}]
        program = self._templar.template(self._variables.get("deploy_executable", "deploy"))
        with tempfile.TemporaryDirectory(dir=constants.DEFAULT_LOCAL_TMP) as folder:
            inventory, playbook = Path(folder, "inventory.yml"), Path(folder, "task.yml")
            inventory.write_text(_as_plain_yaml({"all": {"hosts": hosts}}), encoding="utf-8")
            playbook.write_text(json.dumps(play), encoding="utf-8")
            words = [
                program,
                "play",
                "--json",
                "-i",
                inventory,
                playbook,
                *["--check"] * self._task.check_mode,
            ]
            try:
                done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, check=False)
                document = json.loads(done.stdout)
            except OSError as fault:
                hint = "Install npufleet on the controller, or set deploy_executable."
                raise AnsibleActionFail(f"{program} cannot be run: {fault.strerror}. {hint}") from None
            except ValueError:
                said = done.stderr.decode(errors="replace")[-500:]
                raise AnsibleActionFail(
                    f"{program} gave no result, with status {done.returncode}: {said}"
                ) from None
        results = {result["board"]: _outcome(result) for result in document["results"]}
        if not results.keys() >= tasks.keys():
            error = document["error"] or {"message": "deploy gave no result"}
            # The place is in one of our own files, which the user cannot see.
            cause = error["message"].split(": ", 1)[-1] if folder in error["message"] else error["message"]
            raise AnsibleActionFail(". ".join(filter(None, [cause, error.get("hint")])))
        return results

    def _with_files_found(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Look for files where Ansible does, so that a role's `files/` counts."""
        search = self._task.get_search_path()
        folders = [place for base in search for place in (os.path.join(base, "files"), base)]

        def found(name: Any, holds: str) -> Any:
            if isinstance(name, list):
                return [found(item, holds) for item in name]
            if not isinstance(name, str) or (holds == "model" and _names_a_release(name)):
                return name
            for folder in folders:
                pattern = os.path.join(glob.escape(folder), name)
                if os.path.exists(os.path.join(folder, name)):
                    return os.path.join(folder, name)
                if holds == "inputs" and glob.glob(pattern, recursive=True):
                    return pattern
            return name

        files = DECLARED["files"][self._name]
        spelled = {key: key.replace("-", "_") for key in arguments}
        return {
            key: found(value, files[spelled[key]]) if spelled[key] in files else value
            for key, value in arguments.items()
        }


def _names_a_release(model: str) -> bool:
    return "/" not in model and Path(model).suffix.lower() not in DECLARED["model_suffixes"]


def _outcome(result: Result) -> Result:
    """Give what our own playbook would register. Ansible's own output shows warnings only from `warnings`."""
    outcome: Result = (
        dict(result["tasks"][-1]["result"]) if result["tasks"] else {"failed": True, "msg": "not run"}
    )
    warnings = [
        finding["message"] for finding in outcome.get("findings", ()) if finding["severity"] == "warning"
    ]
    return {**outcome, "warnings": [f"{result['board']}: {message}" for message in warnings]}


def _for_all(board: str, results: dict[str, Result]) -> Result:
    """Under `run_once`, one result stands for every board."""
    failed = {
        name: result for name, result in results.items() if result.get("failed") or result.get("unreachable")
    }
    whole = {**results.get(board, {}), "boards": results, "failed": bool(failed), "unreachable": False}
    whole["changed"] = any(result.get("changed") for result in results.values())
    if failed:
        whole["msg"] = "; ".join(f"{name}: {result.get('msg')}" for name, result in failed.items())
    return whole


def _as_plain_yaml(value: Any) -> str:
    """Ansible has rendered the values, so deploy must not take any of them for a template."""
    if isinstance(value, dict):
        items = (
            f"{json.dumps(str(key), ensure_ascii=False)}: {_as_plain_yaml(item)}"
            for key, item in value.items()
        )
        return "{" + ", ".join(items) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_plain_yaml, value)) + "]"
    return "!unsafe " * isinstance(value, str) + json.dumps(value, ensure_ascii=False)
