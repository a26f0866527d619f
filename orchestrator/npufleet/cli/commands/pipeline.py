"""`pipeline`."""

from __future__ import annotations

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    right,
    show_line,
    show_table,
    simulated_times,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import inert, text
from npufleet.operations.pipeline import TracePipeline
from npufleet.results.document import Run
from npufleet.results.pipeline import PipelineResult

_FOOTNOTES = {
    "Latency": "Latency is the median from source to sink, in ms.",
    "First": "First is the wait for the first frame, in ms.",
    "CPU": "CPU is the load of all cores.",
}


def show_pipeline(run: Run[PipelineResult]) -> None:
    rows = [
        (
            board_cell(result),
            status_cell(result),
            backend_cell(result.backend),
            verdict_cell(result.npu),
            _rate(result.fps),
            milliseconds(result.latency_ms),
            milliseconds(result.first_frame_ms),
            None if result.cpu_percent is None else f"{result.cpu_percent:.0f}%",
            result.bottleneck,
        )
        for result in run.results
    ]
    headings = ["Board", "Status", "Backend", "NPU", *right("FPS", "Latency", "First", "CPU"), "Bottleneck"]
    caption = simulated_times(result for result in run.results if result.fps)
    show_table(headings, rows, caption, footnotes=_FOOTNOTES, spare=("First", "CPU", "Backend"))


def _show_elements(run: Run[PipelineResult]) -> None:
    for result in run.results:
        _show_details(result)


def _show_details(result: PipelineResult) -> None:
    rows = [
        (
            text(element.name, "bold" if element.name == result.bottleneck else ""),
            *map(milliseconds, (element.p50_ms, element.p95_ms)),
            _rate(element.fps),
            "bottleneck"
            if element.name == result.bottleneck
            else "waiting, not work"
            if element.queue
            else "",
        )
        for element in result.elements
    ]
    if rows:
        evidence = "\n".join(item.message for item in result.npu.evidence) if result.npu else None
        show_line(board_cell(result))
        show_table(["Element", *right("Median ms", "95% ms", "FPS"), "Note"], rows, evidence)


def _show_commands(run: Run[PipelineResult]) -> None:
    for result in run.results:
        if result.command and len(run.results) > 1:
            show_line(text("# ") + board_cell(result))
        if result.command:
            click.echo(inert(result.command))


def _rate(fps: float | None) -> str | None:
    return None if fps is None else f"{fps:.1f}"


class _PipelineCommand(OperationCommand[TracePipeline]):
    def present(self, call: Invocation, operation: TracePipeline, run: Run[PipelineResult]) -> None:
        if operation.print_only:
            call.present(run, _show_commands)
        else:
            super().present(call, operation, run)


command = _PipelineCommand(TracePipeline, show_pipeline, _show_elements)
