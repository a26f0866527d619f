"""`push`, `status` and `rollback`."""

from __future__ import annotations

from collections.abc import Callable

from rich.text import Text

from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    RightAligned,
    backend_cell,
    board_cell,
    milliseconds,
    short_hash,
    show_table,
    size,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import text
from npufleet.operations.releases import ListReleases, Push, Rollback
from npufleet.results.document import Run
from npufleet.results.records import typical_ms
from npufleet.results.releases import PushResult, StatusResult


def show_push(run: Run[PushResult]) -> None:
    columns: dict[str, Callable[[PushResult], object]] = {
        "Board": board_cell,
        RightAligned("Batch"): lambda result: result.batch,
        "Status": _outcome,
        "SHA-256": lambda result: short_hash(result.model.sha256 if result.model else None),
        "Backend": lambda result: backend_cell(result.backend),
        "NPU": lambda result: verdict_cell(result.verify.npu) if result.verify else None,
        "Answer": lambda result: (
            result.verify.agreement.verdict if result.verify and result.verify.agreement else None
        ),
        RightAligned("ms"): lambda result: (
            milliseconds(typical_ms(result.verify.timing)) if result.verify else None
        ),
        RightAligned("Sent"): lambda result: None if result.check else size(result.sent_bytes),
        "Path": lambda result: None if result.rollout else result.path,
    }
    filled = {
        name: cell
        for name, cell in columns.items()
        if any(cell(result) is not None for result in run.results)
    }
    show_table(list(filled), [[cell(result) for cell in filled.values()] for result in run.results])


def _outcome(result: PushResult) -> Text:
    if result.rollout is None:
        changed = "would change" if result.check else "changed"
        return status_cell(result, changed if result.changed else "unchanged")
    words = result.rollout.replace("-", " ")
    if result.status in ("ok", "skipped"):
        return text(words, "green" if result.status == "ok" else "yellow")
    return status_cell(result) + text(f", {words}")


def _show_status(run: Run[StatusResult]) -> None:
    rows: list[tuple[object, ...]] = []
    for result in run.results:
        if not result.models:
            rows.append((board_cell(result), status_cell(result, "no releases")))
        for release in result.models:
            digest = short_hash(release.sha256) if release.intact else text("damaged", "bold red")
            if release.intact and release.name in result.drifted:
                digest = text(f"{digest} (drifted)", "yellow")
            earlier = "\n".join(before[:12] for before in release.history) or None
            rows.append((board_cell(result), release.name, digest, release.backend, earlier, release.path))
    show_table(["Board", "Release", "SHA-256", "Backend", "Before it", "Path"], rows)


push = OperationCommand(Push, show_push)
status = OperationCommand(ListReleases, _show_status)
rollback = OperationCommand(Rollback, show_push)
