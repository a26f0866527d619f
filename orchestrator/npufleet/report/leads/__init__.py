"""What each command's page opens with: its answer in plain words, then the pictures that show it."""

from __future__ import annotations

from collections.abc import Callable

from npufleet.report.leads import bisect, compare, convert, evaluate, pipeline, play, releases, run, verify
from npufleet.report.leads.records import Lead
from npufleet.results.document import Run
from npufleet.results.stored import StoredResult

_LEADS: dict[str | None, Callable[[Run[StoredResult]], Lead]] = {
    "bisect": bisect.lead,
    "compare": compare.lead,
    "convert": convert.lead,
    "demo": run.lead,
    "eval": evaluate.lead,
    "pipeline": pipeline.lead,
    "play": play.lead,
    "push": releases.lead,
    "rollback": releases.lead,
    "run": run.lead,
    "sync": releases.lead,
    "verify": verify.lead,
}


def lead_of(stored: Run[StoredResult]) -> Lead:
    """Any other command gets an empty lead, as does a document whose fields are not its command's."""
    if stored.command not in _LEADS or not stored.results:
        return Lead()
    try:
        return _LEADS[stored.command](stored)
    except ValueError:
        return Lead()
