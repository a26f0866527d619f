"""Write the parts of the Ansible collection that are derived from the operations' options.

Run it after changing an option. A test says when they are out of date.
"""

from __future__ import annotations

import inspect
import json
import re
from typing import Any

import yaml

from npufleet import __version__
from npufleet.commands import COMMANDS
from npufleet.inference.request import MODEL_LIKE_SUFFIXES
from npufleet.inventory.spelling import BOARD_SETTINGS
from npufleet.local_paths import COLLECTIONS
from npufleet.operations.base import find_operation
from npufleet.operations.options import Option
from npufleet.operations.releases import Push

FOLDER = COLLECTIONS / "ansible_collections" / "npufleet" / "deploy"
EXAMPLES = {
    "push": {"model": "detector.tflite", "name": "detector", "serial": [1, "25%"], "verify": "photo.jpg"},
    "rollback": {"name": "detector"},
    "run": {"model": "detector", "inputs": "photos/"},
    "verify": {"model": "detector.tflite", "inputs": "photo.jpg", "max_latency": "30ms"},
    "bench": {"models": ["detector.tflite"], "backend": ["npu", "cpu"]},
    "eval": {"model": "detector.tflite", "dataset": "instances.json", "min_map": 0.35},
    "convert": {"model": "detector.onnx", "calibrate": "photos/", "output": "detector.tflite"},
}
_ARGUMENTS = {
    "model": "A model's file, or where the command takes one, the name of a release.",
    "models": "Models' files, or names of releases.",
    "inputs": "Photos, tensors, folders or globs.",
    "dataset": "A COCO JSON file, a YOLO dataset, or a folder with a folder per class.",
    "name": "The release's name.",
}
_BOARDS = "A rollout's boards, where Ansible cannot tell which hosts come to the task, as in a handler."
_NOTES = [
    "It calls the C(deploy) command on the controller. The variable C(deploy_executable) names another one.",
    "Files are on the controller. They are found as for M(ansible.builtin.copy), and in the working folder.",
]
_RETURNED = {
    "status": (
        "str",
        "ok, failed, unreachable or skipped. The result's other fields stand beside it.",
    ),
    "findings": ("list", "Notes, warnings and errors, each with a code, a message and a hint."),
    "folder": ("str", "The run's folder on the controller, if the task left one."),
}


def derived_files() -> dict[str, str]:
    """Give each file's text, by its path in the collection."""
    names = [name for name in EXAMPLES if name in COMMANDS]
    routing = {"action": {name: {"redirect": "npufleet.deploy.task"} for name in names}}
    runtime = {"requires_ansible": ">=2.16", "plugin_routing": routing, "action_groups": {"all": names}}
    info = {"namespace": "npufleet", "name": "deploy", "version": __version__, "license": ["Apache-2.0"]}
    declared = {
        "files": {name: _files(name) for name in names},
        "model_suffixes": sorted(MODEL_LIKE_SUFFIXES),
        "rollout": Push.rollout_keys(),
        "settings": [name for name in BOARD_SETTINGS if not name.startswith("ask_")],
    }
    return {
        "MANIFEST.json": json.dumps({"collection_info": {**info, "dependencies": {}}, "format": 1}, indent=1)
        + "\n",
        "meta/runtime.yml": _yaml(runtime),
        "plugins/plugin_utils/declarations.json": json.dumps(declared, indent=1) + "\n",
        **{
            f"plugins/modules/{name}.py": f'"""Runs as the action `task`. Its page is {name}.yml."""\n'
            for name in names
        },
        **{f"plugins/modules/{name}.yml": _yaml(_page(name)) for name in names},
    }


def _files(command: str) -> dict[str, str]:
    options = find_operation(command).offered("playbook")
    holding = [option for option in options if option.holds in ("file", "model", "inputs")]
    return {key: str(option.holds) for option in holding for key in (option.key, *option.aliases)}


def _page(command: str) -> dict[str, Any]:
    operation = find_operation(command)
    options = {option.key: _option(option) for option in operation.offered("playbook")}
    if command == "push":
        options["boards"] = {"description": _BOARDS, "type": "list", "elements": "str"}
    in_check_mode = "It is skipped." if operation.measures else "It reports what would change."
    return {
        "DOCUMENTATION": {
            "module": command,
            "short_description": COMMANDS[command].summary.rstrip("."),
            "description": [
                _as_keys(" ".join(part.split())) for part in (inspect.getdoc(operation) or "").split("\n\n")
            ],
            "options": options,
            "notes": [*_NOTES, f"Check mode: {in_check_mode}"],
        },
        "EXAMPLES": _yaml([{f"npufleet.deploy.{command}": EXAMPLES[command]}]),
        "RETURN": {
            name: {"description": description, "type": kind, "returned": "always"}
            for name, (kind, description) in _RETURNED.items()
        },
    }


def _option(option: Option[Any]) -> dict[str, Any]:
    is_list = option.repeats or option.holds == "list"
    entry = {
        "description": _as_keys(option.help or _ARGUMENTS[option.key]),
        "type": "bool" if option.kind == "switch" else "list" if is_list else "raw",
        "elements": "raw" if is_list else None,
        "required": option.required,
        "choices": list(option.choices),
        "aliases": list(option.aliases),
    }
    return {key: value for key, value in entry.items() if value}


def _as_keys(text: str) -> str:
    """A flag in quotes is another program's."""
    return re.sub(r'(?<!")--([a-z][a-z-]*)', lambda flag: f"C({flag[1].replace('-', '_')})", text)


def _yaml(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, width=110)


if __name__ == "__main__":
    for path, text in derived_files().items():
        (FOLDER / path).write_text(text, encoding="utf-8")
