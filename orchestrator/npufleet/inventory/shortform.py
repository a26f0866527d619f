"""The short form: `boards:` with `host`, `port`, `user`, `password`, `key` and `groups`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from npufleet.inventory.definitions import HOST, KEY, PASSWORD, PORT, USER, Definition, Layer, Place, layer_of
from npufleet.inventory.graph import GroupGraph
from npufleet.inventory.hostnames import parse_address
from npufleet.inventory.spelling import SHORT_KEYS, misspellings
from npufleet.text.yamlfile import as_written

_CONNECTION = {"host": HOST, "port": PORT, "user": USER, "password": PASSWORD, "key": KEY}
_HINT = "Write each board as 'name:', with 'host: ADDRESS' indented below it."


def add_boards(graph: GroupGraph, boards: Any, place: Place) -> None:
    seen: dict[str, Place] = {}
    for name, body, here in _entries(boards, place):
        if isinstance(body, str):
            body = {"host": body}
        if body is not None and not isinstance(body, Mapping):
            raise here.error(f"the board '{name}' must be an address or a mapping", _HINT)
        layer = layer_of(body or {}, here)
        if isinstance(boards, list):
            layer.pop("name", None)
        groups = _groups(layer.pop("groups", None))
        # As a member of `all`, the board keeps its place in the file whatever its groups.
        for added in graph.add_hosts(name, ["all", *groups], _translated(graph, layer), here):
            if added in seen:
                raise here.error(
                    f"'{added}' is listed twice, first at {seen[added]}", "Give each its own 'name'."
                )
            seen[added] = here


def add_defaults(graph: GroupGraph, defaults: Any, place: Place) -> None:
    if defaults is not None and not isinstance(defaults, Mapping):
        raise place.error("'defaults' must be a mapping", "Write lines such as 'user: root' below it.")
    layer = layer_of(defaults or {}, place)
    if "groups" in layer:
        raise layer["groups"].place.error("'groups' cannot be a default", "Every board is in 'all' already.")
    graph.add_group_vars("all", _translated(graph, layer))


def _entries(boards: Any, place: Place) -> Iterator[tuple[str, Any, Place]]:
    if isinstance(boards, Mapping):
        for name, body in boards.items():
            if name in (*_CONNECTION, "groups") and not isinstance(body, Mapping | None):
                raise place.at(boards, name).error(f"'{name}' stands where a board's name should be", _HINT)
            yield as_written(name), body, place.at(boards, name)
    elif isinstance(boards, list):
        for index, item in enumerate(boards):
            here = place.at(boards, index)
            yield *_named(item, here), here
    elif boards is not None:
        raise place.error("'boards' must hold a mapping or a list", _HINT)


def _named(item: Any, place: Place) -> tuple[str, Any]:
    if isinstance(item, str):
        address = parse_address(item)
        return (address.host, item) if address and address.user else (item, None)
    if isinstance(item, Mapping):
        name = next((item[key] for key in ("name", "host", *HOST) if item.get(key) is not None), None)
        if isinstance(name, str | int | float):
            address = None if "name" in item else parse_address(as_written(name))
            return address.host if address else as_written(name), item
        if len(item) == 1 and next(iter(item)) not in SHORT_KEYS:
            [(name, body)] = item.items()
            return as_written(name), body
    raise place.error("this board has no 'name' and no 'host'", "Write '- name: NAME', then 'host: ADDRESS'.")


def _groups(definition: Definition | None) -> list[str]:
    if definition is None or definition.value is None:
        return []
    value = definition.value
    names = value if isinstance(value, list | tuple) else as_written(value).replace(",", " ").split()
    if isinstance(value, Mapping) or not all(isinstance(name, str | int | float) for name in names):
        raise definition.place.error("'groups' must be a list of names", "Write 'groups: [imx, lab]'.")
    return [as_written(name) for name in names]


def _translated(graph: GroupGraph, layer: Layer) -> Layer:
    """Give the short keys Ansible's names, so that all that follows knows one form."""
    result: Layer = {}
    host = layer.get("host")
    if host and isinstance(host.value, str) and (address := parse_address(host.value)):
        result = address.layer(layer.pop("host").place)
    for key, definition in layer.items():
        names = _CONNECTION.get(key, ())
        result[names[0] if names else key] = replace(definition, replaces=names)
    graph.warnings += misspellings(layer, short=True)
    return result
