"""Which boards' releases differ from the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from npufleet.results.findings import Finding
from npufleet.results.releases import StatusResult
from npufleet.text.words import plural


def with_drift(results: Sequence[StatusResult]) -> list[StatusResult]:
    """Mark the boards that differ. Per-SoC variants count as one model; unreached boards do not count."""
    held = {
        result.board: {model.name: model.pushed_sha256 or "damaged" for model in result.models}
        for result in results
        if result.status == "ok"
    }
    drift: dict[str | None, dict[str, Finding]] = {board: {} for board in held}
    for name in sorted({name for models in held.values() for name in models}):
        counts = Counter(models[name] for models in held.values() if name in models)
        (usual, most), *others = counts.most_common()
        tied = bool(others) and others[0][1] == most
        for board, models in held.items():
            if name not in models:
                # A release that most boards lack is one that only some need.
                message = (
                    f"lacks '{name}', which is on {plural(counts.total(), 'other board')}"
                    if 2 * counts.total() > len(held)
                    else None
                )
            elif tied:
                message = f"'{name}' is {models[name][:12]}, and no version is the most common"
            else:
                message = (
                    None
                    if models[name] == usual
                    else f"'{name}' is {models[name][:12]}, where {most} other boards have {usual[:12]}"
                )
            if message:
                drift[board][name] = Finding(
                    "drift", "warning", message, "Push the version that you want to all of them."
                )
    return [
        replace(result, drifted=tuple(found), findings=(*result.findings, *found.values()))
        if (found := drift.get(result.board))
        else result
        for result in results
    ]
