"""Which cells of two sweeps are the same one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from npufleet.results.bench import BenchResult, Cell

Cells = dict[tuple[str | None, Cell], BenchResult]


def by_pairing_key(base: Sequence[BenchResult], new: Sequence[BenchResult]) -> tuple[Cells, Cells]:
    """Each run's results by board and cell, with the base's rows under their names in the new run."""
    if not all(any(result.cell for result in run) for run in (base, new)):
        # A document that another program wrote may say only what ran, not what was asked for.
        base, new = ([replace(result, cell=_cell_that_ran(result)) for result in run] for run in (base, new))
    before, after = (
        {(result.board, result.cell): result for result in run if result.cell} for run in (base, new)
    )
    names = dict(_renamed(_rows(before), _rows(after)))
    before = {
        (board, replace(cell, model=names.get(cell.model, cell.model))): result
        for (board, cell), result in before.items()
    }
    return before, after


def _cell_that_ran(result: BenchResult) -> Cell | None:
    if result.model is None:
        return None
    backend = result.backend
    return Cell(
        result.model.name, backend.name if backend else "unknown", backend.threads if backend else None
    )


def _rows(cells: Cells) -> dict[str, list[BenchResult]]:
    rows: dict[str, list[BenchResult]] = {}
    for (_, cell), result in cells.items():
        rows.setdefault(cell.model, []).append(result)
    return rows


def _renamed(
    before: dict[str, list[BenchResult]], after: dict[str, list[BenchResult]]
) -> Iterator[tuple[str, str]]:
    """Yield the old and new name of each row that was renamed between two runs.

    A row's name takes in more of its path when a namesake joins the sweep, and less when one leaves.
    """
    gone, added = (
        [name for name in before if name not in after],
        [name for name in after if name not in before],
    )
    for trait in (_hashes, _runtimes):
        pairs = [
            (old, name)
            for old in gone
            for name in added
            if (_shortens(old, name) or _shortens(name, old)) and trait(before[old]) & trait(after[name])
        ]
        for old, name in pairs:
            if sum(old == one or name == other for one, other in pairs) == 1:
                gone.remove(old)
                added.remove(name)
                yield old, name


def _shortens(short: str, long: str) -> bool:
    path = PurePath(long)
    return short in (path.stem, path.name, "/".join(path.parts[-2:]))


def _hashes(row: Sequence[BenchResult]) -> set[str]:
    return {result.model.sha256 for result in row if result.model and result.model.sha256}


def _runtimes(row: Sequence[BenchResult]) -> set[str]:
    return {result.backend.runtime for result in row if result.backend and result.backend.runtime}
