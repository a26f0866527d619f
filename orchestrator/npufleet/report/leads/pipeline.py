"""The lead of `pipeline`: the frame rate, and the element that takes longest."""

from __future__ import annotations

from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead, as_record, field_names
from npufleet.report.tables import Field, board_field, figure, number, word
from npufleet.results.document import Run
from npufleet.results.pipeline import Element, PipelineResult
from npufleet.results.stored import StoredResult


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(PipelineResult, result) for result in run.results]
    timed = sorted((result for result in results if result.fps), key=lambda result: result.fps or 0)
    mishaps = wording.mishaps(results)
    pace = [f"It runs at {figure(one.fps)} frames a second on {one.board}" for one in timed[:1]]
    pace += [f"at up to {figure(one.fps)} on {one.board}" for one in timed[1:][-1:]]
    slowest = wording.listed(result.bottleneck for result in timed)
    off_npu = wording.listed(map(_board_if_off_npu, timed))
    sentences = [*mishaps, *[", and ".join(pace) + "."] * bool(pace)]
    sentences += [f"The bottleneck is {slowest}."] * bool(slowest)
    sentences += [f"Nothing shows that the NPU ran it on {off_npu}."] * bool(off_npu)
    elements = [_element_row(result, element) for result in results for element in result.elements]
    commands = [
        {"Board": board_field(result), "Command": word(result.command, "code"), "Trace": word(result.trace)}
        for result in results
        if result.command
    ]
    return Lead(
        sentence=" ".join(sentences) or "Nothing was run.",
        tone="failed" if mishaps else "warning" if off_npu else "ok",
        panels=wording.problem_panels(results),
        summaries=wording.tables_of(
            ("Boards", list(map(_board_row, results)), ""),
            ("Elements", elements, "The time from a frame's entry to its exit, in ms."),
        ),
        details=wording.tables_of(("Commands", commands, "")),
        covers=field_names(PipelineResult),
    )


def _board_if_off_npu(result: PipelineResult) -> str | None:
    return result.board if result.npu and result.npu.verdict not in ("proven", "delegated") else None


def _board_row(result: PipelineResult) -> dict[str, Field]:
    return {
        **wording.board_row(result),
        "Frames a second": number(result.fps),
        "Latency, ms": number(result.latency_ms),
        "First frame, ms": number(result.first_frame_ms),
        "Load of all cores": number(result.cpu_percent, "{:.0f}%"),
        "Frames": number(result.frames, "{}"),
        "Tracer": word(result.tracer),
    }


def _element_row(result: PipelineResult, element: Element) -> dict[str, Field]:
    is_slowest = element.name == result.bottleneck
    return {
        "Board": board_field(result),
        "Element": word(element.name),
        "Median": number(element.p50_ms),
        "p95": number(element.p95_ms),
        "Frames a second": number(element.fps),
        "Note": word("bottleneck", "warning") if is_slowest else word("waiting, not work" * element.queue),
    }
