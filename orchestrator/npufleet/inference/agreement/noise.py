"""Fits the limits to one model and its photos, by how far the reference's own answers move for nothing.

A change of one grey level, which nobody could see, makes every layer of a quantized model round anew, much
as another backend does. Some models hardly notice, and others move by many times as much.
"""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from npufleet.inference.agreement.measures import Measure

_NUDGED_SHARE = 0.1
# Inferences over all photos. Under the fewest, chance would decide the limits.
FEWEST_NUDGED, MOST_NUDGED = 5, 20
# A limit is multiplied by the base, plus these weights on the shares of their limits that noise takes: in
# the same measure, and in all measures on average.
_BASE, _OWN_WEIGHT, _COMMON_WEIGHT = 0.3, 2.5, 4.0
_WIDEST_FACTOR = 4.0
# Most measures cannot pass 1, so a limit near that could never fail.
_WIDEST_LIMIT = 0.8


def draws_for(photos: int) -> int:
    """Say how often to nudge each photo. Many photos show the noise as well as many draws do."""
    return max(1, min(FEWEST_NUDGED, MOST_NUDGED // photos))


def nudged(photo: Any, seed: int) -> Any:
    """Move a share of a photo's tensor by one grey level, up or down, within the range that it spans."""
    low, high = float(photo.min()), float(photo.max())
    level = (high - low) / 255 if photo.dtype.kind == "f" else 1
    chances = [_NUDGED_SHARE / 2, 1 - _NUDGED_SHARE, _NUDGED_SHARE / 2]
    moves = np.random.default_rng(seed).choice([-level, 0, level], photo.shape, p=chances)
    return (photo + moves).clip(low, high).astype(photo.dtype)


class Noise:
    """`measures` compare the reference with its nudged runs. With none, every limit stays as it is."""

    def __init__(self, measures: Iterable[Measure] = ()) -> None:
        shares = defaultdict(list)
        for measure in measures:
            if measure.follows_noise:
                shares[measure.name].append(measure.excess)
        self._shares = {name: float(np.sqrt(np.mean(np.square(each)))) for name, each in shares.items()}

    @property
    def is_high(self) -> bool:
        """Whether it widens some limit to double or more."""
        return any(self._factor(name) >= 2 for name in self._shares)

    def fit(self, measure: Measure) -> Measure:
        if not measure.follows_noise or not self._shares:
            return measure
        limit = min(measure.limit * self._factor(measure.name), max(measure.limit, _WIDEST_LIMIT))
        return replace(measure, limit=max(limit, measure.floor or 0))

    def _factor(self, name: str) -> float:
        own, common = self._shares.get(name, 0.0), statistics.fmean(self._shares.values())
        return min(_BASE + _OWN_WEIGHT * own + _COMMON_WEIGHT * common, _WIDEST_FACTOR)
