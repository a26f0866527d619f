"""The names of the agent's calls, and the host's use of them."""

import ast
import importlib
import inspect
from typing import get_args

from npufleet_agent.calls import MODULES, CallName
from support.needs import PROJECT

AGENT = PROJECT / "agent" / "npufleet_agent"


def nodes(path, kind):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kind)]


def test_call_name_lists_exactly_the_marked_functions():
    prefixes = {module: prefix for prefix, module in MODULES.items()}
    marked = [
        (".".join(path.relative_to(AGENT).with_suffix("").parts), function.name)
        for path in AGENT.rglob("*.py")
        for function in nodes(path, ast.FunctionDef)
        if "call" in map(ast.unparse, function.decorator_list)
    ]
    assert {module for module, _ in marked} == set(prefixes)
    assert sorted(f"{prefixes[module]}.{name}" for module, name in marked) == sorted(get_args(CallName))


def test_the_host_passes_only_keywords_that_a_call_takes():
    uses = [
        (f"{path.name}:{use.lineno}", use.args[0].value, {keyword.arg for keyword in use.keywords} - {None})
        for path in (PROJECT / "orchestrator").rglob("*.py")
        for use in nodes(path, ast.Call)
        if use.args and isinstance(use.args[0], ast.Constant) and use.args[0].value in get_args(CallName)
    ]
    assert len(uses) > 30
    wrong = []
    for place, name, keywords in uses:
        prefix, _, attribute = name.partition(".")
        function = getattr(importlib.import_module(f"npufleet_agent.{MODULES[prefix]}"), attribute)
        _, *taken = inspect.signature(function).parameters
        wrong += [(place, name, keyword) for keyword in keywords - set(taken)]
    assert wrong == []
