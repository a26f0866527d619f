"""A few frames of each video, from all the boards side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from npufleet.report.gallery import Gallery, Picture, Strip, described, gallery
from npufleet.report.tables import board_field
from npufleet.results.answer_changes import compare_photos
from npufleet.results.records import InputResult
from npufleet.results.stored import StoredResult
from npufleet.text.names import file_name
from npufleet.text.words import plural

# Each picture has to be found in its video and decoded, and every run pays for that.
_MOST_PICTURES = 12
_MOST_FRAMES = 6


@dataclass(frozen=True)
class _Film:
    """One board's annotated copy of a video."""

    result: StoredResult
    path: str
    frames: Sequence[InputResult]


def sampled_frames(results: Sequence[StoredResult], differing: set[str]) -> list[Gallery]:
    """`differing` names the inputs on which the boards differ. Their frames that do are taken first."""
    videos: dict[str, list[_Film]] = {}
    for result in results:
        frames: dict[str, list[InputResult]] = {}
        for item in result.inputs:
            if item.frame is not None and item.status == "ok":
                frames.setdefault(item.input, []).append(item)
        for (name, items), path in zip(frames.items(), result.videos or (), strict=False):
            videos.setdefault(name, []).append(_Film(result, path, items))
    count = max(1, min(_MOST_FRAMES, _MOST_PICTURES // max(1, sum(map(len, videos.values())))))
    return [
        found for name, films in videos.items() for found in _gallery(name, films, count, name in differing)
    ]


def _gallery(name: str, films: Sequence[_Film], count: int, differs: bool) -> list[Gallery]:
    total = max(len(film.frames) for film in films)
    unlike = (place for place in range(total * differs) if _differ(films, place))
    marked = list(itertools.islice(unlike, count))
    spaced = (step * (total - 1) // max(1, count - 1) for step in range(count))
    places = list(dict.fromkeys([*marked, *spaced]))[:count]
    caption = f"{len(places)} of {plural(total, 'frame')}, "
    caption += "beginning with the first on which the boards differ." if marked else "evenly spaced."
    caption += " The videos have them all."
    strips = [_strip(name, films, place, place in marked) for place in places]
    return gallery(f"Frames of {file_name(name)}", caption, strips)


def _differ(films: Sequence[_Film], place: int) -> bool:
    first, *others = (film.frames[place] for film in films if place < len(film.frames))
    return any(compare_photos([first], [other])[0].outcome == "changed" for other in others)


def _strip(name: str, films: Sequence[_Film], place: int, differs: bool) -> Strip:
    shown = [(film, film.frames[place]) for film in films if place < len(film.frames)]
    pictures = [
        Picture(board_field(film.result), film.path, described(item), item.time_s)
        for film, item in shown
        # A frame is found again by its time.
        if item.time_s is not None
    ]
    first = shown[0][1]
    remark = f"Frame {first.frame}" + ("" if first.time_s is None else f", at {first.time_s:.2f} s")
    return Strip(name, pictures, remark + ": the boards differ" * differs, "warning" * differs)
