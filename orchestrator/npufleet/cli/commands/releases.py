"""`push`, `status`, `rollback`, `remove` and `sync`."""

from __future__ import annotations

from collections.abc import Callable

from rich.text import Text

from npufleet.cli.display import display
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    RightAligned,
    backend_cell,
    board_cell,
    milliseconds,
    short_hash,
    show_line,
    show_paths,
    show_prose,
    show_table,
    size,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import console, text
from npufleet.operations.releases import ListReleases, Push, Remove, Rollback, Sync
from npufleet.results.document import Run
from npufleet.results.records import typical_ms
from npufleet.results.releases import Origin, PushResult, Release, RemoveResult, StatusResult, SyncResult
from npufleet.text.names import short_path
from npufleet.text.words import short_list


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
    rows = [[cell(result) for cell in columns.values()] for result in run.results]
    show_table(list(columns), rows, spare=("Sent", "ms", "Backend", "SHA-256"))


def _outcome(result: PushResult) -> Text:
    if result.rollout is None:
        changed = "would change" if result.check else "changed"
        return status_cell(result, changed if result.changed else "unchanged")
    # "Not started" would read as said of the application.
    words = "not switched" if result.rollout == "not-started" else result.rollout.replace("-", " ")
    if result.status == "skipped":
        return text(words, "yellow")
    if result.status == "ok":
        return status_cell(result, words)
    return status_cell(result) + text(f", {words}")


def _show_status(run: Run[StatusResult]) -> None:
    rows: list[tuple[object, ...]] = []
    for result in run.results:
        if not result.models:
            rows.append((board_cell(result), status_cell(result, "no releases"), *[None] * 4))
        for release in result.models:
            digest = short_hash(release.sha256) if release.intact else text("damaged", "bold red")
            if release.intact and release.name in result.drifted:
                digest = text(f"{digest} (drifted)", "yellow")
            earlier = "\n".join(before[:12] for before in release.history) or None
            rows.append(
                (board_cell(result), status_cell(result), release.name, digest, release.backend, earlier)
            )
    headings = ["Board", "Status", "Release", "SHA-256", "Backend", "Before it"]
    show_table(headings, rows, spare=("Backend", "Before it"))


def _show_releases(run: Run[StatusResult]) -> None:
    """Say where each release came from and where it lies. The boards of one push share their lines."""
    pushes: dict[tuple[str, Origin], list[tuple[str, Release]]] = {}
    for result in run.results:
        for release in result.models:
            pushes.setdefault((release.name, release.origin or Origin()), []).append(
                (str(result.board), release)
            )
    room = console().width - len("  from ")
    for (name, origin), holders in sorted(pushes.items(), key=lambda push: push[0][0]):
        who = "@".join(filter(None, (origin.user, origin.host)))
        when = (origin.pushed or "")[:16].replace("T", " ")
        synced = f" (synced from {origin.synced_from})" if origin.synced_from else ""
        show_prose(f"{name} on {short_list(board for board, _ in holders)}{synced}", "bold")
        for line in (
            origin.file and f"from {origin.file if display().verbose else short_path(origin.file, room)}",
            who and f"pushed by {who}, {when} UTC",
            origin.note and f"note: {origin.note}",
        ):
            if line:
                show_prose(line, indent="  ")
        show_paths("  path", [(board, release.path) for board, release in holders if release.path])
        show_line("")


def _show_removal(run: Run[RemoveResult]) -> None:
    rows = []
    for result in run.results:
        done = "would remove" if result.check else "removed"
        rows.append(
            (board_cell(result), result.name, status_cell(result, done if result.changed else "not there"))
        )
    show_table(["Board", "Release", "Status"], rows)


def _show_sync(run: Run[SyncResult]) -> None:
    rows = []
    for result in run.results:
        name, digest = (result.model.name, result.model.sha256) if result.model else (None, None)
        rows.append((board_cell(result), name, _outcome(result), short_hash(digest), result.peer))
    show_table(["Board", "Release", "Status", "SHA-256", "From"], rows, spare=("SHA-256",))


push = OperationCommand(Push, show_push)
status = OperationCommand(ListReleases, _show_status, _show_releases)
rollback = OperationCommand(Rollback, show_push)
remove = OperationCommand(Remove, _show_removal)
sync = OperationCommand(Sync, _show_sync)
