"""Progress on stderr: a live line per busy board on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from npufleet.cli.display import display
from npufleet.cli.own_report import prepare_report
from npufleet.cli.terminal import console, inert, say, text, wrapped
from npufleet.events import Event, Listener

if TYPE_CHECKING:
    from rich.progress import TaskID

# Without -v, a log gets these stages at once: they are slow, or disturb the board. It gets any other only
# when that has lasted long.
_NOTABLE = (
    *("compiling", "converting", "quantizing", "waiting", "cooling", "measuring", "load "),
    *("stopping the", "starting the", "undoing", "rebooting"),
)
_LONG_S = 10.0


@contextlib.contextmanager
def progress() -> Iterator[Listener]:
    quiet, verbose = display().quiet, display().verbose
    screen = _Live() if sys.stderr.isatty() and not quiet and not verbose else _Lines(quiet, verbose)
    lock = threading.Lock()
    showing = True
    importing = threading.Thread(target=importlib.import_module, args=["npufleet.cli.grid"], daemon=True)

    def listen(event: Event) -> None:
        with lock:
            # After Ctrl-C, boards' threads outlive the display.
            if showing:
                screen.show(event)
                # From here on this computer mostly waits, so it prepares for the results.
                if event.text.startswith("loading") and importing.ident is None:
                    importing.start()
                    threading.Thread(target=prepare_report, daemon=True).start()

    try:
        yield listen
    finally:
        with lock:
            showing = False
            screen.stop()
        if importing.is_alive():
            importing.join()


class _Lines:
    """Without -v, each of a board's stages is said at most once."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self._quiet, self._verbose = quiet, verbose
        self._stages: dict[str | None, str] = {}
        self._timers: dict[str | None, threading.Timer] = {}
        self._said: set[str] = set()

    def show(self, event: Event) -> None:
        line = _line(event)
        if event.kind == "warning":
            say("warning", line)
        elif not self._quiet and self._stages.get(event.board) != event.text:
            self._stages[event.board] = event.text
            if timer := self._timers.pop(event.board, None):
                timer.cancel()
            if self._verbose:
                self._write(line)
            elif event.text.startswith(_NOTABLE):
                # What follows a colon is a part of that step.
                self._write(line.removesuffix(event.text) + event.text.partition(": ")[0])
            elif event.kind == "stage":
                timer = self._timers[event.board] = threading.Timer(_LONG_S, self._write, [line])
                timer.daemon = True
                timer.start()

    def _write(self, line: str) -> None:
        if self._verbose or line not in self._said:
            self._said.add(line)
            with contextlib.suppress(OSError):
                sys.stderr.write(inert(line) + "\n")

    def stop(self) -> None:
        for timer in self._timers.values():
            timer.cancel()


def _line(event: Event) -> str:
    return f"{event.board}: {event.text}" if event.board else event.text


class _Live:
    """Starts with the first event, so that password prompts come before it."""

    def __init__(self) -> None:
        from rich import progress

        self._bars = progress.Progress(
            progress.SpinnerColumn(finished_text=" "),
            progress.TextColumn("{task.fields[board]}", style="bold", markup=False),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._tasks: dict[str | None, tuple[TaskID, str]] = {}

    def show(self, event: Event) -> None:
        if event.kind == "warning":
            shown = text(wrapped(f"warning: {inert(_line(event))}", self._bars.console.width))
            shown.stylize("yellow", 0, len("warning:"))
            self._bars.console.print(shown, soft_wrap=True)
            return
        self._bars.start()
        task, stage = self._tasks.get(event.board, (None, None))
        if task is not None and stage == event.text:
            self._bars.update(task, completed=event.completed, total=event.total)
            return
        if task is not None:
            self._bars.remove_task(self._tasks.pop(event.board)[0])
        if event.kind == "stage":
            task = self._bars.add_task(
                inert(event.text),
                total=event.total,
                completed=event.completed or 0,
                board=inert(event.board or ""),
            )
            self._tasks[event.board] = task, event.text

    def stop(self) -> None:
        if self._bars.live.is_started:
            self._bars.stop()
