"""The photos on which a model made the most mistakes. Only a dozen answers are kept, and drawn at the end."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from npufleet.errors import FileError
from npufleet.results.encoding import to_data
from npufleet.results.evaluation import SURE_SCORE, WorstPhoto
from npufleet.results.records import InputResult

_KEPT = 12
# A huge photo need not be decoded any finer than this.
_LEAST_SIDE = 640


@dataclass(frozen=True)
class Mistakes:
    """One photo's mistakes, by class. `weight` ranks it among the others."""

    missed: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    weight: float = 0
    # The name, box (x, y, width, height) and class of each labelled object. None for a classifier.
    labels: Sequence[tuple[str, Sequence[float], int]] | None = None


class WorstPhotos:
    def __init__(self) -> None:
        self.count = 0
        self._kept: list[tuple[Mistakes, InputResult]] = []

    def add(self, answer: InputResult, mistakes: Mistakes) -> None:
        if mistakes.missed or mistakes.extra:
            self.count += 1
            sure = tuple(found for found in answer.detections or () if found.score >= SURE_SCORE)
            self._kept.append((mistakes, replace(answer, detections=sure)))
            self._kept.sort(key=lambda kept: -kept[0].weight)
            del self._kept[_KEPT:]

    def drawn(self, save: Callable[[str, bytes], str] | None, backend: str) -> tuple[WorstPhoto, ...]:
        """`save` stores a picture under a name. One that cannot be drawn or saved never costs the score."""
        from npufleet_agent.vision import InputError

        worst = []
        for rank, (mistakes, answer) in enumerate(self._kept, 1):
            entry = WorstPhoto(input=answer.input, missed=mistakes.missed, extra=mistakes.extra)
            if save:
                stem = f"worst-{backend}-{rank:02}"
                with contextlib.suppress(OSError, InputError, FileError):
                    found, truth = _pictures(answer, mistakes)
                    entry = replace(entry, picture=save(f"{stem}.jpg", found))
                    entry = replace(entry, truth_picture=save(f"{stem}.truth.jpg", truth) if truth else None)
            worst.append(entry)
        return tuple(worst)


def _pictures(answer: InputResult, mistakes: Mistakes) -> tuple[bytes, bytes | None]:
    """Draw the answer on its photo, and the labelled boxes on another copy."""
    from npufleet_agent.vision.photos import read_photo
    from npufleet_agent.vision.pictures import draw

    photo = read_photo(Path(answer.input).read_bytes(), answer.input, _LEAST_SIDE)
    found = draw(photo, to_data(answer))
    if mistakes.labels is None:
        return found, None
    labelled = [
        {"class_id": index, "label": name, "score": None, "box": _within(box, photo.width, photo.height)}
        for name, box, index in mistakes.labels
    ]
    return found, draw(photo, {"detections": labelled})


def _within(box: Sequence[float], width: int, height: int) -> list[float]:
    """Give a labelled box's corners inside the photo, since a stray coordinate cannot be drawn."""
    xs, ys = (
        sorted(min(max(0.0, edge), size) for edge in (start, start + length))
        for start, length, size in ((box[0], box[2], width), (box[1], box[3], height))
    )
    return [xs[0], ys[0], xs[1], ys[1]]
