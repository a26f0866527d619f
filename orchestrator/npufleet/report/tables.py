"""What the reports and the terminal show, as tables of plain text that each then draws in its own way."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from npufleet.results import codes
from npufleet.results.bench import BenchResult, BenchTiming, Cell, Conditions
from npufleet.results.comparison import Comparison
from npufleet.results.records import Npu, Result, missed_npu

R = TypeVar("R", bound=BenchResult)

# Control characters but the tab and the line feed; those that reorder text; those that XML cannot hold.
_UNSHOWABLE = re.compile("[^\t\n -~\xa0-\u2029\u202f-\u2065\u206a-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
# With more boards than this, they are the rows of the overview.
_BOARDS_ACROSS = 6
_DOUBTS = {
    codes.THROTTLED: "throttled",
    codes.DRIFT: "drift",
    codes.BOARD_BUSY: "busy",
    codes.DIFFERS_FROM_TWINS: "unlike twins",
}
DOUBT_MARK = "?"
_DOUBT_NOTE = f"{DOUBT_MARK} marks a speed-up over a CPU cell that was disturbed."
_OUTCOME_TONES = {
    **dict.fromkeys(("faster", "more-accurate", "fixed"), "ok"),
    **dict.fromkeys(("noisy", "changed", "still-failing"), "warning"),
}


@dataclass(frozen=True)
class Field:
    """A table's entry. `value` sorts it. `tone` is a status, verdict or severity, and picks the colour."""

    text: str = ""
    value: float | None = None
    tone: str = ""
    note: str = ""
    verdict: str = ""
    doubt: str = ""
    simulated: bool = False

    @property
    def aside(self) -> str:
        return ", ".join(filter(None, (self.verdict, self.note, self.doubt)))

    @property
    def plain(self) -> str:
        return self.text + (" (simulated)" if self.simulated else "")


@dataclass(frozen=True)
class Table:
    """A titled table of plain text, which each format draws in its own way."""

    title: str
    headings: Sequence[Field]
    rows: Sequence[Sequence[Field]]
    caption: str = ""

    @property
    def numeric(self) -> list[bool]:
        return [any(row[index].value is not None for row in self.rows) for index in range(len(self.headings))]


def table(title: str, rows: Sequence[dict[str, Field]], caption: str = "") -> Table:
    """Build a table from rows keyed by heading. A column that is empty in every row is left out."""
    names = dict.fromkeys(name for row in rows for name in row)
    used = [name for name in names if any(name in row and row[name].text for row in rows)]
    return Table(
        title,
        [Field(name) for name in used],
        [[row.get(name, Field()) for name in used] for row in rows],
        caption,
    )


def showable(text: object) -> str:
    """Escape the characters that a terminal or a page must not be given."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def word(value: object, tone: str = "") -> Field:
    return Field("" if value is None else str(value), tone=tone)


def figure(value: float | None) -> str:
    """Format a number with three significant digits, and no exponent."""
    if value is None:
        return ""
    size = abs(value)
    return f"{value:.{0 if size >= 99.95 else 1 if size >= 9.995 else 2 if size >= 0.9995 else 3}f}"


def number(value: float | None, form: str | None = None) -> Field:
    return Field() if value is None else Field(form.format(value) if form else figure(value), value)


def board_field(result: Result) -> Field:
    return Field(result.board or "", tone="name", simulated=bool(result.simulated))


def cell_of(result: BenchResult) -> Cell | None:
    """Return a result's cell. Outside a sweep, a model's run counts as one cell."""
    return result.cell or (Cell(result.model.name, "") if result.model else None)


def cell_label(cell: Cell) -> str:
    return str(cell) if cell.backend else cell.model


def delegation(npu: Npu) -> str:
    return f"{npu.delegated_ops}/{npu.total_ops} ops" if npu.delegated_ops and npu.total_ops else ""


def doubts(result: Result) -> str:
    """Name the findings that make a measurement doubtful."""
    return ", ".join(
        dict.fromkeys(_DOUBTS[finding.code] for finding in result.findings if finding.code in _DOUBTS)
    )


def status_field(result: Result) -> Field:
    if result.status == "ok" and missed_npu(result):
        return word("NPU missed", "warning")
    return word(result.status, result.status)


def verdict_field(npu: Npu | None) -> Field:
    return Field(npu.verdict, tone=npu.verdict, note=delegation(npu)) if npu else Field()


def outcome_field(outcome: str, status: str) -> Field:
    return word(outcome, "failed" if status == "failed" else _OUTCOME_TONES.get(outcome, ""))


def _speedup(result: BenchResult, results: Sequence[BenchResult]) -> Field:
    """A CPU cell that was throttled or shared its board flatters the NPU, so that speed-up is marked."""
    if not (result.speed and result.speed.speedup):
        return Field()
    is_doubted = any(
        doubts(other)
        for other in results
        if other.board == result.board and other.typical_ms == result.speed.cpu_p50_ms
    )
    return number(result.speed.speedup, "{:.1f}x" + DOUBT_MARK * is_doubted)


def _doubt_note(results: Sequence[BenchResult]) -> str:
    return f" {_DOUBT_NOTE}" * any(DOUBT_MARK in _speedup(result, results).text for result in results)


def figures_caption(shown: Table) -> str:
    """Explain the columns that a table of figures has, and no others."""
    names = [heading.text for heading in shown.headings]
    notes = {
        "p50": "Times in ms.",
        "±": "± is the 95% confidence interval of the median.",
        "MB": "Memory is the whole process's peak.",
    }
    said = [note for name, note in notes.items() if name in names or (name == "p50" and "Mean" in names)]
    is_marked = any(field.text.endswith(f"x{DOUBT_MARK}") for row in shown.rows for field in row)
    return " ".join(said + [_DOUBT_NOTE] * is_marked)


def reason(result: Result) -> str:
    return result.error.message if result.error else ""


def latency_of(result: BenchResult) -> float | None:
    """Return the typical latency, even of a result that then failed a gate."""
    return result.timing.typical_ms if result.timing else None


def by_cell(results: Sequence[R]) -> dict[Cell, list[R]]:
    """Group results by cell. Outside a sweep, a model that a board ran twice has a cell per backend."""
    cells: dict[Cell, list[R]] = {}
    repeated = len({(result.board, cell_of(result)) for result in results}) < len(results)
    for result in results:
        if cell := cell_of(result):
            if repeated and result.backend and not result.cell:
                cell = Cell(cell.model, result.backend.name)
            cells.setdefault(cell, []).append(result)
    return cells


def overview(results: Sequence[BenchResult], boards_across: int = _BOARDS_ACROSS) -> Table:
    """Tabulate latency by model and board. A model's per-SoC variants share a name, and so a row."""
    cells = by_cell(results)
    boards = {result.board: board_field(result) for group in cells.values() for result in group}
    boards |= {
        result.board: board_field(result) for result in results if result.simulated and result.board in boards
    }
    grid = []
    for group in cells.values():
        best = (
            min(filter(None, (result.typical_ms for result in group)), default=None)
            if len(group) > 1
            else None
        )
        found = {result.board: _summary(result, best, _speedup(result, results).text) for result in group}
        grid.append([found.get(board, Field()) for board in boards])
    names = [Field(cell.model, tone="name", note=cell.setting) for cell in cells]
    caption = "Median steady inference in ms; x is the speed-up over that board's quickest CPU cell."
    caption += _doubt_note(results)
    if not any(result.speed and result.speed.speedup for result in results):
        caption = "Median steady inference in ms."
    if len(boards) > boards_across and len(boards) > len(cells):
        rows = [
            [board, *column] for board, column in zip(boards.values(), zip(*grid, strict=True), strict=True)
        ]
        return Table("Latency", [Field("Board"), *names], rows, caption)
    rows = [[name, *row] for name, row in zip(names, grid, strict=True)]
    return Table("Latency", [Field("Model"), *boards.values()], rows, caption)


def figures(results: Sequence[BenchResult]) -> Table:
    rows = [
        _figures(cell, result, _speedup(result, results))
        for cell, group in by_cell(results).items()
        for result in group
    ]
    shown = table("Figures", rows)
    return replace(shown, caption=figures_caption(shown))


def changes(comparisons: Sequence[Comparison], with_differences: bool = True) -> Table:
    rows = [
        {
            "Model": word(change.cell.model, "name"),
            "Backend": word(change.cell.setting),
            "Board": board_field(change),
            "Base": number(change.base_ms),
            "New": number(change.new_ms),
            "Change": number(change.change_percent, "{:+.1f}%"),
            "Noise": number(change.noise_percent, "±{:.1f}%"),
            "Outcome": outcome_field(change.outcome, change.status),
            "What else changed": word("; ".join(map(str, change.differences)) * with_differences),
        }
        for change in comparisons
    ]
    return table(
        "Changes", rows, "Medians in ms. Noise is the change that two runs of the same thing could show."
    )


def _summary(result: BenchResult, best_ms: float | None, speedup: str) -> Field:
    latency, verdict = latency_of(result), result.npu.verdict if result.npu else ""
    if result.status != "ok":
        text = result.status if latency is None else f"{figure(latency)} {result.status}"
        return Field(text, latency, result.status, reason(result))
    mean_only = latency is not None and result.timing and result.timing.p50_ms is None
    notes = ["mean" if mean_only else "", speedup]
    if missed_npu(result):
        return Field(figure(latency) or "ok", latency, "warning", "NPU missed", verdict, doubts(result))
    tone = "best" if latency is not None and latency == best_ms else ""
    return Field(
        figure(latency) or "ok", latency, tone, ", ".join(filter(None, notes)), verdict, doubts(result)
    )


def _figures(cell: Cell, result: BenchResult, speedup: Field) -> dict[str, Field]:
    timing, conditions = result.timing or BenchTiming(), result.conditions or Conditions()
    backend, memory = result.backend, result.peak_memory_bytes
    margin = (timing.ci95_ms[1] - timing.ci95_ms[0]) / 2 if timing.ci95_ms else None
    ran = f"{cell.backend}: {backend.name}" if backend and cell.backend not in ("", backend.name) else None
    watts, verdict = conditions.power_w, verdict_field(result.npu)
    return {
        "Model": word(cell.model, "name"),
        "Board": board_field(result),
        "Backend": word(ran or cell.backend or (backend and backend.name)),
        "Threads": number(backend.threads if backend else cell.threads, "{}"),
        "NPU": replace(verdict, tone="warning", note="NPU missed") if missed_npu(result) else verdict,
        "p50": replace(number(timing.p50_ms), tone="name"),
        "±": number(margin),
        "p90": number(timing.p90_ms),
        "p99": number(timing.p99_ms),
        "Mean": number(timing.mean_ms),
        "Stdev": number(timing.stdev_ms),
        "Inf/s": number(timing.per_second),
        "Speed-up": speedup,
        "Load": number(timing.load_ms),
        "First": number(timing.first_ms),
        "Pre": number(timing.pre_ms),
        "Post": number(timing.post_ms),
        "Runs": number(timing.runs, "{}"),
        "MB": number(memory and memory / 1e6, "{:.0f}"),
        "°C": number(conditions.peak_c, "{:.0f}"),
        "W": word(", ".join(f"{rail} {figure(value)}" for rail, value in watts.items())),
        "Notes": word(doubts(result), "warning")
        if result.status == "ok"
        else Field(result.status, tone=result.status, note=reason(result)),
    }
