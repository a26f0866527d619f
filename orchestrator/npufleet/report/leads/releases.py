"""The lead of `push`, `rollback` and `sync`: what became of each board, and a rollout's checks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from npufleet.report.leads import verify, wording
from npufleet.report.leads.records import Lead, as_record, field_names
from npufleet.report.tables import Field, board_field, number, status_field, word
from npufleet.results.document import Run
from npufleet.results.records import missed_npu
from npufleet.results.releases import SyncResult
from npufleet.results.stored import StoredResult

# For each outcome: a sentence about its boards, and its tone. The gravest goes first.
_OUTCOMES = {
    "not-undone": ("The new release could not be removed again from {}.", "failed"),
    "unknown": ("Which release is current on {} is not known.", "failed"),
    "rejected": ("The new release was rejected on {}.", "failed"),
    "undone": ("It was removed again from {}.", "warning"),
    "superseded": ("Another push has replaced it on {}.", "warning"),
    "not-started": ("The rollout did not reach {}.", "skipped"),
    "switched": ("The new release is current on {}.", "ok"),
    "changed": ("The release changed on {}.", "ok"),
    "would-change": ("The release would change on {}.", "ok"),
    "unchanged": ("Nothing changed on {}.", "ok"),
}


def lead(run: Run[StoredResult]) -> Lead:
    results = [as_record(SyncResult, result) for result in run.results]
    checks = verify.rollout_checks(run)
    told = {board.text for panel in checks.panels if panel.problem for board in panel.boards}
    missed = wording.listed(result.board for result in results if missed_npu(result))
    sentences = [*_sentences(results), *[f"It misses the NPU of {missed}."] * bool(missed)]
    has_failed = any(result.status != "ok" for result in results)
    return replace(
        checks,
        sentence=" ".join(sentences),
        tone="failed" if has_failed else "warning" if missed else "ok",
        panels=[
            *checks.panels,
            *wording.problem_panels([one for one in results if one.board not in told]),
        ],
        summaries=wording.tables_of(("Releases", list(map(_row, results)), "")),
        covers={*checks.covers, *field_names(SyncResult)},
    )


def _outcome(result: SyncResult) -> str | None:
    if result.rollout or result.status != "ok":
        return result.rollout
    return "unchanged" if not result.changed else "would-change" if result.check else "changed"


def _sentences(results: Sequence[SyncResult]) -> list[str]:
    told = [
        sentence.format(boards)
        for outcome, (sentence, _) in _OUTCOMES.items()
        if (boards := wording.listed(one.board for one in results if _outcome(one) == outcome))
    ]
    return [*wording.mishaps([result for result in results if not _outcome(result)]), *told]


def _row(result: SyncResult) -> dict[str, Field]:
    outcome = _outcome(result)
    return {
        "Board": board_field(result),
        "Batch": number(result.batch, "{}"),
        "Outcome": word(outcome.replace("-", " "), _OUTCOMES[outcome][1])
        if outcome
        else status_field(result),
        "Release": word(result.model and result.model.name),
        "SHA-256": word(result.model and (result.model.sha256 or "")[:12], "code"),
        "Backend": Field(result.backend.name, note="NPU missed" * missed_npu(result))
        if result.backend
        else Field(),
        "Sent, kB": number(None if result.sent_bytes is None else result.sent_bytes / 1e3, "{:.0f}"),
        "Taken from": word(result.peer),
        "Path": word(result.path if result.status == "ok" else None),
    }
