"""The inventory: sources merged into boards, and patterns that select among them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from npufleet.errors import UsageError, suggestion
from npufleet.inventory.board import Board
from npufleet.inventory.definitions import HOST, Place, layer_of, merge
from npufleet.inventory.graph import GroupGraph
from npufleet.inventory.hostnames import is_ip, parse_address
from npufleet.inventory.patterns import select_names, split_terms
from npufleet.inventory.sources import add_source, configured_sources, default_sources
from npufleet.inventory.spelling import misspellings
from npufleet.inventory.varsfolder import VarsFolder
from npufleet.inventory.yamlform import add_document
from npufleet.text.templates import Variables, as_data

_NO_BOARDS_HINT = "Write an inventory with `deploy init`, name one with -i, or use --board root@ADDRESS."
_LOCALHOST = {"ansible_connection": "local", "ansible_python_interpreter": "{{ ansible_playbook_python }}"}


class _VariablesByBoard(Mapping[str, Variables]):
    """Ansible's `hostvars`: each board's variables, rendered in that board's scope."""

    def __init__(self, boards: Mapping[str, Board]) -> None:
        self._boards = boards

    def __getitem__(self, name: str) -> Variables:
        magic = self._boards[name].magic_vars()
        del magic["hostvars"]
        return Variables(self._boards[name].vars, magic)

    def __iter__(self) -> Iterator[str]:
        return iter(self._boards)

    def __len__(self) -> int:
        return len(self._boards)


class Inventory:
    """Boards and their groups. Make one with `load` or `from_mapping`."""

    def __init__(self, graph: GroupGraph, folders: Sequence[Path] = ()) -> None:
        self._graph = graph
        self._folders = tuple(dict.fromkeys(folders))
        self.groups: Mapping[str, tuple[str, ...]] = MappingProxyType(
            {name: graph.members(name) for name in graph.groups}
        )
        self._boards: dict[str, Board] = {}
        self._fleet = {"groups": as_data(dict(self.groups)), "hostvars": _VariablesByBoard(self._boards)}
        warnings = list(graph.warnings)
        group_vars = [VarsFolder(folder / "group_vars", warnings) for folder in self._folders]
        host_vars = [VarsFolder(folder / "host_vars", warnings) for folder in self._folders]
        self._boards.update((name, self._board(name, group_vars, host_vars)) for name in graph.hosts)
        self.boards: tuple[Board, ...] = tuple(self._boards[name] for name in self.groups["all"])
        warnings += (warning for board in self.boards for warning in misspellings(board._layer))
        self.warnings: tuple[str, ...] = tuple(dict.fromkeys(warnings))

    def __repr__(self) -> str:
        return f"<Inventory of {len(self.boards)} boards>"

    @classmethod
    def load(cls, *sources: str | os.PathLike[str]) -> Inventory:
        """Read files, folders and comma lists; later ones win.

        With none, read $DEPLOY_INVENTORY, else `inventory/` or `inventory.yml` here, else the one that
        `ansible.cfg` names.
        """
        graph = GroupGraph()
        found = [] if sources else default_sources()
        for name in found[1:]:
            graph.warn(Place(name), f"not read, because '{found[0]}' is here too; name it with -i")
        folders = [add_source(graph, source) for source in sources or found[:1] or configured_sources()]
        graph.finish()
        return cls(graph, [folder for folder in folders if folder is not None])

    @classmethod
    def from_mapping(cls, data: Mapping[str, Any]) -> Inventory:
        """Read what a YAML inventory would hold, in the short form or Ansible's."""
        graph = GroupGraph()
        add_document(graph, data, Place("inventory"))
        graph.finish()
        return cls(graph)

    def with_vars_folder(self, folder: str | os.PathLike[str]) -> Inventory:
        """Return a copy that also has the `group_vars/` and `host_vars/` in a playbook's folder."""
        return Inventory(self._graph, (*self._folders, Path(folder)))

    def select(self, *patterns: str, allow_empty: bool = False) -> list[Board]:
        """Return the boards that the patterns, joined into one, select; with none, all of them."""
        names = self._boards.keys() | self.groups.keys()
        terms = [term for pattern in patterns for term in split_terms(pattern, names)]
        if patterns and not terms:
            raise UsageError("the board pattern is empty", "Name a board or a group, or 'all'.")
        unlisted = {term: board for term in terms if term not in names and (board := self._unlisted(term))}
        boards = self._boards | unlisted
        selected = select_names(terms, boards, self.groups, self._hint)
        if not selected and not allow_empty:
            if not self.boards:
                raise UsageError("; ".join(("there are no boards", *self.warnings[:3])), _NO_BOARDS_HINT)
            raise UsageError(
                f"'{','.join(terms)}' selects no board", "`deploy boards` lists boards and groups."
            )
        return [boards[name] for name in selected]

    def _board(self, name: str, group_vars: list[VarsFolder], host_vars: list[VarsFolder]) -> Board:
        host, groups = self._graph.hosts[name], self._graph.groups_of(name)
        layers = [
            *(self._graph.groups[group].layer for group in ("all", *groups)),
            *(folder.layer("all") for folder in group_vars),
            *(folder.layer(group) for folder in group_vars for group in groups),
            host.layer,
            *(folder.layer(name) for folder in host_vars),
        ]
        return Board(name, tuple(sorted(set(groups) - {"ungrouped"})), merge(layers), host.place, self._fleet)

    def _unlisted(self, term: str) -> Board | None:
        """Make the board for `localhost` or `user@host`. It gets none of the inventory's passwords."""
        place = Place("--board")
        if term == "localhost":
            return Board(term, (), layer_of(_LOCALHOST, place), place, self._fleet)
        if "@" not in term or term[0] in "!&~":
            return None
        address = parse_address(term)
        return Board(term, (), address.layer(place), place, self._fleet) if address else None

    def _hint(self, term: str) -> str:
        if "@" in term:
            return "Write an address as root@192.168.1.7, root@192.168.1.7:2222 or root@[fe80::1]:2222."
        for board in self.boards:
            if any(board.vars.get(name) == term for name in HOST):
                return f"Did you mean '{board.name}', which has that address?"
        if is_ip(term):
            return f"For a board outside the inventory, add the user: root@{term}."
        if not self.boards:
            return _NO_BOARDS_HINT
        return suggestion(term, [*self._boards, *self.groups]) or "`deploy boards` lists boards and groups."
