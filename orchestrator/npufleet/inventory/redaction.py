"""Variables as they may be shown: plain JSON values, with secrets hidden."""

from __future__ import annotations

import difflib
import functools
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from npufleet.inventory.definitions import HOST, PORT, USER
from npufleet.text.templates import is_template
from npufleet.text.yamlfile import Vaulted, as_written

HIDDEN = "********"

_SECRET_NAME = re.compile(
    r"pas+w|passphrase|secret|token|credential|vault|api_?key|private_key$|(?<![a-z])(ssh)?(pass|pwd?|psk)(?![a-z])"
)
_INLINE_SECRET = re.compile(r"""(sshpass\s+-p\s*)(?:'[^']*'|"[^"]*"|\S+)|((?:^|://)[^\s/:@]+:)[^\s/]+(?=@)""")
# Hiding the user 'root' because the password is 'root' too would give the password away.
_PUBLIC = (*HOST, *PORT, *USER, "ansible_become_user", "soc", "bsp", "backend")
_SHORTEST_SOUGHT = 4


def shown(variables: Mapping[str, Any]) -> dict[str, Any]:
    names = _secret_names(variables)
    secrets = secret_texts(variables)
    return {
        name: HIDDEN if name in names else _plain(value, set() if name in _PUBLIC else secrets)
        for name, value in variables.items()
    }


def secret_texts(variables: Mapping[str, Any]) -> set[str]:
    names = _secret_names(variables)
    return {text for name, value in variables.items() for text in _secret_texts(value, name in names)}


@functools.lru_cache(maxsize=4096)
def _is_secret(name: str) -> bool:
    word = name.lower()
    if word in ("ask_password", "ask_become_password"):
        return False
    return bool(_SECRET_NAME.search(word) or difflib.get_close_matches(word[-8:], ["password"], cutoff=0.8))


def _secret_names(variables: Mapping[str, Any]) -> set[str]:
    """Return the variables that are named as secrets, and those that a secret's template draws on."""
    names = {name for name in variables if _is_secret(name)}
    pending = [text for name, value in variables.items() for text in _secret_texts(value, name in names)]
    while pending:
        text = pending.pop()
        for word in re.findall(r"\w+", text) if is_template(text) else ():
            if word in variables and word not in names and word not in _PUBLIC:
                names.add(word)
                pending += _secret_texts(variables[word], True)
    return names


def _secret_texts(value: Any, secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _secret_texts(item, secret or _is_secret(str(key)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_texts(item, secret)
    elif secret and not isinstance(value, bool | None) and value != "":
        yield as_written(value)


def _plain(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, Mapping):
        return {as_written(k): HIDDEN if _is_secret(str(k)) else _plain(v, secrets) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, secrets) for item in value]
    if value is None or isinstance(value, bool):
        return value
    text = as_written(value)
    if isinstance(value, Vaulted) or (isinstance(value, str) and text in secrets):
        return HIDDEN
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SOUGHT:
            text = text.replace(secret, HIDDEN)
    if isinstance(value, int | float) and HIDDEN not in text:
        return int(value) if isinstance(value, int) else float(value) if math.isfinite(value) else None
    return _INLINE_SECRET.sub(lambda found: (found[1] or found[2]) + HIDDEN, text)
