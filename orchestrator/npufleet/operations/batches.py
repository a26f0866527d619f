"""Ansible's `serial`: how many boards go in each batch."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TypeVar

from npufleet.errors import UsageError

Serial = int | str | Sequence[int | str]
Item = TypeVar("Item")


def batch_sizes(serial: Serial | None, total: int) -> list[int]:
    """From a count, a percentage of `total`, or a list of them such as "1,25%". The last size repeats."""
    if serial is None:
        return [total]
    steps = str(serial).split(",") if isinstance(serial, int | str) else [str(step) for step in serial]
    sizes = []
    for step in steps or [""]:
        found = re.fullmatch(r"(-?\d{1,9})|(\d{1,9}(?:\.\d+)?)\s*%", step.strip())
        if not found:
            raise UsageError(f"'{step}' is not a batch size", "Give counts or percentages, such as 1,25%.")
        size = int(found[1]) if found[1] else max(int(float(found[2]) * total / 100), 1)
        sizes.append(size if size > 0 else total)
    return sizes


def in_batches(items: Sequence[Item], sizes: Sequence[int]) -> Iterator[Sequence[Item]]:
    while items:
        yield items[: sizes[0]]
        items, sizes = items[sizes[0] :], sizes[1:] or sizes
