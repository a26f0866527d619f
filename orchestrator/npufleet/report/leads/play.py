"""The lead of `play`: which boards came through, why the others did not, and the recap."""

from __future__ import annotations

from dataclasses import asdict

from npufleet.report.leads import wording
from npufleet.report.leads.records import Lead, as_record
from npufleet.report.tables import Field, board_field, number, status_field
from npufleet.results.document import Run
from npufleet.results.play import PlayResult
from npufleet.results.stored import StoredResult
from npufleet.text.words import plural


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(PlayResult, result) for result in run.results]
    finished = sum(result.status == "ok" for result in results)
    changed = wording.listed(result.board for result in results if result.changed)
    sentences = [
        f"{finished} of {plural(len(results), 'board')} finished the playbook.",
        *wording.mishaps(results),
        *[f"It changed {changed}."] * bool(changed),
    ]
    return Lead(
        sentence=" ".join(sentences),
        tone="ok" if finished == len(results) else "failed",
        panels=wording.problem_panels(results),
        summaries=wording.tables_of(("Recap", list(map(_row, results)), "Counts of tasks.")),
        covers=("changed", "recap"),
    )


def _row(result: PlayResult) -> dict[str, Field]:
    counts = {name.capitalize(): number(count, "{}") for name, count in asdict(result.recap).items()}
    return {"Board": board_field(result), "Status": status_field(result), **counts}
