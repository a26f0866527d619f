"""What the boards found in each input. Boards that agree are shown as one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from npufleet.cli.display import display
from npufleet.cli.tables import right, show_prose, show_table
from npufleet.results.answer_changes import compare_photos
from npufleet.results.records import InputResult, ModelResult
from npufleet.results.things import class_name, counts, things
from npufleet.text.names import file_names
from npufleet.text.words import short_list

_SHOWN_INPUTS = 8
_SHOWN_OBJECTS = 8
_MOST_OBJECT_ROWS = 14


@dataclass(frozen=True)
class _SharedAnswer:
    """One board's answer, and all the boards that gave it."""

    item: InputResult
    boards: list[str]


def show_answers(results: Sequence[ModelResult]) -> None:
    """A few objects get a row each; more get a count for each input; many inputs get one count."""
    verbose = display().verbose
    inputs = _by_input(results, fold=not verbose)
    boards = {board for answers in inputs for answer in answers for board in answer.boards}
    names = file_names(answers[0].item.input for answers in inputs)
    unit = "frames" if all(answers[0].item.frame is not None for answers in inputs) else "inputs"

    def who(group: Sequence[str]) -> str:
        return "" if len(boards) == 1 else "all" if len(group) == len(boards) else short_list(group)

    if len(inputs) > _SHOWN_INPUTS and not verbose:
        totals = [[count, who(group), found] for (count, found), group in _totals(results).items()]
        show_table([unit.title(), "Boards", "Found"], totals)
    elif inputs:
        each = verbose or sum(len(_rows(one.item)) for some in inputs for one in some) <= _MOST_OBJECT_ROWS
        rows = []
        for answers in inputs:
            name = _title(answers[0].item, names)
            answers.sort(key=lambda answer: len(answer.boards))
            for answer in answers:
                is_rest = answer is answers[-1] and _are_the_rest(answers, boards)
                lead = [name, "the rest" if is_rest else who(answer.boards)]
                for row in _rows(answer.item) if each else [_brief(answer.item)]:
                    rows.append([*lead, *row])
                    lead, name = ["", ""], ""
        show_table(["Input", "Boards", *_headings(inputs[0][0].item)], rows)
    if len(boards) > 1 and not verbose:
        _show_agreement(inputs, names, unit)


def _are_the_rest(answers: Sequence[_SharedAnswer], boards: set[str]) -> bool:
    """Whether the last answer is that of several boards, and of all that no other answer names."""
    sizes = [len(answer.boards) for answer in answers]
    return len(sizes) > 1 and sizes[-1] > 1 and sum(sizes) == len(boards)


def _show_agreement(inputs: Sequence[list[_SharedAnswer]], names: dict[str, str], unit: str) -> None:
    shared = [answers for answers in inputs if sum(len(answer.boards) for answer in answers) > 1]
    if differing := [_title(answers[0].item, names) for answers in shared if len(answers) > 1]:
        count = f"{len(differing)} of {len(shared)} {unit}: " * (len(shared) > 1)
        show_prose(f"The boards differ on {count}{short_list(differing)}. -v shows each board.\n", "yellow")
    elif any(_raw_outputs(answers[0].item) for answers in shared):
        show_prose("The boards' outputs have the same ranges. `deploy verify` compares their values.\n")
    elif shared:
        show_prose("The boards agree, but for small shifts. -v shows each board.\n")


def _by_input(results: Sequence[ModelResult], fold: bool) -> list[list[_SharedAnswer]]:
    inputs: dict[tuple[str, int | None], list[_SharedAnswer]] = {}
    for result in results:
        for item in result.inputs:
            if item.status == "ok":
                answers = inputs.setdefault((item.input, item.frame), [])
                same = next((answer for answer in answers if fold and _agree(answer.item, item)), None)
                if same:
                    same.boards.append(result.board or "")
                else:
                    answers.append(_SharedAnswer(item, [result.board or ""]))
    return list(inputs.values())


def _totals(results: Sequence[ModelResult]) -> dict[tuple[str, str], list[str]]:
    totals: dict[tuple[str, str], list[str]] = {}
    for result in results:
        if done := [item for item in result.inputs if item.status == "ok"]:
            totals.setdefault((str(len(done)), short_list(counts(things(*done)))), []).append(
                result.board or ""
            )
    return totals


def _title(item: InputResult, names: dict[str, str]) -> str:
    return names[item.input] + ("" if item.frame is None else f" frame {item.frame}")


def _agree(one: InputResult, other: InputResult) -> bool:
    """As `compare` has it, which allows for rounding. Of raw tensors only the ranges are at hand."""
    if one.extra != other.extra:
        return False
    (change,) = compare_photos([one], [other])
    return _rows(one) == _rows(other) if change.outcome == "not-compared" else change.outcome == "same"


def _raw_outputs(item: InputResult) -> Sequence[dict[str, Any]]:
    """Tensors stand in for an answer. Beside one they would fit none of its columns."""
    is_decoded = any(answer is not None for answer in (item.detections, item.classes, item.segments))
    return () if is_decoded else item.tensors or ()


def _headings(item: InputResult) -> list[str]:
    if _raw_outputs(item) or item.embedding:
        return ["Output", "Shape", "Range"]
    if item.segments:
        return ["Class", *right("Pixels")]
    return ["Class", *right("Score")] if item.classes else ["Found", *right("Score"), "Box"]


def _rows(item: InputResult) -> list[tuple[str | None, ...]]:
    rows: list[tuple[str | None, ...]] = []
    for found in item.detections or ():
        where = ", ".join(f"{edge:.0f}" for edge in found.box)
        where += f"; mask of {found.mask_area} px" if found.mask_area is not None else ""
        where += f"; {len(found.keypoints)} keypoints" if found.keypoints else ""
        where += "; oriented" if found.corners else ""
        rows.append((class_name(found), f"{found.score:.2f}", where))
    rows += [
        (class_name(found), None if found.score is None else f"{found.score:.2f}")
        for found in item.classes or ()
    ]
    rows += [(class_name(found), str(found.mask_area)) for found in item.segments or ()]
    rows += [("embedding", f"{len(item.embedding)} values")] if item.embedding else []
    rows += [] if item.extra is None else [(f"extra: {item.extra!s:.80}",)]
    rows += [
        (found.get("name"), str(found.get("shape")), f"{found.get('min')} to {found.get('max')}")
        for found in _raw_outputs(item)
    ]
    if len(rows) > _SHOWN_OBJECTS + 1 and not display().verbose:
        rows[_SHOWN_OBJECTS:] = [(f"and {len(rows) - _SHOWN_OBJECTS} more",)]
    return rows or [("nothing",)]


def _brief(item: InputResult) -> tuple[str | None, ...]:
    if item.detections:
        return (short_list(counts(things(item))),)
    if item.segments:
        return (short_list(map(class_name, item.segments)),)
    first = _rows(item)[0]
    more = len(_raw_outputs(item)) - 1
    return (f"{first[0]} (and {more} more)", *first[1:]) if more > 0 else first
