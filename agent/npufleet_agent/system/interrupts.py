"""Reads /proc/interrupts."""

from __future__ import annotations

import re

PATH = "/proc/interrupts"
_GIC_LINE = re.compile(r"GICv\d +(\d+) +(?:Level|Edge) +(\S+) *$", re.MULTILINE)


def hardware_numbers(table: str) -> dict[str, int]:
    """Each named line's number at the interrupt controller, which unlike its name is fixed by the SoC."""
    return {name: int(number) for number, name in _GIC_LINE.findall(table)}


def interrupt_count(table: str, name: str) -> int | None:
    """The sum over all CPUs and all lines that list exactly this name."""
    header, *lines = table.splitlines() or [""]
    cpus = len(header.split())
    total = None
    for line in lines:
        words = line.replace(",", " ").split()
        if name in words[cpus + 1 :] and all(word.isdigit() for word in words[1 : cpus + 1]):
            total = (total or 0) + sum(map(int, words[1 : cpus + 1]))
    return total
