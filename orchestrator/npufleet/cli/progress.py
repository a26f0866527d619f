"""Progress on stderr: a live line per busy board on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from npufleet.cli.display import display
from npufleet.cli.own_report import prepare_report
from npufleet.cli.terminal import console, inert, say, text
from npufleet.events import Event, Listener

if TYPE_CHECKING:
    from rich.progress import TaskID

# Every run goes through these. Without -v, a log gets one only when it takes long.
_ROUTINE = ("connecting", "reading facts", "preparing", "uploading", "loading", "running")
_LONG_S = 10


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
    def __init__(self, quiet: bool, verbose: bool) -> None:
        self._quiet, self._verbose = quiet, verbose
        # Each board's stage, and when it is due to be shown.
        self._stages: dict[str | None, tuple[str, float]] = {}

    def show(self, event: Event) -> None:
        line = f"{event.board}: {event.text}" if event.board else event.text
        if event.kind == "warning":
            say("warning", line)
        elif not self._quiet and self._is_due(event):
            with contextlib.suppress(OSError):
                sys.stderr.write(inert(line) + "\n")

    def _is_due(self, event: Event) -> bool:
        now_s = time.monotonic()
        stage, due_s = self._stages.get(event.board, (None, 0.0))
        if stage != event.text:
            waits = not self._verbose and (event.kind == "done" or event.text.startswith(_ROUTINE))
            due_s = now_s + _LONG_S * waits
        is_due = due_s <= now_s
        self._stages[event.board] = event.text, float("inf") if is_due else due_s
        return is_due

    def stop(self) -> None:
        pass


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
            message = f"{event.board}: {event.text}" if event.board else event.text
            self._bars.console.print(text("warning: ", "yellow") + text(message))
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
