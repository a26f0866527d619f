"""The two output streams. What users and boards wrote reaches them only as inert text."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, TextIO

from npufleet.cli.display import display
from npufleet.cli.signals import let_finish
from npufleet.commands import COMMANDS
from npufleet.errors import DeployError
from npufleet.results.document import Run, document_pieces
from npufleet.results.records import Problem, Result
from npufleet.text.fixes import fix_lines

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

# Control characters but the tab and the line feed; those that reorder text; lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_STYLES = {"next": "bold", "info": "dim", "warning": "yellow", "error": "bold red"}
_ENDLESS_WIDTH = 400
# Below this width, a continued command would be a word on each line.
_NARROWEST_COMMAND = 30
_WORD = re.compile(r"(?:`[^`]*`|\S)+")
_COMMAND = re.compile(r"`(deploy [^`]*)`[.,;]?")
# A flag stays with its value.
_SHELL_WORD = re.compile(r"""(?:-[\w-]+ (?!-))?(?:'[^']*'|"[^"]*"|\S)+""")
# Text that has its own layout, or holds a command outside backticks.
_VERBATIM = re.compile(rf"\n|\||==|\S  |sudo |: deploy (?:{'|'.join(COMMANDS)})\b")
_QUOTED = re.compile(r"`[^`\n]*`")
_STEP_NUMBER = re.compile(r" *(?:\d+\. )?")
# A command that has no room after this word stands below it as a block.
_LEAD_IN = re.compile(r".*\b(?:[Rr]un|Try)")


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
    width = None if has_width(stream) else _ENDLESS_WIDTH
    return Console(file=stream, width=width, markup=False, emoji=False, highlight=False)


def has_width(stream: TextIO) -> bool:
    """A file or a pipe has no width to fit, unless COLUMNS gives it one."""
    return stream.isatty() or re.fullmatch("[1-9][0-9]*", os.environ.get("COLUMNS", "")) is not None


def say(label: str, message: str, hint: str | None = None) -> None:
    """One `next`, `info`, `warning` or `error` on stderr."""
    if label in ("next", "info") and display().quiet:
        return
    lines = [f"{label}: {inert(message)}", *(f"  {line}" for line in fix_lines(inert(hint or "")))]
    if not has_width(sys.stderr):
        sys.stderr.write("".join(f"{line}\n" for line in lines))
        return
    screen = console(stderr=True)
    shown = text(wrapped(lines[0], screen.width))
    shown.stylize(_STYLES[label], 0, len(label) + 1)
    for line in lines[1:]:
        shown += text("\n" + hanging(line, screen.width), "cyan")
    screen.print(shown, soft_wrap=True)


def hanging(line: str, width: int) -> str:
    """Wrap a line under its own first word, or that after its number if it is a step."""
    return wrapped(line, width, " " * len(_STEP_NUMBER.findall(line)[0]))


def wrapped(prose: str, width: int, indent: str = "  ") -> str:
    """Break between words, but never inside a path or a command, which people copy."""
    if _VERBATIM.search(_QUOTED.sub("``", prose)):
        return prose
    lines = [prose[: len(prose) - len(prose.lstrip())]]
    for word in _WORD.findall(prose):
        before = f"{lines[-1]} " if _LEAD_IN.fullmatch(lines[-1]) else indent
        if len(before + word) > width >= _NARROWEST_COMMAND and (command := _COMMAND.fullmatch(word)):
            lines += [*_continued(command[1], width, indent + "  "), indent]
        elif not lines[-1].strip():
            lines[-1] += word
        elif len(lines[-1]) + 1 + len(word) > width:
            lines.append(indent + word)
        else:
            lines[-1] += f" {word}"
    return "\n".join(line for line in lines if line.strip())


def _continued(command: str, width: int, indent: str) -> list[str]:
    """A long command on lines of its own, which a shell joins again."""
    first, *rest = _SHELL_WORD.findall(command)
    lines = [indent + first]
    for word in rest:
        if len(f"{lines[-1]} {word} \\") > width:
            lines[-1:] = [f"{lines[-1]} \\", f"{indent}  {word}"]
        else:
            lines[-1] += f" {word}"
    return lines


def show_json(run: Run[Result]) -> None:
    # An interruption from here on would cut this document short, or add a second one.
    let_finish()
    sys.stdout.writelines(document_pieces(run))
    sys.stdout.write("\n")
    sys.stdout.flush()


def show_failure(command: str | None, error: DeployError, as_json: bool) -> None:
    """The end of a command that has no results."""
    say("error", error.message, error.hint)
    if as_json:
        problem = Problem(error.message, error.hint)
        show_json(Run(command=command, complete=False, error=problem, exit_code=error.exit_code))
