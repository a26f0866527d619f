"""`eval`."""

from __future__ import annotations

from collections.abc import Iterator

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
from npufleet.cli.terminal import text
from npufleet.operations.evaluate import Evaluate
from npufleet.results.document import Run
from npufleet.results.evaluation import EvalResult
from npufleet.results.records import typical_ms

_HEADINGS = {
    "map50_95": "mAP",
    "map50": "mAP50",
    "mask_map50_95": "Mask",
    "keypoint_map50_95": "Pose",
    "top1": "Top-1",
    "top5": "Top-5",
}


def show_eval(run: Run[EvalResult]) -> None:
    shown = [name for name in _HEADINGS if any(name in (result.metrics or ()) for result in run.results)]
    scores = right(*(_HEADINGS[name] for name in shown))
    counts = sorted({result.photos for result in run.results if result.photos})
    caption = ""
    if counts:
        conf = "" if "top1" in shown else f" at conf {run.options['conf']:g}; mAP is over IoU 0.5 to 0.95"
        caption = f"{' to '.join(map(str, dict.fromkeys((counts[0], counts[-1]))))} photos{conf}."
    if any(result.simulated and result.metrics for result in run.results):
        caption += " A simulated board's figures are this computer's."
    rows = [row for result in run.results for row in _rows(result, shown)]
    show_table(
        ["Board", "Status", "Backend", "NPU", *scores, *right("Drop", "Latency")],
        rows,
        caption.strip(),
        footnotes={"Latency": "Latency is the median inference, in ms."},
        spare=("Latency", "mAP50", "Top-5", "NPU"),
    )


def _rows(result: EvalResult, shown: list[str]) -> Iterator[list[object]]:
    def figures(metrics: dict[str, float] | None) -> list[str | None]:
        return [f"{metrics[name]:.3f}" if metrics and name in metrics else None for name in shown]

    on_cpu = result.backend is not None and result.backend.accelerator == "cpu"
    drop = (
        None if result.drop is None or (on_cpu and not result.source) else f"{round(result.drop, 3) + 0:.3f}"
    )
    cells = [board_cell(result), status_cell(result), backend_cell(result.backend), verdict_cell(result.npu)]
    yield [*cells, *figures(result.metrics), drop, milliseconds(typical_ms(result.timing))]
    for name, other in (("cpu", None if on_cpu else result.cpu), ("source, cpu", result.source)):
        if other:
            row = ["", "", name, "", *figures(other.metrics), "", milliseconds(other.latency_ms)]
            yield [text(cell or "", "dim") for cell in row]


command = OperationCommand(Evaluate, show_eval)
