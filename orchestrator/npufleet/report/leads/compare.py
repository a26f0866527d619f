"""The lead of `compare`: whether anything regressed, and what changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from npufleet.grouping import grouped
from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead, as_record, field_names
from npufleet.report.tables import (
    Field,
    board_field,
    changes,
    number,
    outcome_field,
    word,
)
from npufleet.results.board_comparison import BoardComparison
from npufleet.results.comparison import Comparison
from npufleet.results.document import Run
from npufleet.results.evaluation import METRIC_NAMES
from npufleet.results.stored import StoredResult
from npufleet.text.names import file_name
from npufleet.text.words import plural


def lead(run: Run[StoredResult]) -> Lead:
    pairs: Sequence[Comparison | BoardComparison]
    if any(result.cell for result in run.results):
        pairs = cells = [as_record(Comparison, result) for result in run.results]
        summaries = [changes(cells)]
    else:
        pairs = boards = [as_record(BoardComparison, result) for result in run.results]
        summaries = wording.tables_of(
            ("Changes", [row for pair in boards for row in _rows(pair)], ""),
            ("Photos that changed", _photo_rows(boards), "Those that are not listed gave the same answer."),
        )
    since = f" since {file_name(str(run.options['base']))}" if "base" in run.options else ""
    is_calm = all(pair.outcome not in ("changed", "noisy") for pair in pairs)
    return Lead(
        sentence=tally(pairs, since),
        tone="failed" if any(pair.status == "failed" for pair in pairs) else "ok" if is_calm else "warning",
        panels=wording.problem_panels(pairs),
        summaries=summaries,
        covers=field_names(Comparison) | field_names(BoardComparison),
    )


def tally(pairs: Sequence[Comparison | BoardComparison], scope: str) -> str:
    """Count the regressions and each outcome. `scope` says since when, or at which threshold."""
    unit = "board" if any(isinstance(pair, BoardComparison) for pair in pairs) else "cell"
    outcomes = Counter(pair.outcome for pair in pairs)
    counts = ", ".join(f"{plural(count, unit)} {name}" for name, count in outcomes.items())
    regressions = sum(pair.status == "failed" for pair in pairs)
    return f"{plural(regressions, 'regression') if regressions else 'No regression'}{scope}: {counts}."


def _rows(pair: BoardComparison) -> Iterator[dict[str, Field]]:
    changed = sum(photo.outcome != "same" for photo in pair.photos or ())
    for score in pair.scores or [None]:
        yield {
            "Board": board_field(pair),
            "Outcome": outcome_field(pair.outcome, pair.status),
            "Backend": word(pair.backend_name),
            "Metric": word(score and METRIC_NAMES.get(score.metric, score.metric)),
            "Base": number(score.base if score else None, "{:.3f}"),
            "New": number(score.new if score else None, "{:.3f}"),
            "Change": number(score.change if score else None, "{:+.3f}"),
            "Photos that differ": word(f"{changed} of {len(pair.photos)}" if pair.photos else None),
            "What else changed": word("; ".join(map(str, pair.differences))),
        }


def _photo_rows(pairs: Sequence[BoardComparison]) -> list[dict[str, Field]]:
    entries = [(pair, photo) for pair in pairs for photo in pair.photos or () if photo.outcome != "same"]
    return [
        {
            "Photo": word(file_name(photo.input), "name"),
            "Boards": wording.joined([board_field(pair) for pair, _ in group]),
            "What changed": word(", ".join(photo.changes) or photo.outcome),
        }
        for group in grouped(entries, lambda entry: entry[1])
        for _, photo in group[:1]
    ]
