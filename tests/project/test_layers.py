"""The folders' one-way order."""

import ast
import sys

import pytest

from support.needs import PROJECT

HOST = PROJECT / "orchestrator" / "npufleet"
AGENT = PROJECT / "agent" / "npufleet_agent"
# Each may import only those after it, and the single modules.
ORDER = [
    *("cli", "lab", "playbook", "fleet", "report", "operations", "inference", "datasets", "board"),
    *("platforms", "models", "inventory", "transport", "results", "text", "samples"),
]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(folder, *libraries):
    """The top folders, or single modules, that import one of the libraries."""
    return {
        path.relative_to(folder).parts[0]
        for path in folder.rglob("*.py")
        if any(name.split(".")[0] in libraries for name in imports(path))
    }


def test_every_folder_has_a_place():
    assert {path.parent.name for path in HOST.glob("*/__init__.py")} == set(ORDER)


def test_a_folder_imports_only_those_below_it():
    wrong = []
    for path in set(HOST.rglob("*.py")) - {HOST / "__init__.py", HOST / "__main__.py"}:
        top = path.relative_to(HOST).parts[0]
        above = ORDER[: ORDER.index(top)] if top in ORDER else ORDER
        wrong += [
            (str(path), name)
            for name in imports(path)
            if name.split(".")[:2] in [["npufleet", it] for it in above]
        ]
    assert wrong == []


@pytest.mark.parametrize("folder", ["cli", "playbook"])
def test_boards_are_reached_only_through_the_fleet(folder):
    names = {name for path in (HOST / folder).rglob("*.py") for name in imports(path)}
    assert [name for name in names if name.startswith(("npufleet.board.", "npufleet.transport."))] == []


def test_only_the_transport_knows_ssh_and_only_the_cli_shows():
    assert importers(HOST, "fabric", "paramiko", "invoke") == {"transport", "lab"}
    assert importers(HOST / "lab", "fabric", "paramiko", "invoke") == {"ssh_server.py"}
    assert importers(HOST, "rich", "click") == {"cli"}


def test_the_agent_needs_only_what_a_board_has():
    outside = {name.split(".")[0] for path in AGENT.rglob("*.py") for name in imports(path)}
    outside -= {*sys.stdlib_module_names, "npufleet_agent"}
    assert outside <= {"numpy", "PIL", "onnxruntime", "tflite_runtime", "ai_edge_litert"}
