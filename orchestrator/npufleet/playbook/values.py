"""Converters for what keywords and arguments hold. A ValueError says what the value must be, and a hint."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from npufleet.errors import suggestion
from npufleet.operations.batches import batch_sizes
from npufleet.operations.system.files import check_mode
from npufleet.text.filters import as_boolean
from npufleet.text.yamlfile import as_written

Converter = Callable[[Any], Any]

_LONGEST_S = 366 * 86_400


def anything(value: Any) -> Any:
    return value


def string(value: Any) -> str:
    """Text, which may be empty."""
    if isinstance(value, Mapping | list):
        raise ValueError("must be text, not a list or a mapping", "Put quotes around it.")
    if "\0" in as_written(value):
        raise ValueError("holds a NUL character")
    return "" if value is None else as_written(value)


def text(value: Any) -> str:
    if not string(value).strip():
        raise ValueError("is empty", "Give it a value, or leave it out. In YAML, a bare ~ means nothing.")
    return string(value)


def strings(value: Any) -> list[str]:
    return [string(item) for item in (value if isinstance(value, list) else [value])]


def texts(value: Any) -> list[str]:
    return [text(item) for item in (value if isinstance(value, list) else [value])]


def comma_list(value: Any) -> list[str]:
    return [word.strip() for item in texts(value) for word in item.split(",") if word.strip()]


def flag(value: Any) -> bool:
    found = as_boolean(value)
    if found is None:
        raise ValueError("must be true or false")
    return found


def number(value: Any) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(found := float(str(value))) and found >= 0:
            return found
    raise ValueError("must be a number, 0 or more", "Write it with no unit, and a point for decimals.")


def seconds(value: Any) -> float:
    if number(value) > _LONGEST_S:
        raise ValueError("must be seconds, up to a year's")
    return number(value)


def count(value: Any) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", str(value).strip()):
        raise ValueError("must be a whole number, 0 or more")
    return int(value)


def percentage(value: Any) -> float:
    found = number(str(value).strip().removesuffix("%"))
    if found > 100:
        raise ValueError("must be from 0 to 100")
    return found


def one_of(*choices: str) -> Callable[[Any], str]:
    def choose(value: Any) -> str:
        word = string(value).removeprefix("ansible.builtin.")
        if word not in choices:
            raise ValueError(f"must be {' or '.join(choices)}", suggestion(word, choices))
        return word

    return choose


def as_list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        hint = "For a mapping, add '| dict2items'." if isinstance(value, Mapping) else 'Write "{{ name }}".'
        raise ValueError("must be a list", hint)
    return value


def mode(value: Any) -> str:
    if isinstance(value, int) and not as_written(value).startswith("0"):
        raise ValueError(
            f"is the decimal number {value}", f"For an octal mode, put it in quotes: '{value:04}'."
        )
    return check_mode(text(value))


def mode_or_preserve(value: Any) -> str:
    return "preserve" if value == "preserve" else mode(value)


def variable_name(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", string(value)):
        raise ValueError("is not a variable's name", "Use letters, digits and '_', and start with no digit.")
    return str(value)


def environment(value: Any) -> dict[str, str]:
    if isinstance(value, list):
        return {name: item for part in value for name, item in environment(part).items()}
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping", "Write 'NAME: value' lines below it.")
    if any("=" in text(name) for name in value):
        raise ValueError("has a name with '=' in it")
    return {text(name): str(item) if isinstance(item, bool) else string(item) for name, item in value.items()}


def serial(value: Any, total: int = 1) -> list[int]:
    return batch_sizes(comma_list(value), total)
