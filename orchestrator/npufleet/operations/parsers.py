"""Parsers of options' values.

Each takes text, as the command line and playbooks give it, or a Python value, and also takes its own
result. A ValueError's text says what to give instead; a UsageError is shown as it is.
"""

from __future__ import annotations

import math
import numbers
import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from npufleet.errors import UsageError, suggestion
from npufleet.text.durations import parse_duration

PathLike = str | os.PathLike[str]

_MOST_THREADS = 1024


def boolean(value: Any) -> bool:
    if isinstance(value, Iterable) or value not in (True, False):
        raise ValueError("It must be True or False.")
    return bool(value)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("It must be text.")
    return value


def filled_text(value: Any) -> str:
    if not text(value).strip() or "\0" in value:
        raise ValueError("It may not be empty, or hold a NUL character.")
    return str(value)


def optional_text(value: Any) -> str | None:
    """Take empty text, such as a script's unset variable, as not given."""
    return text(value) or None


def one_of(*choices: str) -> Callable[[Any], str]:
    def choose(value: Any) -> str:
        word = text(value).strip()
        if word not in choices:
            raise ValueError(suggestion(word, choices) or f"Use {' or '.join(choices)}.")
        return word

    return choose


def path(value: Any) -> PathLike:
    """Keep a Path as it is: as a model it is a file, where text may name a release."""
    if not isinstance(value, str | os.PathLike):
        raise ValueError("It must be a path.")
    return value


def camera(value: Any) -> str:
    if not (text(value).startswith("/") and value.isprintable()):
        raise UsageError(f"'{value}' is not a camera", "Give its device on the board, such as /dev/video0.")
    return str(value)


def items(value: Any) -> tuple[Any, ...]:
    """Take one value for a list of one."""
    if isinstance(value, Mapping):
        raise ValueError("It must be one value, or a list.")
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else (value,)


def paths(value: Any) -> tuple[PathLike, ...]:
    return tuple(map(path, items(value)))


def texts(value: Any) -> tuple[str, ...]:
    return tuple(map(text, items(value)))


def words(value: Any) -> tuple[str, ...]:
    """Read a list, text with commas, or a list of such texts."""
    return tuple(word.strip() for item in items(value) for word in str(item).split(","))


def arguments(value: Any) -> tuple[str, ...]:
    """Read a list of a program's arguments, or text that is split as a shell would."""
    try:
        found = shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("Check its quotes.") from None
    if not isinstance(found, list | tuple) or not all(type(item) in (str, int, float) for item in found):
        raise ValueError("It must be text, or a list of arguments.")
    return tuple(map(str, found))


def number(value: Any) -> float:
    found = _float(value)
    if not math.isfinite(found):
        raise ValueError("It must be a number, with no unit and with a point for decimals.")
    return found


def positive(value: Any) -> float:
    if number(value) <= 0:
        raise ValueError("It must be above 0.")
    return number(value)


def fraction(value: Any) -> float:
    if not 0 <= _float(value) <= 1:
        raise ValueError("It must lie between 0 and 1: a fraction of 1, such as 0.35.")
    return number(value)


def share(value: Any) -> float:
    written = str(value).strip()
    found = _float(written[:-1]) / 100 if written.endswith("%") else _float(value)
    if not 0 <= found <= 1:
        raise UsageError(f"'{value}' is not a share of the ops", "Write it like 0.9 or 90%.")
    return found


def ratio(value: Any) -> float:
    found = _float(str(value).strip().removesuffix("x"))
    if not 0 < found < math.inf:
        raise UsageError(f"'{value}' is not a speed-up", "Write it like 2.5.")
    return found


def whole_number(value: Any) -> int:
    if not (_float(value).is_integer() and _float(value) >= 0):
        raise ValueError("It must be a whole number, 0 or more.")
    return int(_float(value))


def count(value: Any) -> int:
    positive(value)
    return whole_number(value)


def thread_count(value: Any) -> int:
    if count(value) > _MOST_THREADS:
        raise ValueError(f"It must be at most {_MOST_THREADS}.")
    return count(value)


def ranges(value: Any) -> tuple[int, ...]:
    """Read whole numbers and ranges of them, keeping each number once."""
    found: list[int] = []
    for word in words(value):
        ends = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,3}))?", word)
        span = range(int(ends[1]), int(ends[2] or ends[1]) + 1) if ends else ()
        if not span:
            raise ValueError("Give numbers or ranges, such as 1,4 or 4-7.")
        found += span
    return tuple(dict.fromkeys(found))


def wait_s(value: Any) -> float:
    """Read a time that may be 0."""
    seconds = _float(value) if isinstance(value, numbers.Real) else parse_duration(value, "s")
    if not seconds >= 0:
        raise ValueError("It must be a time, such as 30ms, 2s or 5m.")
    return seconds


def duration_s(value: Any) -> float:
    return positive(wait_s(value))


def duration_ms(value: Any) -> float:
    return positive(value if isinstance(value, numbers.Real) else parse_duration(value, "ms"))


def _float(value: Any) -> float:
    """Give NaN for what is no number, which then fails every comparison."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan
