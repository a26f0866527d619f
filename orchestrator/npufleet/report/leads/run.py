"""The lead of `run`: what was found, where it ran, and how fast."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from npufleet.grouping import grouped
from npufleet.report.frames import sampled_frames
from npufleet.report.gallery import across_boards, counted, described, differing_inputs
from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead
from npufleet.report.tables import Field, number, word
from npufleet.results.document import Run
from npufleet.results.records import InputResult, typical_ms
from npufleet.results.stored import StoredResult
from npufleet.results.things import things
from npufleet.text.names import file_name
from npufleet.text.words import plural

_NAMED_THINGS = 5
_AT_A_GLANCE = 12

# For each input, the boards that gave each answer.
Answers = dict[str, dict[str, list[str | None]]]


def lead(run: Run[StoredResult]) -> Lead:
    answers: Answers = {}
    for result in run.results:
        for items in grouped(result.inputs, lambda item: item.input):
            answers.setdefault(items[0].input, {}).setdefault(_found(items), []).append(result.board)
    differing = sorted(differing_inputs(run.results))
    on_cpu = wording.listed(one.board for one in run.results if one.npu and one.npu.verdict == "cpu")
    mishaps = wording.mishaps(run.results)
    doubts = [f"It ran on the CPU of {on_cpu}."] * bool(on_cpu)
    if differing:
        doubts.insert(0, f"The boards differ on {wording.listed(map(file_name, differing))}.")
    # Where a few inputs are all drawn, their captions say what was found.
    undrawn = (
        any(not item.picture for result in run.results for item in result.inputs)
        or len(answers) > _AT_A_GLANCE
    )
    return Lead(
        sentence=" ".join([*mishaps, *_total(run.results), *doubts]),
        tone="failed" if mishaps else "warning" if doubts else "ok",
        panels=wording.problem_panels(run.results),
        summaries=wording.tables_of(
            ("Boards", list(map(_board_row, run.results)), "Times are medians, in ms.")
        ),
        galleries=[*sampled_frames(run.results, set(differing)), *across_boards(run.results)],
        details=wording.tables_of(("What was found", _rows(answers) if undrawn else [], "")),
    )


def _found(items: Sequence[InputResult]) -> str:
    """Describe one input's answer. A video has one for each frame."""
    if len(items) == 1:
        return described(items[0])
    return f"{counted(things(*items)) or 'nothing'}, over {len(items)} frames"


def _total(results: Sequence[StoredResult]) -> list[str]:
    """Sum up the answer that most boards gave."""
    answered = [(result, [item for item in result.inputs if not item.error]) for result in results]
    answered = [(result, items) for result, items in answered if items]
    if not answered:
        return []
    groups = grouped(answered, lambda one: (len(one[1]), frozenset(things(*one[1]).items())))
    most = max(groups, key=len)
    items, who = most[0][1], wording.listed(result.board for result, _ in most)
    if len(most) > 1:
        who = f"Each of {len(most)} boards" if len(groups) == 1 else f"{who} each"
    names = list(dict.fromkeys(item.input for item in items))
    where = file_name(names[0]) if len(names) == 1 else plural(len(names), "input")
    frames = sum(item.frame is not None for item in items)
    where += f" ({plural(frames, 'frame')})" * bool(frames)
    if all(item.detections is None and item.classes is None and item.segments is None for item in items):
        return [f"{who} gave raw outputs for {where}."]
    found = things(*items)
    named = Counter(dict(found.most_common(_NAMED_THINGS)))
    rest = f" and {(found - named).total()} more" if found != named else ""
    words = described(items[0]) if len(items) == 1 and not rest and found else counted(named) + rest
    return [f"{who} found {words or 'nothing'} in {where}."]


def _board_row(result: StoredResult) -> dict[str, Field]:
    timing = result.timing
    return {
        **wording.board_row(result),
        "Inference": number(typical_ms(timing)),
        "Preparing": number(timing.pre_ms if timing else None),
        "Decoding": number(timing.post_ms if timing else None),
        "Frames a second": number(timing.fps if timing else None),
    }


def _rows(answers: Answers) -> list[dict[str, Field]]:
    several = len({board for given in answers.values() for boards in given.values() for board in boards}) > 1
    return [
        {
            "Input": word(file_name(name), "name"),
            "Boards": word(wording.listed(boards) if several else None, "warning" * (len(given) > 1)),
            "Found": word(found),
        }
        for name, given in sorted(answers.items(), key=lambda entry: len(entry[1]) == 1)
        for found, boards in given.items()
    ]
