"""Compares the class maps of semantic segmentation, by their overlap in the photo."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from npufleet.inference.agreement.answer import Answer, Pair
from npufleet.inference.agreement.measures import Limit, Limits, Measure, bias, gap
from npufleet_agent.vision.masks import sample_mask

# Both maps are sampled at so many places each way.
_SIDE = 199
# A region under this share of the photo may flip as a whole, so differences count against at least this.
_SMALLEST_REGION = 0.1
_SHIFTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
# Drift moves outlines both ways, so no shift of the whole map undoes much of it.
_UNDONE_BY_SHIFT = Limit(0.15, 0.35)
_MORE_OUTLINE = Limit(0.3, 0.4)


def measure_class_maps(pairs: Sequence[Pair], limits: Limits) -> list[Measure]:
    """Give no measure if both sides show only their background."""
    maps = [_maps(*pair) for pair in pairs]
    maps = [(ours, theirs) for ours, theirs in maps if ((ours != 0) | (theirs != 0)).mean() >= 0.01]
    gaps, areas, outlines = [], [], []
    for ours, theirs in maps:
        region = max(float(((ours != 0) | (theirs != 0)).mean()), _SMALLEST_REGION)
        gaps.append([float((ours != theirs).mean()) / region])
        areas.append([float((theirs != 0).mean() - (ours != 0).mean()) / region])
        first, second = _outline(ours), _outline(theirs)
        outlines.append([max(second - first, 0) / max(second, 2 * _SIDE)])
    return [
        *gap("map-gap", gaps, limits.map_gap, "{} of the pixels outside the background change class"),
        *bias("map-area", areas, limits.area_bias, "the area outside the background changes by {}"),
        *gap("map-outline", outlines, _MORE_OUTLINE, "{} of the regions' outline is new"),
        *_shift(maps),
    ]


def shares_a_region(reference: Answer, tested: Answer) -> bool:
    ours, theirs = _maps(reference, tested)
    return bool(((ours != 0) & (ours == theirs)).mean() >= 0.01)


def _maps(reference: Answer, tested: Answer) -> tuple[Any, Any]:
    """Number the classes so that 0 is the reference's commonest, which stands for the background."""
    ours, theirs = _sampled(reference), _sampled(tested)
    classes, counts = np.unique(ours, return_counts=True)
    background = 0 if 0 in classes else classes[counts.argmax()]
    return ours - background, theirs - background


def _sampled(answer: Answer) -> Any:
    class_map = np.zeros((_SIDE, _SIDE), np.int64)
    for segment in answer.decoded.segments or ():
        if segment.mask:
            ys, xs = ((np.arange(_SIDE) + 0.5) * side / _SIDE for side in segment.mask["size"])
            class_map[sample_mask(segment.mask, xs, ys.astype(np.int64))] = segment.class_id
    return class_map


def _outline(class_map: Any) -> int:
    return int((class_map[1:] != class_map[:-1]).sum() + (class_map[:, 1:] != class_map[:, :-1]).sum())


def _shift(maps: Sequence[tuple[Any, Any]]) -> Iterator[Measure]:
    def differing(cells: int, axis: int) -> int:
        return sum(int((np.roll(ours, cells, axis) != theirs).sum()) for ours, theirs in maps)

    unshifted = differing(0, 0)
    if not maps or unshifted < 0.002 * len(maps) * _SIDE**2:
        return
    tried = [(sign * cells, axis) for cells in _SHIFTS for sign in (1, -1) for axis in (0, 1)]
    least, cells, axis = min((differing(*shift), *shift) for shift in tried)
    if least < unshifted:
        way = (("up", "down"), ("left", "right"))[axis][cells > 0]
        words = f"a shift {way} by {abs(cells) / _SIDE:.1%} of the photo explains {{}} of the difference"
        yield Measure("map-shift", 1 - least / unshifted, _UNDONE_BY_SHIFT.at(len(maps)), words, ".0%")
