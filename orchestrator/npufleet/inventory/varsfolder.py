"""`group_vars/` and `host_vars/`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from npufleet.errors import InventoryError
from npufleet.inventory.definitions import Layer, Place, layer_of, merge
from npufleet.inventory.sources import YAML_SUFFIXES, listing
from npufleet.text.textfile import read_text
from npufleet.text.yamlfile import parse_yaml


class VarsFolder:
    """One such folder, which need not exist. Only the files of known groups and boards are read."""

    def __init__(self, folder: Path, warnings: list[str]) -> None:
        # Names are looked up here and never joined to a path, so '../x' stays a name.
        self._entries = {entry.name: entry for entry in listing(folder)} if os.path.isdir(folder) else {}
        self._layers: dict[str, Layer] = {}
        self._warnings = warnings

    def layer(self, name: str) -> Layer:
        if name not in self._layers:
            found = [self._entries[name + end] for end in ("", *YAML_SUFFIXES) if name + end in self._entries]
            for other in found[1:]:
                self._warnings.append(f"{other}: not read, because '{found[0].name}' is here too")
            self._layers[name] = merge(map(self._read, _files(found[0], set()))) if found else {}
        return self._layers[name]

    def _read(self, path: Path) -> Layer:
        text = read_text(path, InventoryError)
        if text.startswith("$ANSIBLE_VAULT;"):
            self._warnings.append(f"{path}: not read, because it is encrypted with Ansible Vault")
            return {}
        data = parse_yaml(text, path, InventoryError, warn=self._warnings.append)
        if data is not None and not isinstance(data, dict):
            raise InventoryError(path, "must be a YAML mapping", "Write each variable as 'name: value'.")
        return layer_of(data or {}, Place(str(path)))


def _files(path: Path, visited: set[str]) -> Iterator[Path]:
    if not os.path.isdir(path):
        yield path
    elif os.path.realpath(path) not in visited:
        visited.add(os.path.realpath(path))
        for entry in listing(path):
            if not entry.suffix or (entry.suffix.lower() in YAML_SUFFIXES and os.path.isfile(entry)):
                yield from _files(entry, visited)
