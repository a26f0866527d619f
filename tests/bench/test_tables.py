"""A sweep's tables on a narrow terminal."""

import io

from rich.console import Console

from npufleet.cli import tables
from npufleet.cli.commands import bench
from npufleet.results.document import Run
from support.sweeps import cell, failed

MODEL = "yolo11n_full_integer_quant"


def test_eight_boards_fit_eighty_columns_with_no_name_broken(monkeypatch):
    screen = Console(file=io.StringIO(), width=80)
    for module in (bench, tables):
        monkeypatch.setattr(module, "console", lambda: screen)
    boards = [f"genio1200-{number}" for number in range(8)]
    results = [cell(10.0, board, MODEL, threads=threads) for board in boards for threads in range(1, 9)]
    results[-1] = failed(results[-1], message="SIGSEGV")
    bench.show_bench(Run(command="bench", results=tuple(results)))
    figures, _, overview = screen.file.getvalue().partition("Times in ms")
    assert figures.startswith(MODEL) and figures.count("(simulated)") == 64
    assert all(board in overview for board in boards) and "SIGSEGV" in overview
    assert overview.count(MODEL) == 8 * overview.count("Model")
    assert overview.count("10.0 (proven)") == 63
