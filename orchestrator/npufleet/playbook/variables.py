"""Variables from a play, its vars_files and -e."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from npufleet.errors import PlaybookError, UsageError
from npufleet.playbook.pairs import split_pairs
from npufleet.playbook.values import text, variable_name
from npufleet.playbook.written import Written
from npufleet.text.templates import LaterError
from npufleet.text.yamlfile import parse_yaml

_FLAG = "-e"


def values_of(variables: Mapping[str, Written]) -> dict[str, Any]:
    return {name: entry.value for name, entry in variables.items()}


def read_variables(source: Written) -> dict[str, Written]:
    variables = source.entries()
    for name, entry in variables.items():
        with entry.blamed():
            variable_name(name)
        # The checker's message could quote a part of a password, and the inventory's does not.
        if not name.startswith("ansible_"):
            entry.checked()
    return variables


def extra_variables(given: Iterable[str]) -> dict[str, Written]:
    """Each is `@file`, a YAML or JSON mapping, or `name=value` words, whose values stay text."""
    variables: dict[str, Written] = {}
    for line in given:
        if line.startswith("@"):
            source = Written.read(os.path.expanduser(line[1:]))
        elif line.lstrip().startswith(("{", "[")):
            source = Written(parse_yaml(line, _FLAG, PlaybookError), _FLAG)
        else:
            pairs, rest = split_pairs(line)
            if rest.strip() or not pairs:
                hint = "Put quotes around a value with spaces: -e \"note='two words'\". A file is -e @FILE."
                raise UsageError("-e takes name=value, a JSON or YAML mapping, or @FILE", hint)
            source = Written(pairs, _FLAG)
        variables |= read_variables(source)
    return variables


def find_vars_file(entry: Written, folder: Path, scope: Mapping[str, Any]) -> str:
    """An entry of vars_files. Of a list, the first file that exists counts."""
    try:
        names = [os.path.expanduser(choice.get(text, scope)) for choice in entry.items()]
    except LaterError as fault:
        hint = "Files are read before any board is asked. Use an inventory variable, or group_vars/."
        raise entry.error(fault.message, hint) from None
    for path in (place / name for name in names for place in (folder / "vars", folder)):
        if os.path.isfile(path):
            return str(path)
    raise entry.error(f"there is no file {' or '.join(names)}", "The path starts from the playbook's folder.")
