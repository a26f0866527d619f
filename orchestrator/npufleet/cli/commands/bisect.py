"""`bisect`."""

from __future__ import annotations

from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    alike,
    board_list,
    right,
    show_line,
    show_prose,
    show_table,
    show_wrapped,
    tensor_cell,
)
from npufleet.cli.terminal import text
from npufleet.operations.bisect import Bisect
from npufleet.results.bisection import BisectResult
from npufleet.results.document import Run

_STYLES = {"right": "green", "measured": "dim", "left": "yellow", "unsteady": "yellow"}


def _show_search(run: Run[BisectResult]) -> None:
    wants_layers = run.options.get("layers")
    searched = (result for result in run.results if result.loads)
    for group in alike(searched, lambda one: (_load_rows(one), wants_layers and one.layers)):
        show_wrapped(board_list(group))
        show_table([*right("Load"), "Cut", "Outcome"], _load_rows(group[0]))
        if wants_layers and group[0].layers:
            _show_layers(group[0])


def _load_rows(result: BisectResult) -> list[tuple[object, ...]]:
    return [
        (number, load.cut, text(load.outcome, _STYLES.get(load.outcome, "red")))
        for number, load in enumerate(result.loads, 1)
    ]


def show_bisect(run: Run[BisectResult]) -> None:
    searched = (result for result in run.results if result.loads)
    for group in alike(searched, lambda one: (one.status, one.summary, one.suspects)):
        result = group[0]
        show_wrapped(board_list(group))
        if result.summary:
            show_prose(result.summary, "green" if result.status == "ok" else "bold", indent="  ")
        if result.suspects:
            narrowed = "The search did not end. It had narrowed the fault to ops {} to {}."
            show_prose(narrowed.format(*result.suspects), indent="  ")
        if result.reproducer and run.folder:
            alone = result.culprit and len(result.culprit.window) == 1
            show_prose(f"{run.folder / result.reproducer} shows it{' alone' if alone else ''}", indent="  ")
        show_line("")


def _show_layers(result: BisectResult) -> None:
    rows = [
        (layer.index, layer.op, tensor_cell(layer.output), _percent(layer.error), _percent(layer.own_error))
        for layer in result.layers
    ]
    caption = "RMS errors, as shares of each output's spread. An op's own leaves out what it inherits."
    show_table([*right("Op"), "Kind", "Output", *right("Error", "Own error")], rows, caption)


def _percent(share: float | None) -> str | None:
    return None if share is None else f"{share:.1%}"


command = OperationCommand(Bisect, show_bisect, _show_search)
