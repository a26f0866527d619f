"""A run's errors and findings: errors first, and each cause once for all the boards that share it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from npufleet.cli.display import display
from npufleet.cli.terminal import say, short_list
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.records import Result

_ORDER = ("error", "warning", "info")
_TARGET = re.compile(r"(?: --target [\w-]+)+")
_ADDRESS = re.compile(r"(?:[\w.-]+@)?(?:\d+(?:\.\d+){3}(?::\d+)?|(?:[\w.-]+|\[[\w:%]+\]):\d{2,5})(?![\w.]\w)")


def show_notes(run: Run[Result]) -> None:
    verbose = display().verbose
    causes: dict[tuple[str, str, str], list[tuple[str | None, Finding]]] = {}
    for board, note in sorted(_notes(run, verbose), key=lambda item: _ORDER.index(item[1].severity)):
        message, hint = note.message, note.hint or ""
        if board and not verbose:
            message, hint = _without_board(message, board), _without_board(hint, board)
        causes.setdefault((note.severity, message, hint), []).append((board, note))
    # Causes that have one fix stand together, above it.
    fixes: dict[tuple[str, str], list[tuple[str, str | None]]] = {}
    for (label, message, hint), notes in causes.items():
        boards = list(dict.fromkeys(board for board, _ in notes if board))
        first = notes[0][1]
        said = first.message if all(note.message == first.message for _, note in notes) else message
        fix = first.hint if all(note.hint == first.hint for _, note in notes) else hint
        said, fix = _with_boards(said, boards), fix and _with_boards(fix, boards)
        who = ", ".join(boards) if verbose else short_list(boards)
        fixes.setdefault((label, _TARGET.sub("", fix or said)), []).append(
            (f"{who}: {said}" if who else said, fix)
        )
    for (label, _), messages in fixes.items():
        for message, _fix in messages[:-1]:
            say(label, message)
        say(label, messages[-1][0], _for_all_targets([fix or "" for _, fix in messages]))


def _for_all_targets(fixes: list[str]) -> str:
    """Join fixes that differ only in their SoC. --target may be repeated."""
    targets = "".join(dict.fromkeys(target for fix in fixes for target in _TARGET.findall(fix)))
    return _TARGET.sub(targets, fixes[0])


def _notes(run: Run[Result], verbose: bool) -> Iterator[tuple[str | None, Finding]]:
    if run.error:
        yield None, Finding("", "error", run.error.message, run.error.hint)
    for result in run.results:
        if result.error and result.error != run.error:
            yield result.board, Finding("", "error", result.error.message, result.error.hint)
    yield from ((None, finding) for finding in run.findings)
    for result in run.results:
        news = [finding for finding in result.findings if _is_news(finding, result)]
        yield from ((result.board, finding) for finding in (result.findings if verbose else _joined(news)))


def _joined(findings: list[Finding]) -> list[Finding]:
    """The warning that the NPU was missed quotes its cause. That stays one message, with the cause's fix."""
    missed = next((finding for finding in findings if finding.code == codes.NPU_NOT_USED), None)
    if missed is None or missed.hint:
        return findings
    quoted = (
        one for one in findings if one is not missed and one.message.removesuffix(".") in missed.message
    )
    cause = next(quoted, None)
    return [
        replace(missed, hint=cause.hint) if cause and finding is missed else finding
        for finding in findings
        if finding is not cause
    ]


def _is_news(finding: Finding, result: Result) -> bool:
    """The screen leaves out what an error repeats, and a model's log noise. The document has both."""
    if result.error and finding.message.removesuffix(".") in result.error.message:
        return False
    is_noise = finding.severity == "info" and finding.code.startswith(codes.LOG_PREFIX)
    return not (is_noise and getattr(result, "model", None))


def _without_board(text: str, board: str) -> str:
    """Blank what sets one board's message apart from another's: its address, and its name in a command."""
    return re.sub(rf"(-b|--board) {re.escape(board)}(?![\w-])", "\\1 \0", _ADDRESS.sub("ADDRESS", text))


def _with_boards(text: str, boards: list[str]) -> str:
    return text.replace(" \0", " " + ",".join(boards))
