"""Ansible's YAML inventory: groups with `hosts`, `vars` and `children`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npufleet.errors import suggestion
from npufleet.inventory import shortform
from npufleet.inventory.definitions import HOST, Place, layer_of
from npufleet.inventory.graph import MAX_GROUP_DEPTH, GroupGraph
from npufleet.text.yamlfile import as_written

_SECTIONS = ("hosts", "vars", "children")
_SHAPE_HINT = (
    "Start with 'boards:', or with an Ansible group that has 'hosts:'. `deploy init` writes an example."
)


def add_document(graph: GroupGraph, data: Any, place: Place) -> None:
    """Add a document in Ansible's form, the short form, or both."""
    if not isinstance(data, Mapping):
        raise place.error("an inventory must be a mapping", _SHAPE_HINT)
    if isinstance(data.get("plugin"), str):
        hint = "Save its output with `ansible-inventory --list --yaml`, and use that file."
        raise place.at(data, "plugin").error("inventory plugins are not supported", hint)
    short = "boards" in data and not _is_group(data["boards"])
    for key, body in data.items():
        if short and key == "boards":
            shortform.add_boards(graph, body, place.at(data, key))
        elif short and key == "defaults" and not _is_group(body):
            shortform.add_defaults(graph, body, place.at(data, key))
        else:
            name = as_written(key)
            near = suggestion(name, ("boards", "defaults") if short else ("boards",))
            if near and body and not _is_group(body):
                raise place.at(data, key).error(f"'{name}' is not a group with 'hosts:'", near)
            _add_group(graph, name, body, place.at(data, key), 0)


def _is_group(body: Any) -> bool:
    """Tell an Ansible group that happens to be called `boards` from the short form."""
    return isinstance(body, Mapping) and any(section in body for section in _SECTIONS)


def _add_group(graph: GroupGraph, name: str, body: Any, place: Place, depth: int) -> None:
    if depth > MAX_GROUP_DEPTH:
        raise place.error(f"groups are nested more than {MAX_GROUP_DEPTH} deep", "Flatten them.")
    if body is not None and not isinstance(body, Mapping):
        raise place.error(f"the group '{name}' must hold 'hosts:', 'vars:' or 'children:'", _SHAPE_HINT)
    graph.add_group(name, place)
    for key, value in (body or {}).items():
        here = place.at(body, key)
        if key not in _SECTIONS:
            near = suggestion(as_written(key), _SECTIONS) or "A group has 'hosts', 'vars' and 'children'."
            graph.warn(here, f"'{as_written(key)}' in the group '{name}' is ignored. {near}")
            continue
        section = _section(value, f"'{key}' of the group '{name}'", here)
        if key == "vars":
            graph.add_group_vars(name, layer_of(section, here))
        elif key == "hosts":
            for host, variables in section.items():
                _add_host(graph, name, host, variables, here.at(section, host))
        else:
            for child, child_body in section.items():
                _add_group(graph, as_written(child), child_body, here.at(section, child), depth + 1)
                graph.add_child(name, as_written(child), here.at(section, child))


def _section(value: Any, what: str, place: Place) -> Mapping[Any, Any]:
    if value is None:
        return {}
    if isinstance(value, str):
        # Lines that lack their colons fold into one text, which would pass for a single name.
        if len(value.split()) == 1:
            return {value: None}
    elif isinstance(value, Mapping):
        return value
    raise place.error(
        f"{what} must be a mapping", "Write each entry as 'name:' on its own line, with no '-'."
    )


def _add_host(graph: GroupGraph, group: str, name: Any, variables: Any, place: Place) -> None:
    if not isinstance(name, str):
        raise place.error(f"the board name {as_written(name)} is a number", "Put quotes around it.")
    if variables and not isinstance(variables, Mapping):
        hint = "Write its address below it, as 'ansible_host: ADDRESS'."
        raise place.error(f"the variables of '{name}' must be a mapping", hint)
    layer = layer_of(variables or {}, place)
    if "host" in layer and not layer.keys() & HOST:
        graph.warn(
            layer["host"].place, "'host' is an address only under 'boards:'. Did you mean 'ansible_host'?"
        )
    graph.add_hosts(name, [group], layer, place)
