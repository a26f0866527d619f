"""One board of an inventory."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from npufleet.inventory.definitions import Layer, Place, merge
from npufleet.inventory.reader import SettingReader
from npufleet.inventory.redaction import rendered_secrets, shown
from npufleet.inventory.settings import Settings, read_settings
from npufleet.text.templates import Variables, as_data
from npufleet.text.yamlfile import as_written


class _Values(Mapping[str, Any]):
    """A layer's values, read-only, which print without their secrets."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer

    def __getitem__(self, name: str) -> Any:
        return self._layer[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._layer)

    def __len__(self) -> int:
        return len(self._layer)

    def __repr__(self) -> str:
        return repr(shown(self))


@dataclass(frozen=True)
class Board:
    """One board, with its groups and variables. `groups` is sorted, and leaves out `all` and `ungrouped`."""

    name: str
    groups: tuple[str, ...]
    _layer: Layer = field(repr=False, hash=False)
    _place: Place = field(repr=False, compare=False)
    # What templates may know of the whole inventory: `groups` and `hostvars`.
    _fleet: Mapping[str, Any] = field(repr=False, compare=False)

    @property
    def vars(self) -> Mapping[str, Any]:
        """The merged variables, with their templates unrendered."""
        return _Values(self._layer)

    def shown_vars(self) -> dict[str, Any]:
        """Return `vars` as JSON values, with secrets hidden."""
        values = dict(self.vars)
        if isinstance(values.get("bsp"), float):
            values["bsp"] = as_written(values["bsp"])
        return shown(values)

    def secrets(self) -> list[str]:
        """List the values of its variables that are secrets, with their templates rendered."""
        return list(rendered_secrets(self.vars, Variables({**self.vars, **self.magic_vars()})))

    def magic_vars(self) -> dict[str, Any]:
        """Return what Ansible defines for every host, such as `inventory_hostname`. These beat `vars`."""
        own = {
            "inventory_hostname": self.name,
            "inventory_hostname_short": self.name.split(".")[0],
            "group_names": self.groups or ["ungrouped"],
            "ansible_playbook_python": sys.executable,
        }
        if self._place.line is not None:
            file = os.path.abspath(self._place.path)
            own |= {"inventory_file": file, "inventory_dir": os.path.dirname(file)}
        return {**as_data(own), **self._fleet}

    def with_layers(self, weaker: Layer, stronger: Layer) -> Board:
        """Return the board as a playbook has it, with variables below and above the inventory's."""
        return replace(self, _layer=merge([weaker, self._layer, stronger]))

    def settings(
        self,
        ask: Callable[[str], str] | None = None,
        password: str | None = None,
        become_password: str | None = None,
    ) -> Settings:
        """Render and check what is needed to work with the board. `ask` answers a password prompt.

        The passwords serve where the inventory has none, would ask for one, or cannot get at its own.
        """
        reader = SettingReader(self.name, self._place, self._layer, self.magic_vars())
        return read_settings(reader, ask, password, become_password)
