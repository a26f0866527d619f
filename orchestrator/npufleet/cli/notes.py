"""A run's errors and findings: errors first, and each cause once for all the boards that share it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from npufleet.cli.display import display
from npufleet.cli.terminal import say
from npufleet.report.causes import by_cause
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.records import Result
from npufleet.text.words import short_list

_ORDER = ("error", "warning", "info")
_TARGET = re.compile(r"(?: --target [\w-]+)+")
# The summary gives that figure for each board.
_SPEED_UP = re.compile(r" \([\d.]+x\)$")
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
        fix = fix and fix.replace(f"`{os.path.expanduser('~/.cache/')}", "`~/.cache/")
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
    told: list[tuple[str | None, Finding]] = []
    for result in run.results:
        error = result.error if result.error != run.error else None
        notes = [Finding("", "error", error.message, error.hint)] if error else []
        notes += result.findings
        told += [(result.board, note) for note in (notes if verbose else by_cause(notes, result))]
    # The boards' errors, which have no code, come before what followed from them.
    yield from ((board, note) for board, note in told if not note.code)
    yield from ((None, finding) for finding in run.findings)
    yield from ((board, note) for board, note in told if note.code)


def without_address(text: str) -> str:
    return _ADDRESS.sub("ADDRESS", text)


def _without_board(text: str, board: str) -> str:
    """Blank what sets one board's message apart from another's: its address, its name and its speed-up."""
    text = _SPEED_UP.sub("", without_address(text)).replace(f"/{board}/", "/BOARD/")
    return re.sub(rf"(-b|--board) {re.escape(board)}(?![\w-])", "\\1 \0", text)


def _with_boards(text: str, boards: list[str]) -> str:
    return text.replace(" \0", " " + ",".join(boards))
