"""A board's variables, rendered and typed, with errors that point at their definitions."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from npufleet.errors import InventoryError
from npufleet.inventory.definitions import Layer, Place
from npufleet.text.filters import as_boolean
from npufleet.text.templates import (
    TemplateError,
    UndefinedError,
    Variables,
    VaultError,
    unset_environment,
)
from npufleet.text.yamlfile import as_written


class SettingReader:
    """Reads a board's variables as typed values. Null counts as not set. Errors never quote a value."""

    def __init__(self, board: str, place: Place, layer: Layer, magic: Mapping[str, Any]) -> None:
        self.board = board
        self._place = place
        self._layer = layer
        self._raw = {name: definition.value for name, definition in layer.items()} | dict(magic)
        self._variables = Variables(self._raw)

    def alias(self, *names: str) -> str:
        """Of Ansible's names for one setting, return the one that counts: the last listed that is set."""
        return next((name for name in reversed(names) if self._raw.get(name) is not None), names[0])

    def strongest(self, *names: str) -> str:
        """Return the name whose definition has the highest precedence."""
        ranked = (name for name in reversed(self._layer) if name in names and self._raw[name] is not None)
        return next(ranked, names[0])

    def place(self, name: str) -> Place:
        return self._layer[name].place if name in self._layer else self._place

    def error(self, name: str, cause: str, hint: str | None) -> InventoryError:
        return self.place(name).error(f"'{name}' of {self.board} {cause}", hint)

    def value(self, name: str) -> Any:
        try:
            return self._variables.get(name)
        except TemplateError as cause:
            raise self.error(name, f"cannot be worked out: {cause.message}", cause.hint) from None

    def text(self, name: str) -> str | None:
        return (self._text(name, self.value(name)) or "").strip() or None

    def host_path(self, name: str) -> str | None:
        """Read a path on this machine, as opposed to one on the board."""
        text = self.text(name)
        return text and os.path.expanduser(text)

    def secret(self, name: str) -> str | None:
        if name not in self._layer:
            return None
        # A scope of its own, so that only this value's look-ups count as missing.
        variables = Variables(self._raw)
        try:
            secret = self._text(name, variables[name])
        except (UndefinedError, VaultError) as cause:
            if isinstance(cause, VaultError) or re.fullmatch(r"'\w+' is undefined", cause.message):
                raise self.error(name, f"cannot be worked out: {cause.message}", cause.hint) from None
            raise self.error(name, "uses something that is undefined", cause.hint) from None
        except TemplateError:
            hint = "If the password itself holds '{{', '{%' or '{#', put !unsafe before it."
            raise self.error(name, "is a template that cannot be worked out", hint) from None
        if isinstance(variables[name], bool) and self._layer[name].written is None:
            raise self.error(name, "was read as true or false", "Put quotes around the password.")
        if not secret and (unset := unset_environment(variables)):
            cause_text = f"comes from the environment variable {unset[0]}, which is not set"
            raise self.error(name, cause_text, f"Set {unset[0]}, then run the command again.")
        return secret or None

    def flag(self, name: str, default: bool = False) -> bool:
        value = self.value(name)
        flag = default if value is None else as_boolean(value)
        if flag is None:
            raise self.error(name, "must be true or false", "Write 'true' or 'false'.")
        return flag

    def whole_number(self, name: str, most: int) -> int | None:
        value = self.value(name)
        if value is None or value == "":
            return None
        text = str(value).strip()
        if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
            raise self.error(name, f"must be a whole number from 1 to {most}", "Mend it, or leave it out.")
        return int(text)

    def seconds(self, name: str, default: float) -> float:
        try:
            seconds = float(self.text(name) or default)
        except ValueError:
            seconds = math.nan
        if not 0 < seconds <= 86_400:
            raise self.error(name, "must be a number of seconds, above 0 and up to a day", "Give no unit.")
        return seconds

    def words(self, name: str) -> tuple[str, ...]:
        """Read a list of arguments, or text that is split as a shell would."""
        value = self.value(name)
        if isinstance(value, list):
            return tuple(self._item(name, item) for item in value)
        try:
            return tuple(shlex.split(self.text(name) or ""))
        except ValueError as cause:
            raise self.error(name, f"cannot be split: {str(cause).lower()}", "Check its quotes.") from None

    def mapping(self, name: str) -> dict[str, str]:
        value = self.value(name)
        if value is not None and not isinstance(value, Mapping):
            hint = "Write 'NAME: value' lines below it; in INI, {'NAME': 'value'}."
            raise self.error(name, "must be a mapping", hint)
        return {self._item(name, key): self._item(name, item) for key, item in (value or {}).items()}

    def _text(self, name: str, value: Any) -> str | None:
        if name in self._layer and self._layer[name].written is not None and value is not None:
            return self._layer[name].written
        if isinstance(value, Mapping | list):
            raise self.error(name, "must be text, not a list or a mapping", "Put quotes around it.")
        return None if value is None else self._item(name, value)

    def _item(self, name: str, value: Any) -> str:
        if isinstance(value, Mapping | list):
            raise self.error(name, "cannot hold a nested list or mapping", "Put quotes around that value.")
        text = "" if value is None else as_written(value)
        if "\0" in text:
            raise self.error(name, "holds a NUL character", "Put text with backslashes in single quotes.")
        return text
