"""Progress on stderr: a live line per busy board on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from npufleet.cli.terminal import console, inert, say, text
from npufleet.events import Event, Listener

if TYPE_CHECKING:
    from rich.progress import TaskID


@contextlib.contextmanager
def progress() -> Iterator[Listener]:
    display = _Live() if sys.stderr.isatty() else _Lines()
    lock = threading.Lock()
    showing = True

    def listen(event: Event) -> None:
        with lock:
            # After Ctrl-C, boards' threads outlive the display.
            if showing:
                display.show(event)

    try:
        yield listen
    finally:
        with lock:
            showing = False
            display.stop()


class _Lines:
    def __init__(self) -> None:
        self._stages: dict[str | None, str] = {}
        self._importing = threading.Thread(target=_import_tables, name="imports", daemon=True)

    def show(self, event: Event) -> None:
        # From here on this computer mostly waits, so it prepares for the results.
        if event.text.startswith("loading") and self._importing.ident is None:
            self._importing.start()
        if event.kind == "warning":
            say("warning", f"{event.board}: {event.text}" if event.board else event.text)
        elif self._stages.get(event.board) != event.text:
            self._stages[event.board] = event.text
            with contextlib.suppress(OSError):
                sys.stderr.write(inert(f"{event.board}: {event.text}" if event.board else event.text) + "\n")

    def stop(self) -> None:
        if self._importing.is_alive():
            self._importing.join()


def _import_tables() -> None:
    for name in ("rich.console", "rich.table"):
        importlib.import_module(name)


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
