"""`run`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import fleet_options, model_options
from npufleet.cli.tables import backend_cell, board_cell, milliseconds, show_table, status_cell, verdict_cell
from npufleet.inference.request import ModelOptions
from npufleet.results.document import Run
from npufleet.results.records import ClassScore, Detection, InputResult, ModelResult, Segment, Timing

_SHOWN_INPUTS = 8
_SHOWN_OBJECTS = 8


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--runs", type=click.IntRange(1), metavar="N", help="Timed inferences per input.")
@click.option("--raw", is_flag=True, help="Also save the dequantized output tensors, as .npz.")
@fleet_options()
@model_options()
def run(
    call: Invocation, model: str, inputs: tuple[str, ...], runs: int | None, raw: bool, options: ModelOptions
) -> int:
    """Run MODEL, a file or a release's name, on photos, folders, globs or .npy tensors.

    What a board lacks is copied to it; no release changes. Pictures land in the run's folder.
    """
    return call.perform(
        lambda fleet: fleet.run(model, inputs, runs=runs, raw=raw, out=call.out, **options), show_run
    )


def show_run(run: Run[ModelResult]) -> None:
    rows = []
    for result in run.results:
        it = result.timing or Timing()
        times = list(map(milliseconds, (it.load_ms, it.first_ms, it.p50_ms, it.pre_ms, it.post_ms)))
        if it.p50_ms is None and it.mean_ms is not None:
            times[2] = f"mean {milliseconds(it.mean_ms)}"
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
        ["Board", "Status", "Backend", "NPU", ">Load", ">First", ">Steady", ">Pre", ">Post"], rows, caption
    )
    found = [row for result in run.results for row in _found(result)]
    if found:
        show_table(["Board", "Input", "Found", ">Score", "Where"], found)


def _found(result: ModelResult) -> Iterator[tuple[object, ...]]:
    """Few inputs get a row per object; many get a count. The run's document has everything."""
    board: object = board_cell(result)
    done = [item for item in result.inputs if item.status == "ok"]
    if len(done) > _SHOWN_INPUTS:
        things = Counter(
            _name(it) for item in done for it in item.detections or item.segments or (item.classes or ())[:1]
        )
        yield (
            board,
            f"{len(done)} inputs",
            ", ".join(f"{n} {name}" for name, n in things.most_common(_SHOWN_OBJECTS)),
        )
        return
    for item in done:
        rows = _rows(item) or [("nothing",)]
        if len(rows) > _SHOWN_OBJECTS + 1:
            rows[_SHOWN_OBJECTS:] = [(f"and {len(rows) - _SHOWN_OBJECTS} more",)]
        for index, row in enumerate(rows):
            yield board, "" if index else os.path.basename(item.input), *row
            board = ""


def _rows(item: InputResult) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for it in item.detections or ():
        where = ", ".join(f"{edge:.0f}" for edge in it.box)
        where += f"; mask of {it.mask_area} px" if it.mask_area is not None else ""
        where += f"; {len(it.keypoints)} keypoints" if it.keypoints else ""
        rows.append((_name(it), f"{it.score:.2f}", where))
    rows += [(_name(it), None if it.score is None else f"{it.score:.2f}") for it in item.classes or ()]
    rows += [(_name(it), "", f"{it.mask_area} px") for it in item.segments or ()]
    rows += [
        (it.get("name"), "", f"{it.get('shape')}, {it.get('min')} to {it.get('max')}")
        for it in item.tensors or ()
    ]
    return rows


def _name(thing: Detection | ClassScore | Segment) -> str:
    return thing.label or f"class {thing.class_id}"
