"""Variables from a play, its vars_files and -e."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from npufleet.errors import PlaybookError, UsageError
from npufleet.playbook.located import Located
from npufleet.playbook.pairs import split_pairs
from npufleet.playbook.values import text, variable_name
from npufleet.text.templates import LaterError
from npufleet.text.yamlfile import parse_yaml

_FLAG = "-e"


def values_of(variables: Mapping[str, Located]) -> dict[str, Any]:
    return {name: entry.value for name, entry in variables.items()}


def read_variables(source: Located) -> dict[str, Located]:
    variables = source.entries()
    for name, entry in variables.items():
        with entry.locating_errors():
            variable_name(name)
        # The checker's message could quote a part of a password, and the inventory's does not.
        if not name.startswith("ansible_"):
            entry.checked()
    return variables


def extra_variables(given: Iterable[str | dict[str, Any]]) -> dict[str, Located]:
    """Read the values of -e: `@file`, a YAML or JSON mapping, or `name=value` words, which stay text."""
    variables: dict[str, Located] = {}
    for line in given:
        if isinstance(line, dict):
            source = Located(line, "extra_vars")
        elif line.startswith("@"):
            source = Located.read(os.path.expanduser(line[1:]))
        elif line.lstrip().startswith(("{", "[")):
            source = Located(parse_yaml(line, _FLAG, PlaybookError), _FLAG)
        else:
            pairs, rest = split_pairs(line)
            if rest.strip() or not pairs:
                hint = "Put quotes around a value with spaces: -e \"note='two words'\". A file is -e @FILE."
                raise UsageError("-e takes name=value, a JSON or YAML mapping, or @FILE", hint)
            source = Located(pairs, _FLAG)
        variables |= read_variables(source)
    return variables


def find_vars_file(entry: Located, folder: Path, scope: Mapping[str, Any]) -> str:
    """Find the file that an entry of vars_files names. Of a list, the first that exists counts."""
    try:
        names = [os.path.expanduser(choice.get(text, scope)) for choice in entry.items()]
    except LaterError as fault:
        hint = "Files are read before any board is asked. Use an inventory variable, or group_vars/."
        raise entry.error(fault.message, hint) from None
    for path in (place / name for name in names for place in (folder / "vars", folder)):
        if os.path.isfile(path):
            return str(path)
    raise entry.error(f"there is no file {' or '.join(names)}", "The path starts from the playbook's folder.")
