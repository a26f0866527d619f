"""`pipeline`."""

from __future__ import annotations

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import Duration, fleet_options, lock_timeout_option, model_options
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    show_line,
    show_table,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import inert, text
from npufleet.inference.request import ModelOptions
from npufleet.results.document import Run
from npufleet.results.pipeline import PipelineResult


@click.command()
@click.argument("model", required=False)
@click.option("--launch", metavar="PIPELINE", help="Your own pipeline, as for gst-launch-1.0.")
@click.option("--video", metavar="FILE", help="A video on this computer, in place of the test source.")
@click.option("--camera", metavar="DEVICE", help="A camera on the board, such as /dev/video0.")
@click.option(
    "--duration", "duration_s", type=Duration("s"), help="How long to run after the first frame (10s)."
)
@click.option("--print", "print_only", is_flag=True, help="Show the command, and run nothing.")
@lock_timeout_option
@fleet_options()
@model_options("labels", "conf", "iou")
def pipeline(
    call: Invocation,
    model: str | None,
    launch: str | None,
    video: str | None,
    camera: str | None,
    duration_s: float | None,
    print_only: bool,
    lock_timeout_s: float | None,
    options: ModelOptions,
) -> int:
    """Trace the NNStreamer pipeline that is built for MODEL on each board, or your own with --launch.

    It gives frames per second, each element's latency, the bottleneck, the CPU's load and the NPU verdict.
    """
    return call.perform(
        lambda fleet: fleet.pipeline(
            model,
            launch=launch,
            video=video,
            camera=camera,
            duration_s=duration_s,
            print_only=print_only,
            lock_timeout_s=lock_timeout_s,
            out=call.out,
            **options,
        ),
        _show_commands if print_only else show_pipeline,
    )


def show_pipeline(run: Run[PipelineResult]) -> None:
    rows = [
        (
            board_cell(it),
            status_cell(it),
            backend_cell(it.backend),
            verdict_cell(it.npu),
            _rate(it.fps),
            milliseconds(it.latency_ms),
            milliseconds(it.first_frame_ms),
            None if it.cpu_percent is None else f"{it.cpu_percent:.0f}%",
            it.bottleneck,
        )
        for it in run.results
    ]
    caption = "Times in ms. Latency is the median from source to sink. CPU is the load of all cores."
    if any(result.simulated for result in run.results):
        caption += " A simulated board's are this computer's."
    headings = ["Board", "Status", "Backend", "NPU", ">FPS", ">Latency", ">First", ">CPU", "Bottleneck"]
    show_table(headings, rows, caption)
    for result in run.results:
        _show_details(result)


def _show_details(result: PipelineResult) -> None:
    rows = [
        (
            "" if index else board_cell(result),
            text(it.name, "bold" if it.name == result.bottleneck else ""),
            *map(milliseconds, (it.p50_ms, it.p95_ms)),
            _rate(it.fps),
            "bottleneck" if it.name == result.bottleneck else "waiting, not work" if it.queue else "",
        )
        for index, it in enumerate(result.elements)
    ]
    if rows:
        evidence = "\n".join(it.message for it in result.npu.evidence) if result.npu else None
        show_table(["Board", "Element", ">Median", ">95%", ">FPS", ""], rows, evidence)


def _show_commands(run: Run[PipelineResult]) -> None:
    for result in run.results:
        if result.command and len(run.results) > 1:
            show_line(text("# ") + board_cell(result))
        if result.command:
            click.echo(inert(result.command))


def _rate(fps: float | None) -> str | None:
    return None if fps is None else f"{fps:.1f}"
