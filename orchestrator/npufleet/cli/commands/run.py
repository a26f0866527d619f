"""`run`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    right,
    show_table,
    status_cell,
    verdict_cell,
)
from npufleet.operations.run import RunModel
from npufleet.results.document import Run
from npufleet.results.records import ClassScore, Detection, InputResult, ModelResult, Segment, Timing

_SHOWN_INPUTS = 8
_SHOWN_OBJECTS = 8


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
    caption = "Times in ms. Steady is the median inference after the first."
    if any(result.simulated for result in run.results):
        caption += "\nA simulated board's times are this computer's."
    show_table(
        ["Board", "Status", "Backend", "NPU", *right("Load", "First", "Steady", "Pre", "Post")], rows, caption
    )
    found = [row for result in run.results for row in _found(result)]
    if found:
        show_table(["Board", "Input", "Found", *right("Score"), "Where"], found)
    filmed = [row for result in run.results if (row := _filmed(run, result))]
    if filmed:
        caption = "Frames/s counts all the work: decoding, the link, the board and drawing."
        show_table(["Board", *right("Frames", "Frames/s"), "Video"], filmed, caption)


def _filmed(run: Run[ModelResult], result: ModelResult) -> tuple[object, ...] | None:
    if not (result.timing and result.timing.fps):
        return None
    frames = sum(item.frame is not None and item.status == "ok" for item in result.inputs)
    videos = "\n".join(os.path.join(run.folder or "", video) for video in result.videos or ())
    return board_cell(result), frames, f"{result.timing.fps:.1f}", videos


def _found(result: ModelResult) -> Iterator[tuple[object, ...]]:
    """Few inputs get a row per object; many get a count. The run's document has everything."""
    board: object = board_cell(result)
    done = [item for item in result.inputs if item.status == "ok"]
    if len(done) > _SHOWN_INPUTS:
        things = Counter(
            _name(found)
            for item in done
            for found in item.detections or item.segments or (item.classes or ())[:1]
        )
        yield (
            board,
            f"{len(done)} {'inputs' if any(item.frame is None for item in done) else 'frames'}",
            ", ".join(f"{n} {name}" for name, n in things.most_common(_SHOWN_OBJECTS)),
        )
        return
    for item in done:
        name = os.path.basename(item.input) + ("" if item.frame is None else f", frame {item.frame}")
        rows = _rows(item) or [("nothing",)]
        if len(rows) > _SHOWN_OBJECTS + 1:
            rows[_SHOWN_OBJECTS:] = [(f"and {len(rows) - _SHOWN_OBJECTS} more",)]
        for index, row in enumerate(rows):
            yield board, "" if index else name, *row
            board = ""


def _rows(item: InputResult) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for found in item.detections or ():
        where = ", ".join(f"{edge:.0f}" for edge in found.box)
        where += f"; mask of {found.mask_area} px" if found.mask_area is not None else ""
        where += f"; {len(found.keypoints)} keypoints" if found.keypoints else ""
        where += "; oriented" if found.corners else ""
        rows.append((_name(found), f"{found.score:.2f}", where))
    rows += [
        (_name(found), None if found.score is None else f"{found.score:.2f}") for found in item.classes or ()
    ]
    rows += [(_name(found), "", f"{found.mask_area} px") for found in item.segments or ()]
    rows += [("embedding", "", f"{len(item.embedding)} values")] if item.embedding else []
    rows += [] if item.extra is None else [("extra", "", f"{item.extra!s:.80}")]
    rows += [
        (found.get("name"), "", f"{found.get('shape')}, {found.get('min')} to {found.get('max')}")
        for found in item.tensors or ()
    ]
    return rows


def _name(thing: Detection | ClassScore | Segment) -> str:
    return thing.label or f"class {thing.class_id}"


class RunCommand(OperationCommand[RunModel]):
    def carry_out(self, call: Invocation, operation: RunModel) -> int:
        if not operation.watch:
            return super().carry_out(call, operation)
        from npufleet.cli.watch import Watch

        return Watch(call, operation, self.show).until_interrupted()


command = RunCommand(RunModel, show_run)
