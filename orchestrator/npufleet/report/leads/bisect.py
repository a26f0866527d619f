"""The lead of `bisect`: the op at fault, how it showed, and the file that shows it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npufleet.grouping import grouped
from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead, Panel, PlainAnswer, as_record, field_names
from npufleet.report.tables import Field, Table, board_field, number, word
from npufleet.results.bisection import BisectResult
from npufleet.results.document import Run
from npufleet.results.stored import StoredResult
from npufleet.text.names import short_tensor
from npufleet.text.words import plural

_KINDS = {"wrong": "gives a wrong answer", "crash": "crashes", "hang": "hangs", "refused": "is refused"}
_VERDICTS = {
    "healthy": "Nothing is wrong",
    "drift": "No op is at fault, but rounding builds up",
    "intermittent": "The fault comes and goes",
    "left-accelerator": "The suspect op leaves the accelerator once it is cut out",
    "everywhere": "Every op that was tried fails",
    "unexplained": "No op explains the fault",
}
_OUTCOMES = {
    "right": ("right", "ok"),
    "measured": ("measured op by op", ""),
    "unsteady": ("right at times", "warning"),
    "left": ("ran on the CPU", "warning"),
}
_WORST_LAYERS = 12


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(BisectResult, result) for result in run.results]
    searched = sorted((one for one in results if one.loads), key=lambda one: one.status == "ok")
    groups = grouped(searched, lambda one: (_conclusion(one), one.status))
    sentences = [
        f"{_conclusion(group[0])} on {wording.listed(one.board for one in group)}." for group in groups
    ]
    others = [result for result in results if not result.loads]
    return Lead(
        sentence=" ".join([*sentences, *wording.mishaps(others)]),
        tone="ok" if all(result.status == "ok" for result in results) else "failed",
        panels=[*map(_panel, groups), *wording.problem_panels(others)],
        details=_details(searched),
        covers=field_names(BisectResult),
    )


def _conclusion(result: BisectResult) -> str:
    if culprit := result.culprit:
        return f"Op {culprit.index}, {culprit.op}, {_KINDS[culprit.kind]}"
    return _VERDICTS.get(result.verdict or "", "The search did not end")


def _panel(group: Sequence[BisectResult]) -> Panel:
    first = group[0]
    return Panel(
        boards=list(map(board_field, group)),
        status=first.status,
        remark=f"Backend: {first.backend.name}." if first.backend else "",
        answers=list(_replies(first)),
        problem=first.error,
    )


def _replies(result: BisectResult) -> Iterator[PlainAnswer]:
    culprit, tone = result.culprit, "ok" if result.status == "ok" else "failed"
    reasons = [wording.as_sentence(result.summary)] if result.summary else []
    if result.suspects:
        reasons.append("It had narrowed the fault to ops {} to {}.".format(*result.suspects))
    reasons.append(f"The search took {plural(len(result.loads), 'load')}.")
    yield PlainAnswer("What is wrong?", f"{_conclusion(result)}.", tone, reasons)
    if culprit:
        place = f"Op {culprit.index}" + f" of {result.total_ops}" * bool(result.total_ops)
        yield PlainAnswer(
            "Where is it?",
            place + ".",
            "",
            [f"Its output is '{short_tensor(culprit.output)}'.", "Ops count from 0."],
        )
    if result.reproducer:
        size = f"A model of {plural(len(culprit.window), 'op')}." if culprit else "A model to send on."
        yield PlainAnswer("What shows it?", size, "", [f"It is {result.reproducer}, in the run's folder."])


def _details(results: Sequence[BisectResult]) -> list[Table]:
    loads = [
        {
            "Board": board_field(result),
            "Load": number(count, "{}"),
            "Part of the model": word(load.cut),
            "Outcome": word(*_OUTCOMES.get(load.outcome, (load.outcome, "failed"))),
        }
        for result in results
        for count, load in enumerate(result.loads, 1)
    ]
    return wording.tables_of(
        ("The search", loads, "Each row is one load on the board."),
        (
            "Ops with the largest error of their own",
            [row for result in results for row in _worst_layers(result)],
            f"At most {_WORST_LAYERS} for each board; the result document has them all.",
        ),
    )


def _worst_layers(result: BisectResult) -> Iterator[dict[str, Field]]:
    layers = sorted((one for one in result.layers if one.own_error), key=lambda one: -(one.own_error or 0))
    for layer in layers[:_WORST_LAYERS]:
        yield {
            "Board": board_field(result),
            "Op": number(layer.index, "{}"),
            "Kind": word(layer.op),
            "Output": word(short_tensor(layer.output)),
            "Its own error": number(layer.own_error, "{:.1%}"),
            "With what it inherits": number(layer.error, "{:.1%}"),
        }
