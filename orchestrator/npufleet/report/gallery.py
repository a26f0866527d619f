"""Which pictures a page shows, in which order, and which photos it names instead."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from npufleet.report.tables import Field, board_field, cell_label, cell_of
from npufleet.results.answer_changes import compare_photos
from npufleet.results.records import InputResult
from npufleet.results.stored import StoredResult
from npufleet.results.things import counts, things

# These keep the page quick to write, and at a size that can be mailed.
_MOST_PICTURES = 240
_MOST_STRIPS = 24


@dataclass(frozen=True)
class Picture:
    """`path` is relative to the run's folder, and None where the run drew nothing. A video's has `time_s`."""

    title: Field
    path: str | None
    caption: str = ""
    time_s: float | None = None


@dataclass(frozen=True)
class Strip:
    """One photo's pictures, side by side."""

    photo: str
    pictures: Sequence[Picture]
    remark: str = ""
    tone: str = ""
    boards: Sequence[Field] = ()
    # How many photos wide it is, where one picture holds several.
    room: int | None = None

    @property
    def is_drawn(self) -> bool:
        return any(picture.path for picture in self.pictures)


@dataclass(frozen=True)
class Gallery:
    """Each strip is shown or, in `left_out`, named. `side` is the longest side of a picture, in pixels."""

    title: str
    caption: str
    shown: Sequence[Strip]
    left_out: Sequence[Strip]
    side: int

    @property
    def across(self) -> int:
        """The room that a strip needs, in photos' widths."""
        return max(strip.room or len(strip.pictures) for strip in self.shown)


def gallery(title: str, caption: str, strips: Sequence[Strip]) -> list[Gallery]:
    """Fit the first strips into a gallery. There is none where nothing was drawn."""
    drawn = [strip for strip in strips if strip.is_drawn]
    if not drawn:
        return []
    widest = max(len(strip.pictures) for strip in drawn)
    count = max(1, min(_MOST_STRIPS, _MOST_PICTURES // widest, len(drawn)))
    left_out = [*drawn[count:], *(strip for strip in strips if not strip.is_drawn)]
    return [Gallery(title, caption, drawn[:count], left_out, _side(count * widest))]


def _side(pictures: int) -> int:
    return 800 if pictures <= 24 else 560 if pictures <= 48 else 400


def across_boards(results: Sequence[StoredResult]) -> list[Gallery]:
    """Put each photo's pictures from all boards side by side. Those that differ go first."""
    found: dict[tuple[str, str], list[tuple[StoredResult, InputResult]]] = {}
    for result in results:
        cell = cell_of(result)
        # The frames of a video that was saved have a gallery of their own.
        for item in (item for item in result.inputs if item.frame is None or item.error or not result.videos):
            found.setdefault((item.input, cell_label(cell) if cell else ""), []).append((result, item))
    differing = {
        cell_label(cell) if cell else "": differing_inputs([one for one in results if cell_of(one) == cell])
        for cell in dict.fromkeys(map(cell_of, results))
        if found
    }
    several = len({label for _, label in found}) > 1
    strips = []
    for (photo, label), answers in found.items():
        # Most of a video's frames have no picture of their own.
        shown = [(result, item) for result, item in answers if item.picture or item.error]
        pictures = [Picture(board_field(result), item.picture, described(item)) for result, item in shown]
        differs = photo in differing[label]
        remark = "; ".join([label] * several + ["the boards differ"] * differs)
        strips.append(Strip(photo, pictures, remark, "warning" * differs))
    return gallery("Pictures", "", sorted(strips, key=lambda strip: not strip.tone))


def differing_inputs(results: Sequence[StoredResult]) -> set[str]:
    """Find the inputs on which some board's answer is not the first board's, beyond small shifts."""
    answered = [result.inputs for result in results if result.inputs]
    return {
        theirs.input
        for other in answered[1:]
        for ours, theirs in zip(answered[0], other, strict=False)
        if compare_photos([ours], [theirs])[0].outcome == "changed"
    }


def counted(names: Iterable[str] | Counter[str]) -> str:
    return ", ".join(counts(names))


def described(item: InputResult) -> str:
    if item.error:
        return item.error.message
    if item.tensors or item.embedding or item.extra:
        return counted(things(item)) or "the model's output"
    return (counted(things(item)) if item.detections else ", ".join(sorted(things(item)))) or "nothing found"
