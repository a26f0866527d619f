"""Shows how a model is split between an accelerator and the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from npufleet.results.records import Split
from npufleet.text.names import short_tensor

_MOST_LINES = 10


def split_lines(split: Split | None) -> list[str]:
    if split is None:
        return []
    parts = [f"Partition {number}: {_ranges(ops)}" for number, ops in enumerate(split.partitions or (), 1)]
    ops = [
        f"On the CPU: {'' if op.index is None else f'op {op.index}, '}{op.op}"
        + (f" ({short_tensor(op.output)})" if op.output else "")
        + (f" {list(op.shape)}" if op.shape else "")
        + (f": {op.reason}" if op.reason else "")
        for op in split.cpu_ops
    ]
    return [*_first_few(parts), *_first_few(ops)]


def _first_few(lines: list[str]) -> list[str]:
    more = len(lines) - _MOST_LINES
    return [*lines[:_MOST_LINES], f"... and {more} more, which --json lists"] if more > 1 else lines


def _ranges(ops: Sequence[int]) -> str:
    runs = [[op for _, op in run] for _, run in itertools.groupby(enumerate(ops), lambda at: at[1] - at[0])]
    spans = (f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"op{'s' * (len(ops) > 1)} {', '.join(spans)}"
