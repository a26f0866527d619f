"""Ansible's INI inventory. Messages quote no values, since a line may hold a password."""

from __future__ import annotations

import ast
import re
import shlex
import warnings
from typing import Any

from npufleet.errors import suggestion
from npufleet.inventory.definitions import Definition, Layer, Place
from npufleet.inventory.graph import GroupGraph
from npufleet.text.yamlfile import with_spelling

SECTION = re.compile(r"\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?")
MAX_LINE = 65_536

_SECTION_HINT = "Write [group], [group:vars] or [group:children], with no spaces."


def add_ini(graph: GroupGraph, text: str, path: str) -> None:
    declared = set(graph.groups)
    used: dict[str, Place] = {}
    # A child named before its own section takes its place among its siblings only there.
    waiting: dict[str, list[tuple[str, Place]]] = {}
    group, kind = "ungrouped", "hosts"
    for number, raw in enumerate(text.split("\n"), 1):
        line, place = raw.strip(), Place(path, number)
        if not line or line[0] in "#;":
            continue
        if len(line) > MAX_LINE:
            raise place.error(f"the line is longer than {MAX_LINE:,} characters", "Move it to group_vars/.")
        if section := SECTION.fullmatch(line):
            group, kind = section[1], section[2] or "hosts"
            if kind not in ("hosts", "vars", "children"):
                raise place.error(f"'{kind}' is no kind of section", _SECTION_HINT)
            graph.add_group(group, place)
            used.setdefault(group, place)
            if kind != "vars":
                declared.add(group)
                for parent, named_at in waiting.pop(group, ()):
                    graph.add_child(parent, group, named_at)
        elif re.fullmatch(r"\[[^\]]*\]?(\s+#.*)?", line):
            raise place.error("this is not a section header", _SECTION_HINT)
        elif kind == "hosts":
            _add_hosts(graph, group, line, place)
        elif kind == "vars":
            graph.add_group_vars(group, _group_assignment(graph, line, place))
        else:
            child = _child(line, place)
            used.setdefault(child, place)
            if child in graph.groups:
                graph.add_child(group, child, place)
            else:
                waiting.setdefault(child, []).append((group, place))
    for name, place in used.items():
        if name not in declared:
            hint = suggestion(name, declared) or f"Add a [{name}] section."
            raise place.error(f"the group '{name}' is never declared", hint)


def _child(line: str, place: Place) -> str:
    found = re.fullmatch(r"([^:\]\s]+)\s*(?:#.*)?", line)
    if not found:
        raise place.error("a :children section takes one group name a line", "Move the rest elsewhere.")
    return found[1]


def _add_hosts(graph: GroupGraph, group: str, line: str, place: Place) -> None:
    try:
        # Text pasted from a page has no-break spaces between its words.
        name, *words = shlex.split(re.sub(r"\u00a0+(?=\w+=)", " ", line), comments=True)
    except ValueError as cause:
        raise place.error(f"cannot split the line: {str(cause).lower()}", "Check its quotes.") from None
    if name.endswith(":") and not name.endswith("::"):
        raise place.error("a board's name ends in ':'", "Add the port; or, if this is YAML, name it *.yml.")
    if "=" in name:
        raise place.error("a variable stands where a board's name should be", f"Move it to [{group}:vars].")
    layer: Layer = {}
    for word in words:
        layer |= _assignment(word, place)
    graph.add_hosts(name, [group], layer, place)


def _group_assignment(graph: GroupGraph, line: str, place: Place) -> Layer:
    layer = _assignment(line, place)
    value = line.partition("=")[2].strip()
    if re.search(r"\s[#;]\s", value) and _literal(value) == value:
        graph.warn(place, "as in Ansible, the comment is part of the value; give it a line of its own")
    return layer


def _assignment(text: str, place: Place) -> Layer:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        hint = "On a board's line, put no spaces around '=', and quotes around a value that has spaces."
        raise place.error("expected name=value", hint)
    typed = _literal(value)
    if isinstance(typed, str):
        return {key: Definition(typed, place)}
    written = re.split(r"\s#", value)[0].rstrip()
    return {key: Definition(with_spelling(typed, written), place, written)}


def _literal(text: str) -> Any:
    """Read a Python literal, as Ansible does; anything else is text."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _as_json(ast.literal_eval(text))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if not isinstance(value, str | int | float | None) or (
        isinstance(value, int) and value.bit_length() > 1024
    ):
        raise ValueError("not a value that a variable can hold")
    return value
