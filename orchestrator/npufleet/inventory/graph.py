"""Hosts and groups as the sources declare them, and the order in which Ansible ranks them."""

from __future__ import annotations

import graphlib
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from npufleet.inventory.definitions import Definition, Layer, Place, merge
from npufleet.inventory.hostnames import MAX_BOARDS, MAX_NAME, expand_ranges, split_port

MAX_GROUPS = 10_000
MAX_GROUP_DEPTH = 100


@dataclass
class HostNode:
    """A host as the sources declare it."""

    place: Place
    layer: Layer = field(default_factory=dict)
    groups: dict[str, None] = field(default_factory=dict)


@dataclass
class Group:
    """A group as declared. The dicts are ordered sets; `parents` also says where each link was made."""

    layer: Layer = field(default_factory=dict)
    hosts: dict[str, None] = field(default_factory=dict)
    children: dict[str, None] = field(default_factory=dict)
    parents: dict[str, Place] = field(default_factory=dict)
    priority: int = 1
    depth: int = 0


class GroupGraph:
    """All hosts and groups. Sources add to it; after `finish` it is only read."""

    def __init__(self) -> None:
        self.hosts: dict[str, HostNode] = {}
        self.groups: dict[str, Group] = {"all": Group(), "ungrouped": Group()}
        self.warnings: list[str] = []
        self.add_child("all", "ungrouped", Place("inventory"))

    def warn(self, place: Place, message: str) -> None:
        self.warnings.append(f"{place}: {message}")

    def add_group(self, name: str, place: Place) -> None:
        if name not in self.groups:
            _check_name(name, "group", place)
            if len(self.groups) >= MAX_GROUPS:
                raise place.error(f"there are more than {MAX_GROUPS:,} groups", "Split the inventory.")
            self.groups[name] = Group()

    def add_child(self, parent: str, child: str, place: Place) -> None:
        self.add_group(child, place)
        self.groups[parent].children[child] = None
        self.groups[child].parents.setdefault(parent, place)

    def add_hosts(self, pattern: str, groups: Iterable[str], layer: Layer, place: Place) -> list[str]:
        """Add what a name with ranges and a port stands for, and return the names."""
        _check_name(pattern, "board", place)
        pattern, port = split_port(pattern)
        names = expand_ranges(pattern, place)
        if not names:
            self.warn(place, f"'{pattern}' names no board, because its range runs backwards")
        for name in names:
            if port is not None and name not in self.hosts:
                self.add_host(name, (), {"ansible_port": Definition(port, place)}, place)
            self.add_host(name, groups, layer, place)
        return names

    def add_host(self, name: str, groups: Iterable[str], layer: Layer, place: Place) -> None:
        _check_name(name, "board", place)
        host = self.hosts.setdefault(name, HostNode(place))
        if len(self.hosts) > MAX_BOARDS:
            raise place.error(f"there are more than {MAX_BOARDS:,} boards", "Split the inventory.")
        host.layer = merge((host.layer, layer))
        for group in groups:
            self.add_group(group, place)
            self.groups[group].hosts[name] = None
            host.groups[group] = None

    def add_group_vars(self, name: str, layer: Layer) -> None:
        group = self.groups[name]
        for key, definition in layer.items():
            if key != "ansible_group_priority":
                group.layer[key] = definition
                continue
            try:
                group.priority = int(definition.value)
            except (TypeError, ValueError, OverflowError):
                raise definition.place.error(f"'{key}' must be a whole number", "The default is 1.") from None

    def finish(self) -> None:
        for name, group in self.groups.items():
            if name != "all" and not group.parents:
                self.add_child("all", name, Place("inventory"))
        self._measure_depths()
        ungrouped = self.groups["ungrouped"]
        for name, host in self.hosts.items():
            if host.groups.keys() - {"all", "ungrouped"}:
                host.groups.pop("ungrouped", None)
                ungrouped.hosts.pop(name, None)
            else:
                host.groups["ungrouped"] = ungrouped.hosts[name] = None
            if name in self.groups:
                self.warn(host.place, f"'{name}' names both a board and a group; a pattern takes the board")

    def members(self, group: str) -> tuple[str, ...]:
        below = _reachable([group], lambda name: self.groups[name].children)
        return tuple(dict.fromkeys(host for name in below for host in self.groups[name].hosts))

    def groups_of(self, host: str) -> list[str]:
        """Return the host's groups and their ancestors but for `all`, the weakest first."""
        above = _reachable(self.hosts[host].groups, lambda name: self.groups[name].parents)
        return sorted(
            (name for name in above if name != "all"),
            key=lambda name: (self.groups[name].depth, self.groups[name].priority, name),
        )

    def _measure_depths(self) -> None:
        sorter = graphlib.TopologicalSorter({name: group.parents for name, group in self.groups.items()})
        try:
            order = list(sorter.static_order())
        except graphlib.CycleError as cause:
            cycle = cause.args[1]
            links = [self.groups[child].parents[parent] for parent, child in itertools.pairwise(cycle)]
            place = max(links, key=lambda link: link.line or 0)
            raise place.error(f"a group contains itself: {' > '.join(cycle)}", "Remove one link.") from None
        for name in order:
            group = self.groups[name]
            for parent, place in group.parents.items():
                group.depth = max(group.depth, self.groups[parent].depth + 1)
                if group.depth > MAX_GROUP_DEPTH:
                    raise place.error(f"groups are nested more than {MAX_GROUP_DEPTH} deep", "Flatten them.")


def _reachable(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> list[str]:
    """Walk breadth first, which gives Ansible's order of hosts."""
    order = list(start)
    seen = set(order)
    for name in order:
        fresh = [other for other in neighbours(name) if other not in seen]
        seen.update(fresh)
        order.extend(fresh)
    return order


def _check_name(name: str, kind: str, place: Place) -> None:
    if not name.strip() or len(name) > MAX_NAME or re.search(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", name):
        raise place.error(f"a {kind}'s name must be 1 to {MAX_NAME} printable characters", "Rename it.")
    if re.match(r"[^\[]*:.*@", name):
        raise place.error(f"a {kind}'s name cannot hold a password", "Give the password as a variable.")
