"""Ansible's `name=value` words. They are split before templates are rendered, so no value can add one."""

from __future__ import annotations

import re
from collections.abc import Collection

_TEMPLATE = r"\{\{.*?\}\}|\{%.*?%\}"
_WORD = re.compile(rf"""(?s)(?:{_TEMPLATE}|"(?:{_TEMPLATE}|\\.|[^"\\])*"|'(?:{_TEMPLATE}|[^'])*'|\\.|\S)+""")
_PAIR = re.compile(r"(?s)(\w+)=(.*)")
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}


def split_pairs(line: str, only: Collection[str] | None = None) -> tuple[dict[str, str], str]:
    """Return the pairs, with `only` those of these names, and the rest of the line as it was written."""
    pairs: dict[str, str] = {}

    def take(word: re.Match[str]) -> str:
        pair = _PAIR.fullmatch(word[0])
        if not pair or (only is not None and pair[1] not in only):
            return word[0]
        pairs[pair[1]] = _unquoted(pair[2])
        return ""

    rest = _WORD.sub(take, line)
    return pairs, rest.strip() if pairs else rest


def _unquoted(value: str) -> str:
    if len(value) > 1 and value[0] == value[-1] and value[0] in "'\"":
        value = value[1:-1]
    return re.sub(rf"(?s){_TEMPLATE}|\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), value)
