"""Variables, each with the place that defines it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from npufleet.errors import InventoryError
from npufleet.text.yamlfile import as_written, line_of, written_at

# Ansible's names for one setting. Where a board has several, the last listed wins.
HOST = ("ansible_host", "ansible_ssh_host")
PORT = ("ansible_port", "ansible_ssh_port")
USER = ("ansible_user", "ansible_ssh_user")
PASSWORD = ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password")
KEY = ("ansible_private_key_file", "ansible_ssh_private_key_file")
BECOME_PASSWORD = ("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass")


@dataclass(frozen=True)
class Place:
    path: str
    line: int | None = None

    def __str__(self) -> str:
        return self.path if self.line is None else f"{self.path}:{self.line}"

    def at(self, container: object, key: object) -> Place:
        """Return the place of an entry of a mapping or list in the same file."""
        return Place(self.path, line_of(container, key) or self.line)

    def error(self, cause: str, hint: str | None = None) -> InventoryError:
        return InventoryError(self.path, cause, hint, line=self.line)


@dataclass(frozen=True)
class Definition:
    value: Any = field(repr=False)
    place: Place
    # How a value that is not text was spelled, for the settings that want text.
    written: str | None = field(default=None, repr=False)
    # Other names for the same setting, whose earlier definitions this one cancels.
    replaces: tuple[str, ...] = ()


Layer = dict[str, Definition]


def layer_of(mapping: Mapping[Any, Any], place: Place) -> Layer:
    return {
        as_written(key): Definition(
            value, place.at(mapping, key), written_at(mapping, key) if isinstance(value, bool) else None
        )
        for key, value in mapping.items()
    }


def merge(layers: Iterable[Layer]) -> Layer:
    """Let later layers win. The result is ordered from the weakest definition to the strongest."""
    merged: Layer = {}
    for layer in layers:
        for name, definition in layer.items():
            for replaced in (name, *definition.replaces):
                merged.pop(replaced, None)
            merged[name] = definition
    return merged
