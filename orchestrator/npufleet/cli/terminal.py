"""The two output streams. What users and boards wrote reaches them only as inert text."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from npufleet.cli.signals import let_finish
from npufleet.errors import DeployError
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.records import Problem, Result

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

# Control characters but the tab and the line feed; those that reorder text; lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"next": "bold", "info": "dim", "warning": "yellow", "error": "bold red"}
_NAMED_BOARDS = 6
_WORD = re.compile(r"(?:`[^`]*`|\S)+")
# Text that has its own layout, or holds a command outside backticks.
_VERBATIM = re.compile(r"\n|\||==|\S  |sudo |: deploy ")


def inert(value: object) -> str:
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], str(value))


def text(value: object, style: str = "") -> Text:
    """A value for a table or a line, with no markup or escape in force."""
    from rich.text import Text

    return Text(inert(value), style)


def console(stderr: bool = False) -> Console:
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    # A file or a pipe has no width to fit.
    width = None if stream.isatty() else 400
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def say(label: str, message: str, hint: str | None = None) -> None:
    """One `next`, `info`, `warning` or `error` on stderr."""
    if not sys.stderr.isatty():
        sys.stderr.write(f"{label}: {inert(message)}\n" + (f"  {inert(hint)}\n" if hint else ""))
        return
    screen = console(stderr=True)
    line = text(wrapped(f"{label}: {inert(message)}", screen.width))
    line.stylize(_STYLES[label], 0, len(label) + 1)
    if hint:
        line += text("\n" + wrapped(f"  {inert(hint)}", screen.width), "cyan")
    screen.print(line, soft_wrap=True)


def wrapped(prose: str, width: int) -> str:
    """Break between words, but never inside a path or a command, which people copy."""
    if _VERBATIM.search(prose):
        return prose
    lines = [prose[: len(prose) - len(prose.lstrip())]]
    for index, word in enumerate(_WORD.findall(prose)):
        if index and len(lines[-1]) + 1 + len(word) > width:
            lines.append(f"  {word}")
        else:
            lines[-1] += f" {word}" if index else word
    return "\n".join(lines)


def show_json(run: Run[Result]) -> None:
    # An interruption from here on would cut this document short, or add a second one.
    let_finish()
    sys.stdout.write(run.to_json() + "\n")
    sys.stdout.flush()


def show_failure(command: str | None, error: DeployError, as_json: bool) -> None:
    """The end of a command that has no results."""
    say("error", error.message, error.hint)
    if as_json:
        problem = Problem(error.message, error.hint)
        show_json(Run(command=command, complete=False, error=problem, exit_code=error.exit_code))


def show_notes(run: Run[Result]) -> None:
    """Findings, then errors. What several boards have in common is said once."""
    notes: dict[tuple[str, str, str | None], list[str | None]] = {}

    def note(board: str | None, findings: Iterable[Finding]) -> None:
        for finding in findings:
            notes.setdefault((finding.severity, finding.message, finding.hint), []).append(board)

    note(None, run.findings)
    for result in run.results:
        note(result.board, (finding for finding in result.findings if _is_news(finding, result)))
    for result in run.results:
        if result.error and result.error != run.error:
            note(result.board, [Finding("", "error", result.error.message, result.error.hint)])
    for (label, message, hint), boards in sorted(
        notes.items(), key=lambda item: list(_STYLES).index(item[0][0])
    ):
        who = board_list([board for board in boards if board is not None])
        say(label, f"{who}: {message}" if who else message, hint)
    if run.error:
        say("error", run.error.message, run.error.hint)


def _is_news(finding: Finding, result: Result) -> bool:
    """The screen leaves out what an error repeats, and a model's log noise. The document has both."""
    if result.error and finding.message.removesuffix(".") in result.error.message:
        return False
    is_noise = finding.severity == "info" and finding.code.startswith(codes.LOG_PREFIX)
    return not (is_noise and getattr(result, "model", None))


def board_list(boards: Iterable[str]) -> str:
    names = list(dict.fromkeys(boards))
    more = len(names) - _NAMED_BOARDS
    return ", ".join(names[:_NAMED_BOARDS]) + (f" and {more} more" if more > 0 else "")
