"""Finding inventory files, and telling their formats apart."""

from __future__ import annotations

import configparser
import os
import re
from collections.abc import Iterator
from pathlib import Path

from npufleet.errors import InventoryError, suggestion
from npufleet.inventory.definitions import Place
from npufleet.inventory.graph import GroupGraph
from npufleet.inventory.hostnames import parse_address
from npufleet.inventory.iniform import SECTION, add_ini
from npufleet.inventory.yamlform import add_document
from npufleet.text.textfile import read_text
from npufleet.text.yamlfile import parse_yaml

YAML_SUFFIXES = (".yml", ".yaml", ".json")

_SKIPPED_NAMES = ("group_vars", "host_vars", "vars_plugins", "__pycache__", "desktop.ini", "thumbs.db")
_SKIPPED_ENDS = (
    "~",
    ".bak",
    ".swp",
    ".orig",
    ".cfg",
    ".retry",
    ".md",
    ".txt",
    ".rst",
    ".rpm",
    ".pyc",
    ".pyo",
)
_EXPORT_HINT = "Save it with `ansible-inventory --list --yaml`, and use that file."


def default_sources() -> list[str]:
    """Return the inventories to use when -i is not given. Only the first is read."""
    if named := os.environ.get("DEPLOY_INVENTORY"):
        return [named]
    # A folder that holds only examples must not hide the file beside it.
    return [
        name for name in ("inventory", "inventory.yml", "inventory.yaml") if any(_files(Path(name), set()))
    ]


def configured_sources() -> list[str]:
    """Return the inventories that `ansible.cfg` names: the one in $ANSIBLE_CONFIG, or else the one here."""
    path = Path(os.path.expanduser(os.environ.get("ANSIBLE_CONFIG") or "ansible.cfg"))
    path = path / "ansible.cfg" if path.is_dir() else path
    if not path.is_file():
        return []
    settings = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=";", strict=False)
    try:
        settings.read_string(read_text(path, InventoryError), str(path))
    except configparser.Error as fault:
        cause = fault.message.partition("\n")[0]
        raise InventoryError(path, cause, "Mend it, or name the inventory with -i.") from None
    names = (
        name.strip().strip("'\"") for name in settings.get("defaults", "inventory", fallback="").split(",")
    )
    return [str(path.parent / os.path.expanduser(os.path.expandvars(name))) for name in names if name]


def add_source(graph: GroupGraph, source: str | os.PathLike[str]) -> Path | None:
    """Add a file, a folder or a comma list. Return the folder where its group_vars/ would be."""
    text = os.fspath(source)
    path = Path(os.path.expanduser(text))
    if not text:
        raise InventoryError("inventory", "the path is empty", "Name a file or a folder.")
    if os.path.isdir(path):
        for file in _files(path, set()):
            if not _add_file(graph, file):
                graph.warn(Place(str(file)), "is empty")
        return path
    if os.path.exists(path):
        if not _add_file(graph, path):
            raise InventoryError(path, "is empty", "List your boards in it; `deploy init` writes an example.")
        return path.parent
    if "," not in text:
        raise _missing(text, path)
    for name in filter(None, map(str.strip, text.split(","))):
        address, place = parse_address(name), Place("inventory list")
        if address and address.user:
            graph.add_host(name, (), address.layer(place), place)
        else:
            graph.add_hosts(name, (), {}, place)
    return None


def listing(folder: Path) -> list[Path]:
    """Return what a folder holds, sorted, without hidden files and backups."""
    try:
        names = sorted(os.listdir(folder))
    except OSError as cause:
        raise InventoryError(folder, f"cannot be read: {cause.strerror}", "Check its permissions.") from None
    return [folder / name for name in names if not name.startswith(".") and not name.endswith("~")]


def _files(path: Path, visited: set[str]) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and os.path.realpath(path) not in visited:
        visited.add(os.path.realpath(path))
        for entry in listing(path):
            name = entry.name.lower()
            if name not in _SKIPPED_NAMES and not name.endswith(_SKIPPED_ENDS) and ".example." not in name:
                yield from _files(entry, visited)


def _missing(text: str, path: Path) -> InventoryError:
    if "@" in text:
        return InventoryError(text, "no such inventory", "To name a board by its address, use --board.")
    beside = [entry.name for entry in listing(path.parent)] if os.path.isdir(path.parent) else []
    hint = suggestion(path.name, beside) or "Check the path, or write an inventory with `deploy init`."
    return InventoryError(text, "no such inventory", hint)


def _add_file(graph: GroupGraph, path: Path) -> bool:
    """Add one file, and say whether it holds anything."""
    text = read_text(path, InventoryError)
    if text.startswith("$ANSIBLE_VAULT;"):
        raise InventoryError(path, "is encrypted with Ansible Vault", "deploy cannot decrypt it.")
    suffix = path.suffix.lower()
    if suffix == ".toml" or (text.startswith("#!") and suffix not in YAML_SUFFIXES):
        raise InventoryError(path, "inventory scripts and TOML are not supported", _EXPORT_HINT)
    lines = (line.strip() for line in text.split("\n"))
    first = next((line for line in lines if line and line[0] not in "#;"), None)
    if first is None:
        return False
    looks_like_yaml = re.match(r"---|%YAML|\{|[^\s=\[]+ *:(\s|$)", first)
    if SECTION.fullmatch(first) or not (suffix in YAML_SUFFIXES or looks_like_yaml):
        add_ini(graph, text, str(path))
        return True
    data = parse_yaml(text, path, InventoryError, warn=graph.warnings.append)
    if data is not None:
        add_document(graph, data, Place(str(path)))
    return data is not None
