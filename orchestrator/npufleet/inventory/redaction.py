"""Which variables are secrets, and variables as they may be shown."""

from __future__ import annotations

import contextlib
import difflib
import functools
import math
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from npufleet.inventory.definitions import BECOME_PASSWORD, HOST, PASSWORD, PORT, USER
from npufleet.results.secrets import MASK, SHORTEST_SOUGHT, Secrets
from npufleet.text.templates import TemplateError, Variables, is_template
from npufleet.text.yamlfile import Vaulted, as_written

_SECRET_NAME = re.compile(
    r"pas+w|passphrase|secret|token|credential|vault|api_?key|private_key$|(?<![a-z])(ssh)?(pass|pwd?|psk)(?![a-z])"
)
_INLINE_SECRET = re.compile(r"""(sshpass\s+-p\s*)(?:'[^']*'|"[^"]*"|\S+)|((?:^|://)[^\s/:@]+:)[^\s/]+(?=@)""")
# Hiding the user 'root' because the password is 'root' too would give the password away.
_PUBLIC = (*HOST, *PORT, *USER, "ansible_become_user", "soc", "bsp", "backend")
# A smaller number under a name such as `max_tokens` is a count.
_FEWEST_DIGITS = 6


def shown(variables: Mapping[str, Any]) -> dict[str, Any]:
    names = _secret_names(variables)
    texts = secret_texts(variables)
    sought = Secrets(*(text for text in texts if len(text) >= SHORTEST_SOUGHT))
    public: tuple[set[str], Secrets] = (set(), Secrets())
    return {
        name: MASK if name in names else _plain(value, *(public if name in _PUBLIC else (texts, sought)))
        for name, value in variables.items()
    }


def rendered_secrets(raw: Mapping[str, Any], scope: Variables) -> Iterator[str]:
    """Yield the values that a listing of `raw` would hide, as `scope` works them out.

    Those of the environment variables that are named like secrets, and that a template mentions, count too.
    """
    for name, listed in shown(raw).items():
        with contextlib.suppress(TemplateError):
            if name in (*PASSWORD, *BECOME_PASSWORD) and not isinstance(scope[name], bool | None):
                yield as_written(scope[name])
            elif MASK in str(listed):
                yield from (text for text in _masked(scope[name], listed) if len(text) >= SHORTEST_SOUGHT)
    for template in filter(is_template, _secret_texts(raw, True)):
        for word in re.findall(r"""['"](\w+)['"]""", template):
            if word != "PWD" and _is_secret(word) and len(os.environ.get(word, "")) >= SHORTEST_SOUGHT:
                yield os.environ[word]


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


def _plain(value: Any, secrets: set[str], sought: Secrets) -> Any:
    if isinstance(value, Mapping):
        return {
            as_written(k): MASK if _is_secret(str(k)) else _plain(v, secrets, sought)
            for k, v in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(item, secrets, sought) for item in value]
    if value is None or isinstance(value, bool):
        return value
    text = as_written(value)
    if isinstance(value, Vaulted) or (isinstance(value, str) and text in secrets):
        return MASK
    text = sought.hide_text(text)
    if isinstance(value, int | float) and MASK not in text:
        return int(value) if isinstance(value, int) else float(value) if math.isfinite(value) else None
    return _INLINE_SECRET.sub(lambda found: (found[1] or found[2]) + MASK, text)


def _masked(value: Any, listed: Any) -> Iterator[str]:
    """Yield the texts in `value` that its listing hides."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _masked(item, listed.get(as_written(key)) if isinstance(listed, dict) else listed)
    elif isinstance(value, list):
        listings = listed if isinstance(listed, list) else [listed] * len(value)
        for item, listed_item in zip(value, listings, strict=False):
            yield from _masked(item, listed_item)
    elif isinstance(value, str) and listed == MASK:
        yield value
    elif isinstance(value, str):
        for found in _INLINE_SECRET.finditer(value):
            yield found[0].removeprefix(found[1] or found[2]).strip("'\"")
    elif isinstance(value, int) and listed == MASK and len(as_written(value)) >= _FEWEST_DIGITS:
        yield as_written(value)
