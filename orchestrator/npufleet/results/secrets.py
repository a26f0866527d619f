"""The secrets of a command, and the one way in which they are kept out of what it shows or stores."""

from __future__ import annotations

import dataclasses
import json
import re
import shlex
import threading
from collections.abc import Mapping
from typing import Any, TypeVar, cast

from npufleet.results.document import Run
from npufleet.results.encoding import to_data
from npufleet.text.templates import TemplateError
from npufleet.text.yamlfile import as_written

T = TypeVar("T")

MASK = "********"
# A shorter text occurs everywhere by chance, so it is hidden only as a whole word.
SHORTEST_SOUGHT = 4
# This much of a secret is worth hiding on its own: one of its lines, or what a cut message kept of it.
_SHORTEST_PART = 12
# The fields that may quote a board or a user's command. Programs depend on the rest, such as names and paths.
_FREE_TEXTS = frozenset({"message", "hint", "reason", "error", "stdout", "stderr", "command", "values"})


class Secrets:
    """Safe for every board's thread."""

    def __init__(self, *secrets: str | None) -> None:
        self._texts: set[str] = set()
        self._longest_first: list[str] | None = []
        self._lock = threading.Lock()
        self.add(*secrets)

    def add(self, *secrets: str | None) -> None:
        """Hide these from now on, also as JSON, Python and the shell would quote them."""
        for secret in filter(None, secrets):
            forms = {secret, json.dumps(secret)[1:-1], repr(secret)[1:-1]}
            forms.add(shlex.quote(secret).strip("'") or secret)
            forms.update(line for line in map(str.strip, secret.splitlines()) if len(line) >= _SHORTEST_PART)
            with self._lock:
                if not forms <= self._texts:
                    self._texts |= forms
                    self._longest_first = None

    def hide_text(self, text: str) -> str:
        with self._lock:
            if self._longest_first is None:
                self._longest_first = sorted(self._texts, key=len, reverse=True)
            secrets = self._longest_first
        for secret in secrets:
            if len(secret) >= SHORTEST_SOUGHT:
                text = text.replace(secret, MASK)
            elif secret in text:
                text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", MASK, text)
        for secret in secrets:
            if len(secret) > _SHORTEST_PART and secret[:_SHORTEST_PART] in text:
                text = "\n".join(_without_cut(secret, line) for line in text.split("\n"))
        return text

    def hide_log(self, log: bytes) -> bytes:
        return self.hide_text(log.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def hide_in_run(self, run: Run[Any]) -> Run[Any]:
        if not self._texts:
            return run
        parts = {name: self.hide_in(getattr(run, name)) for name in ("error", "findings", "results")}
        return dataclasses.replace(run, **parts)

    def hide_in(self, record: T, free: bool = False) -> T:
        """Return a record, or its JSON data, with the secrets hidden in its free texts."""
        value: Any = record
        if isinstance(value, str):
            value = self.hide_text(value) if free else value
        elif isinstance(value, list | tuple):
            items = [self.hide_in(item, free) for item in value]
            value = value if items == list(value) else type(value)(items)
        elif isinstance(value, dict):
            value = {key: self.hide_in(item, free or key in _FREE_TEXTS) for key, item in value.items()}
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            hidden = self.hide_in(fields, free)
            value = value if hidden == fields else dataclasses.replace(value, **hidden)
        return cast(T, value)

    def hide(self, value: Any) -> Any:
        """Return a playbook's value as plain JSON data, with the secrets hidden in every part of it."""
        if isinstance(value, Mapping):
            return {self.hide_text(str(key)): self.hide(_read(value, key)) for key in value}
        if isinstance(value, list | tuple):
            return [self.hide(item) for item in value]
        if isinstance(value, bool | None):
            return value
        if isinstance(value, int | float):
            return MASK if as_written(value) in self._texts else to_data(value)
        return self.hide_text(str(value))


def _without_cut(secret: str, line: str) -> str:
    """Hide the start of a secret at the end of a line that was shortened."""
    before, start, rest = line.partition(secret[:_SHORTEST_PART])
    return before + MASK if start and secret.startswith(start + rest.rstrip(".…")) else line


def _read(mapping: Mapping[Any, Any], key: Any) -> Any:
    try:
        return mapping[key]
    except TemplateError:
        return "(cannot be worked out)"
