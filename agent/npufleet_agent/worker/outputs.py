"""Finds outputs that no healthy model gives."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from npufleet_agent.layout import Layout, head_of
from npufleet_agent.protocol import Message

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays

# Scores, logits, pixels and coordinates all stay far below this.
_HUGE = 1e6


def odd_outputs(layout: Layout, outputs: Arrays) -> list[Message]:
    """The `name` and `kind` (nan, infinite or huge) of each such output, and the `count` of those values."""
    found = []
    for spec, values in zip(layout["outputs"], _meaningful(layout, outputs)):
        if (
            values.dtype.kind != "f"
            or not values.size
            or -_HUGE <= float(values.min()) <= float(values.max()) <= _HUGE
        ):
            continue
        sizes = np.abs(values.astype(np.float64))
        kinds = {"nan": np.isnan(sizes), "infinite": np.isinf(sizes), "huge": sizes > _HUGE}
        kind = next(kind for kind, odd in kinds.items() if odd.any())
        found.append(
            {"name": spec["name"], "kind": kind, "count": int(kinds[kind].sum()), "size": sizes.size}
        )
    return found


def _meaningful(layout: Layout, outputs: Arrays) -> Arrays:
    """An SSD leaves the rows past its count of boxes as it found them in memory."""
    counts = [level["parts"].get("count") for level in head_of(layout).get("levels", ())]
    if not (counts and counts[0]):
        return outputs
    rows = int(np.clip(np.nan_to_num(outputs[counts[0]["output"]].ravel()[0]), 0, _HUGE))
    return [values[:, :rows] if values.ndim > 1 else values for values in outputs]
