"""The report that a command leaves in its run's folder."""

from __future__ import annotations

import threading
from pathlib import Path

from npufleet.cli.display import display
from npufleet.cli.terminal import say
from npufleet.errors import DeployError
from npufleet.results.document import Run
from npufleet.results.folder import REPORT
from npufleet.results.records import Result

_PREPARING = threading.Lock()


def prepare_report() -> None:
    """Do what every report needs. A thread may do it ahead of time; a second caller waits for that one."""
    with _PREPARING:
        from PIL import Image

        from npufleet.report import page

        Image.preinit()
        page.template()


def write_own_report(folder: Path, run: Run[Result] | None = None) -> Path | None:
    """For a command that has just saved a run, whose results stand whether or not this works."""
    prepare_report()
    from npufleet.report.writing import write_report
    from npufleet.results.stored import as_stored, read_run

    try:
        # A video's document is long, and reading it back would take more memory than the run did.
        is_long = run and any(getattr(result, "videos", None) for result in run.results)
        write_report(
            [as_stored(run, folder) if run and is_long else read_run(folder)], "html", folder / REPORT
        )
    except DeployError as fault:
        say("warning", f"no report was written: {fault.message}", fault.hint)
        return None
    return folder / REPORT


def point_to_results(folder: Path | None, interrupted: bool = False, run: Run[Result] | None = None) -> None:
    """End a command: write its report, say where that is, and open it if asked."""
    if folder is None:
        if display().open_report:
            say("warning", "there is no report to open, since no run was saved", "Add --out DIR.")
    # Whoever pressed Ctrl-C wants the prompt back.
    elif not interrupted and (report := write_own_report(folder, run)):
        point_to_report(report)
    else:
        say("info", f"results are in {folder}")


def point_to_report(path: Path) -> None:
    say("info", f"the report is {path}")
    open_if_asked(path)


def open_if_asked(path: Path) -> None:
    if display().open_report:
        import webbrowser

        if not webbrowser.open(path.resolve().as_uri()):
            say("warning", f"found no browser to open {path}", "Set BROWSER to your browser's command.")
