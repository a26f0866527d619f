"""Counts the different outputs that each input has given, so that every invoke can be checked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays

# What is kept must fit a small board's memory, and one reply.
_MOST_BYTES = 64 << 20


@dataclass
class LedgerEntry:
    input: int
    outputs: Arrays
    count: int = 1


@dataclass
class Ledger:
    """A steady backend fills one entry for each of `inputs`, however often it is invoked.

    A `sequence` has an entry for each of its first so many invokes instead, in their order.
    """

    inputs: list[Arrays]
    sequence: int | None = None
    entries: list[LedgerEntry] = field(default_factory=list)

    @property
    def is_full(self) -> bool:
        if self.sequence is not None and len(self.entries) >= self.sequence:
            return True
        return sum(array.nbytes for entry in self.entries for array in entry.outputs) > _MOST_BYTES

    def record(self, tensors: Arrays, outputs: Arrays) -> None:
        index = next((index for index, known in enumerate(self.inputs) if identical(known, tensors)), None)
        for entry in self.entries if self.sequence is None else ():
            if entry.input == index and identical(entry.outputs, outputs):
                entry.count += 1
                return
        if index is not None and not self.is_full:
            self.entries.append(LedgerEntry(index, [array.copy() for array in outputs]))


def identical(first: Arrays, second: Arrays) -> bool:
    """Compare bytes, by which NaN equals itself."""
    return first is second or (
        len(first) == len(second) and all(a.tobytes() == b.tobytes() for a, b in zip(first, second))
    )
