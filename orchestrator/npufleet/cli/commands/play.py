"""`play`."""

from __future__ import annotations

import contextlib
import inspect
import json
import threading
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import click
from rich.text import Text

from npufleet.cli.commands import find_command
from npufleet.cli.display import display
from npufleet.cli.invocation import Invocation, login_parameters
from npufleet.cli.notes import show_notes
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.options import output_options, parameters, take
from npufleet.cli.own_report import write_own_report
from npufleet.cli.progress import progress
from npufleet.cli.tables import board_cell
from npufleet.cli.terminal import console, hanging, say, text, wrapped
from npufleet.events import Event, Listener
from npufleet.playbook import PlayListener, PlayOptions, TaskLine, run_playbook
from npufleet.results.document import Interrupted, Run
from npufleet.results.play import PlayResult
from npufleet.text.fixes import fix_lines

_STYLES = {
    "ok": "green",
    "changed": "yellow",
    "skipping": "cyan",
    "skipped": "cyan",
    "retrying": "dim",
    "failed": "bold red",
    "unreachable": "red",
    "rescued": "green",
    "ignored": "magenta",
}
_ROUTINE = ("changed", "failed", "msg", "assertion", "evaluated_to", "failed_when_result", "attempts")
_HEADING_WIDTH = 79
_SHOWN_LINES = 20


@click.command(
    params=[*parameters(PlayOptions), *login_parameters(), *output_options(has_own_verbose=True)],
    help=inspect.getdoc(PlayOptions),
)
def play(**values: Any) -> int:
    call = Invocation.take(values)
    options = take(PlayOptions, values)
    options.boards = call.login.boards
    display().verbose = bool(options.verbosity)
    screen = _Screen(call.as_json, options.verbosity)
    try:
        # There is always a localhost, so a playbook for it alone needs no inventory.
        run = run_playbook(call.executor(screen.event, ["localhost"]), options, call.out, screen)
    except Interrupted as interrupted:
        run = interrupted.run  # type: ignore[assignment]
    screen.recap(run)
    if options.syntax_check:
        say("info", f"found no fault in {options.playbook}")
    return call.present(run, lambda run: None)


class _Screen(PlayListener):
    """The account of a run, laid out as Ansible's is. With --json it goes to stderr."""

    def __init__(self, as_json: bool, verbosity: int) -> None:
        self._console = console(stderr=as_json)
        self._as_json = as_json
        self._verbosity = verbosity
        self._quiet = display().quiet
        # With -q, a heading waits for a line that is worth showing.
        self._heading: Text | None = None
        self._lock = threading.Lock()
        self._progress: Listener | None = None
        self._ended = False

    def heading(self, kind: str, name: str) -> None:
        title = wrapped(f"{kind} [{name}]" if name else kind, self._console.width - len(" ***")) + " "
        stars = min(_HEADING_WIDTH, self._console.width) - len(title.rpartition("\n")[2])
        heading = text(f"\n{title}", "bold") + text("*" * max(3, stars), "dim")
        if self._quiet:
            self._heading = heading
        else:
            self._print(heading)

    def note(self, message: str) -> None:
        if not self._quiet:
            self._print(text(wrapped(message, self._console.width), "cyan"))

    def line(self, line: TaskLine) -> None:
        if self._quiet and line.status not in ("failed", "unreachable"):
            return
        who = f"[{line.board} -> {line.delegate}]" if line.delegate else f"[{line.board}]"
        shown = text(f"{line.status}: {who}", _STYLES[line.status])
        shown += text(" (simulated)" if line.simulated and not line.delegate else "", "magenta")
        shown += text("" if line.item is None else f" (item={line.item})")
        details = self._details(line)
        shown += text(self._beside(shown, details))
        self._print(shown + text("\n...ignoring" if line.ignored else "", "magenta"))

    def _beside(self, start: Text, details: str) -> str:
        """The details follow the line's start. A first line that has no room there goes below it."""
        if not details:
            return ""
        width, lines = self._console.width, details.split("\n")
        beside = f" {lines.pop(0)}" if len(f"{start.plain} => {lines[0]}") <= width else ""
        below = (f"    {line}" for line in lines)
        return "\n".join(
            [f" =>{beside}", *(hanging(line, width) if len(line) > width else line for line in below)]
        )

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        with progress() as self._progress:
            try:
                yield
            finally:
                self._progress = None

    def event(self, event: Event) -> None:
        if listener := self._progress:
            if event.kind == "warning" or console(stderr=True).is_terminal:
                listener(event)
        elif event.kind == "warning":
            say("warning", event.text)

    def measured(self, run: Run[Any]) -> None:
        command = find_command(run.command or "")
        if isinstance(command, OperationCommand) and not self._as_json and not self._quiet:
            if command.details:
                command.details(run)
            command.show(run)
        if run.folder:
            write_own_report(run.folder)
        # Each board's error follows in its own line.
        show_notes(
            replace(run, error=None, results=tuple(replace(result, error=None) for result in run.results))
        )

    def recap(self, run: Run[PlayResult]) -> None:
        if run.results:
            self.heading("PLAY RECAP", "")
        width = max((len(board_cell(result)) for result in run.results), default=0)
        counts = [asdict(result.recap) for result in run.results]
        names = list(counts[0]) if counts else []
        if width + 2 + sum(len(name) + 5 for name in names) > self._console.width:
            names = [name for name in names if name in ("ok", "failed") or any(one[name] for one in counts)]
        for result, counted in zip(run.results, counts, strict=True):
            shown = board_cell(result) + text(" " * (width - len(board_cell(result))) + " :")
            for name in names:
                shown += text(f" {name}={counted[name]:<3}", _STYLES[name] if counted[name] else "")
            shown.rstrip()
            self._print(shown)
        # After Ctrl-C, boards' threads outlive the run.
        self._ended = True

    def _details(self, line: TaskLine) -> str:
        result = line.result
        if self._verbosity and line.status != "retrying":
            return _as_text(result)
        if line.status in ("failed", "unreachable", "retrying"):
            parts = [_as_text(result.get("msg", "")), *fix_lines(str(result.get("hint") or ""))]
            parts += [f"{name}: {_tail(result[name])}" for name in ("stdout", "stderr") if result.get(name)]
            return "\n".join(filter(None, parts))
        if line.always_shown and line.status != "skipping":
            shown = [f"{name}: {_as_text(value)}" for name, value in result.items() if name not in _ROUTINE]
            return "\n".join(shown) or _as_text(result.get("msg", ""))
        return "\n".join(
            finding["message"] for finding in result.get("findings", ()) if finding["code"] == "not-fetched"
        )

    def _print(self, line: Text) -> None:
        with self._lock:
            if not self._ended:
                for shown in filter(None, (self._heading, line)):
                    self._console.print(shown, soft_wrap=True)
                self._heading = None


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)


def _tail(output: str) -> str:
    lines = str(output).splitlines()
    left_out = (
        [f"({len(lines) - _SHOWN_LINES} earlier lines; -v shows them)"] if len(lines) > _SHOWN_LINES else []
    )
    return "\n".join(left_out + lines[-_SHOWN_LINES:])
