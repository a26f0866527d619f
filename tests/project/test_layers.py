"""The folders' one-way order, and who may use which library."""

import ast
import graphlib
import sys
from collections import Counter

import pytest

from support.needs import PROJECT

HOST = PROJECT / "orchestrator" / "npufleet"
AGENT = PROJECT / "agent" / "npufleet_agent"
# Each may import only those after it, and the single modules that are not listed.
ORDERS = {
    HOST: [
        *("__main__", "__init__", "cli", "lab", "fleet", "playbook", "execution", "report", "operations"),
        *(
            "inference",
            "conversion",
            "datasets",
            "board",
            "platforms",
            "models",
            "inventory",
            "transport",
            "results",
        ),
        *("text", "samples"),
    ],
    AGENT: [
        "bootstrap",
        "main",
        "by_hand",
        "library",
        "loaded_release",
        "server",
        "system",
        "worker",
        "runtimes",
        "vision",
        "store",
    ],
}
SOURCES = {
    ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for top in ORDERS
    for path in top.rglob("*.py")
}
TREES = {path: ast.parse(path.read_text()) for path in SOURCES.values()}


def imports(path):
    """Every dotted name that a file imports, also inside functions and for annotations."""
    for node in ast.walk(TREES[path]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def importers(folder, *libraries):
    return {
        path.relative_to(folder).as_posix()
        for path in folder.rglob("*.py")
        if any(name.split(".")[0] in libraries for name in imports(path))
    }


def attributes(folder):
    return {
        node.attr
        for path in folder.rglob("*.py")
        for node in ast.walk(TREES[path])
        if isinstance(node, ast.Attribute)
    }


@pytest.mark.parametrize("top", ORDERS, ids=lambda top: top.name)
def test_a_folder_imports_only_those_below_it(top):
    order, wrong = ORDERS[top], []
    assert {path.parent.name for path in top.glob("*/__init__.py")} <= set(order)
    for path in top.rglob("*.py"):
        place = path.relative_to(top).parts[0].removesuffix(".py")
        above = [[top.name, name] for name in (order[: order.index(place)] if place in order else order)]
        wrong += [(str(path), name) for name in imports(path) if name.split(".")[:2] in above]
    assert wrong == []


def test_no_files_import_each_other_in_a_circle():
    graph = {
        module: {name if name in SOURCES else name.rpartition(".")[0] for name in imports(path)}
        & SOURCES.keys()
        for module, path in SOURCES.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(SOURCES)


def test_no_class_name_has_two_meanings():
    nodes = (node for tree in TREES.values() for node in tree.body)
    counts = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in counts.items() if count > 1] == []


@pytest.mark.parametrize("folder", ["cli", "playbook"])
def test_only_operations_talk_to_an_agent(folder):
    """These two may hand a board's Target to an operation, but never use its agent or transport."""
    assert not attributes(HOST / folder) & {"agent", "dialer", "transport"}
    names = {name for path in (HOST / folder).rglob("*.py") for name in imports(path)}
    lower = {name for name in names if name.startswith(("npufleet.board.", "npufleet.transport"))}
    assert lower <= {"npufleet.board.target.Target", "npufleet.board.command.Completed"}


def test_only_the_executor_and_the_connections_start_threads_for_boards():
    users = {module for module, path in SOURCES.items() if ".for_each(" in path.read_text(encoding="utf-8")}
    assert users == {"npufleet.execution.connections", "npufleet.execution.executor"}


def test_only_the_transport_knows_ssh_and_only_the_cli_shows():
    knowing = importers(HOST, "fabric", "paramiko", "invoke")
    assert {path for path in knowing if not path.startswith("transport/")} == {"lab/ssh_server.py"}
    assert {path.split("/")[0] for path in importers(HOST, "rich", "click")} == {"cli"}


def test_the_agent_needs_only_what_a_board_has():
    outside = {name.split(".")[0] for path in AGENT.rglob("*.py") for name in imports(path)}
    outside -= {*sys.stdlib_module_names, "npufleet_agent"}
    assert outside <= {"numpy", "PIL", "onnxruntime", "tflite_runtime", "ai_edge_litert"}
