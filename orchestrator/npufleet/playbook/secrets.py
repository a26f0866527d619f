"""The secrets of a run, kept out of all that it shows or stores."""

from __future__ import annotations

import contextlib
import json
import re
import shlex
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from npufleet.inventory.definitions import BECOME_PASSWORD, PASSWORD
from npufleet.inventory.redaction import HIDDEN, shown
from npufleet.local_paths import write_file
from npufleet.results.encoding import to_data
from npufleet.results.folder import DOCUMENT
from npufleet.text.templates import TemplateError, Variables
from npufleet.text.yamlfile import as_written

# Below this length a password is hidden only as a whole word, and a mere secret-like name not at all.
_SHORT = 4


class Secrets:
    def __init__(self) -> None:
        self._texts: frozenset[str] = frozenset()
        self._adding = threading.Lock()

    def add(self, *passwords: str | None) -> None:
        """Hide these from now on, also as JSON, Python and the shell would quote them."""
        for password in filter(None, passwords):
            with self._adding:
                self._texts |= {
                    password,
                    json.dumps(password)[1:-1],
                    repr(password)[1:-1],
                    shlex.quote(password).strip("'") or password,
                }

    def learn(self, raw: Mapping[str, Any], scope: Variables) -> None:
        """Add the values of the variables that an inventory listing would hide."""
        for name, listed in shown(raw).items():
            with contextlib.suppress(TemplateError):
                if name in (*PASSWORD, *BECOME_PASSWORD) and not isinstance(scope[name], bool | None):
                    self.add(as_written(scope[name]))
                elif HIDDEN in str(listed):
                    self.add(*(secret for secret in _hidden(scope[name], listed) if len(secret) >= _SHORT))

    def hide_text(self, text: str) -> str:
        for secret in sorted(self._texts, key=len, reverse=True):
            if secret in text:
                pattern = re.escape(secret)
                text = re.sub(pattern if len(secret) >= _SHORT else rf"(?<!\w){pattern}(?!\w)", HIDDEN, text)
        return text

    def hide_in_run(self, folder: Path) -> None:
        """Rewrite the document and the logs that an operation has stored."""
        with contextlib.suppress(OSError, ValueError):
            document = json.loads((folder / DOCUMENT).read_bytes())
            write_file(folder / DOCUMENT, json.dumps(self._hide_texts(document)).encode() + b"\n")
        for log in folder.glob("*/*.log"):
            write_file(log, self.hide_text(log.read_bytes().decode(errors="replace")).encode())

    def _hide_texts(self, data: Any) -> Any:
        """Hide secrets in text values only, so that the document can still be read."""
        if isinstance(data, dict):
            return {key: self._hide_texts(item) for key, item in data.items()}
        if isinstance(data, list):
            return [self._hide_texts(item) for item in data]
        return self.hide_text(data) if isinstance(data, str) else data

    def hide(self, value: Any) -> Any:
        """Return the value as plain JSON data, with its secrets hidden."""
        if isinstance(value, Mapping):
            return {self.hide_text(str(key)): self.hide(_read(value, key)) for key in value}
        if isinstance(value, list | tuple):
            return [self.hide(item) for item in value]
        if isinstance(value, bool | None):
            return value
        if isinstance(value, int | float):
            return HIDDEN if as_written(value) in self._texts else to_data(value)
        return self.hide_text(str(value))


def _read(mapping: Mapping[Any, Any], key: Any) -> Any:
    try:
        return mapping[key]
    except TemplateError:
        return "(cannot be worked out)"


def _hidden(value: Any, listed: Any) -> Iterator[str]:
    """The texts in `value` that its listing hides."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _hidden(item, listed.get(as_written(key)) if isinstance(listed, dict) else listed)
    elif isinstance(value, list):
        for item, listed_item in zip(
            value, listed if isinstance(listed, list) else [listed] * len(value), strict=False
        ):
            yield from _hidden(item, listed_item)
    elif isinstance(value, str) and listed == HIDDEN:
        yield value
