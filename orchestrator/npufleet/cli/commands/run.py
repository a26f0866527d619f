"""`run`."""

from __future__ import annotations

from npufleet.cli.answers import show_answers
from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    right,
    show_table,
    simulated_times,
    status_cell,
    verdict_cell,
)
from npufleet.operations.run import RunModel
from npufleet.results.document import Run
from npufleet.results.records import ModelResult, Timing

_FOOTNOTES = {
    "Load": "Times in ms.",
    "First": "Times in ms.",
    "Steady": "Steady is the median after the first.",
}


def show_run(run: Run[ModelResult]) -> None:
    rows = []
    for result in run.results:
        timing = result.timing or Timing()
        times = list(
            map(milliseconds, (timing.load_ms, timing.first_ms, timing.p50_ms, timing.pre_ms, timing.post_ms))
        )
        if timing.p50_ms is None and timing.mean_ms is not None:
            times[2] = f"mean {milliseconds(timing.mean_ms)}"
        rows.append(
            (
                board_cell(result),
                status_cell(result),
                backend_cell(result.backend),
                verdict_cell(result.npu),
                *times,
            )
        )
    show_table(
        ["Board", "Status", "Backend", "NPU", *right("Load", "First", "Steady", "Pre", "Post")],
        rows,
        simulated_times(result for result in run.results if result.timing),
        footnotes=_FOOTNOTES,
        spare=("Post", "Pre", "Load"),
    )


def show_found(run: Run[ModelResult]) -> None:
    show_answers(run.results)
    filmed = [row for result in run.results if (row := _filmed(result))]
    caption = "Frames/s counts all the work: decoding, the link, the board and drawing."
    show_table(["Board", *right("Frames", "Frames/s"), "Video, in the run's folder"], filmed, caption)


def _filmed(result: ModelResult) -> tuple[object, ...] | None:
    if not (result.timing and result.timing.fps):
        return None
    frames = sum(item.frame is not None and item.status == "ok" for item in result.inputs)
    return board_cell(result), frames, f"{result.timing.fps:.1f}", "\n".join(result.videos or ())


class RunCommand(OperationCommand[RunModel]):
    def carry_out(self, call: Invocation, operation: RunModel) -> int:
        if not operation.watch:
            return super().carry_out(call, operation)
        from npufleet.cli.watch import Watch

        return Watch(call, operation, self.show, show_found).until_interrupted()


command = RunCommand(RunModel, show_run, show_found)
