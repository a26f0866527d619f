"""Small pieces of the sentences that users read."""

from __future__ import annotations

from collections.abc import Iterable

_MOST_NAMES = 6


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def short_list(names: Iterable[str | None], most: int = _MOST_NAMES) -> str:
    """Give the first few different names, and count the rest."""
    distinct = list(dict.fromkeys(filter(None, names)))
    more = len(distinct) - most
    return ", ".join(distinct[:most]) + (f" and {more} more" if more > 0 else "")
