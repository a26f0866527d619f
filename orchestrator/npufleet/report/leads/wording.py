"""The sentences and tables that several commands' leads share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from npufleet.grouping import grouped
from npufleet.report.causes import joined_error
from npufleet.report.gallery import Gallery, Picture, Strip, gallery
from npufleet.report.leads.records import Panel, PlainAnswer
from npufleet.report.tables import Field, Table, board_field, status_field, table, verdict_field, word
from npufleet.results.pipeline import PipelineResult
from npufleet.results.records import ModelResult, Result
from npufleet.results.verification import Conversion, Gate, outcome_of
from npufleet.text.words import short_list

TONES = {"match": "ok", "mismatch": "failed", "inconclusive": "warning", "doubtful": "warning"}
YES_OR_NO = {
    "match": "Yes.",
    "mismatch": "No.",
    "inconclusive": "It could not be told.",
    "doubtful": "Roughly.",
}
_NAMED = 3
# Each gate's name in words, and the form of its figures.
_GATES = {
    "npu": ("The NPU's verdict is at least", "{}"),
    "min-delegated": ("The share of ops on the accelerator is at least", "{:.1%}"),
    "checks": ("The errors in the model's checks are at most", "{:.0f}"),
    "agreement": ("The answer, held to the CPU's, is a", "{}"),
    "max-latency": ("An inference takes at most", "{:.4g} ms"),
    "min-speedup": ("The speed-up is at least", "{:.2f}x"),
    "min-map": ("Box mAP50-95 is at least", "{:.4f}"),
    "min-top1": ("Top-1 is at least", "{:.4f}"),
    "max-drop": ("The drop in score is at most", "{:.4f}"),
}


def listed(names: Iterable[str | None]) -> str:
    return short_list(names, _NAMED)


def as_sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."


def tables_of(*parts: tuple[str, Sequence[dict[str, Field]], str]) -> list[Table]:
    """Build a table of each title, rows and caption, unless it has no rows."""
    return [table(*part) for part in parts if part[1]]


def board_row(result: ModelResult | PipelineResult) -> dict[str, Field]:
    return {
        "Board": board_field(result),
        "Status": status_field(result),
        "Backend": word(result.backend and result.backend.name),
        "NPU": verdict_field(result.npu),
    }


def mishaps(results: Sequence[Result]) -> list[str]:
    """Give a sentence for each way in which boards did not succeed."""
    verbs = {"failed": "failed", "unreachable": "could not be reached", "skipped": "did not run"}
    return [
        f"{names} {verb}."
        for status, verb in verbs.items()
        if (names := listed(result.board for result in results if result.status == status))
    ]


def problem_panels(results: Sequence[Result]) -> list[Panel]:
    """Tell each error once, for all the boards that met it."""
    groups = grouped((result for result in results if result.error), lambda one: (one.status, one.error))
    return [
        Panel(
            boards=list(dict.fromkeys(board_field(result) for result in group if result.board)),
            status=group[0].status,
            problem=joined_error(group[0]),
        )
        for group in groups
    ]


def gate_rows(boards: Iterable[tuple[Field, Sequence[Gate]]]) -> list[dict[str, Field]]:
    """Give one row for all the boards that met a gate alike. Those that failed go first."""
    entries = sorted(
        ((board, gate) for board, gates in boards for gate in gates), key=lambda one: one[1].passed
    )
    return [
        {"Board": joined([board for board, _ in group]), **_gate_row(group[0][1])}
        for group in grouped(entries, lambda entry: entry[1])
    ]


def joined(boards: Sequence[Field]) -> Field:
    simulated = any(board.simulated for board in boards)
    return Field(listed(board.text for board in boards), tone="name", simulated=simulated)


def _gate_row(gate: Gate) -> dict[str, Field]:
    words, form = _GATES.get(gate.name, (f"{gate.name}:", "{}"))
    limit, value = (
        "unknown" if figure is None else figure if isinstance(figure, str) else form.format(figure)
        for figure in (gate.limit, gate.value)
    )
    return {
        "Gate": word(f"{words} {limit}"),
        "Found": word(value),
        "Outcome": word("passed", "ok") if gate.passed else word("failed", "failed"),
    }


def conversion_reply(conversion: Conversion) -> PlainAnswer:
    return PlainAnswer(
        f"Does it answer as {conversion.source or 'its source'} does?",
        YES_OR_NO[outcome_of(conversion)],
        TONES[outcome_of(conversion)],
        [evidence.message for evidence in conversion.evidence],
    )


def conversion_gallery(conversions: Iterable[Conversion], compared: Iterable[str]) -> list[Gallery]:
    """Of the inputs that were `compared`, those that a conversion does not list are named as left out."""
    differing = dict.fromkeys(entry for conversion in conversions for entry in conversion.differing)
    strips = [
        Strip(
            entry.input,
            [Picture(Field("The source's answer, and the converted model's"), entry.picture)],
            f"The largest difference is {entry.difference:.0%} of what one photo is allowed.",
            "failed" * (entry.difference > 1),
            room=2,
        )
        for entry in sorted(differing, key=lambda entry: -entry.difference)
    ]
    drawn = {entry.input for entry in differing}
    strips += [Strip(name, [], "It differs less.") for name in dict.fromkeys(compared) if name not in drawn]
    caption = "Both ran on this computer's CPU. The photos that differ most were drawn, worst first."
    return gallery("The source beside its conversion", caption, strips)
