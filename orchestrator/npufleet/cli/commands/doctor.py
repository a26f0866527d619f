"""`doctor`."""

from __future__ import annotations

import sys
from dataclasses import replace

import click
from rich.text import Text

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import Duration, fleet_options
from npufleet.cli.tables import board_cell, show_line, show_table, status_cell
from npufleet.cli.terminal import text
from npufleet.errors import UsageError
from npufleet.results.diagnosis import UNTESTED, DoctorResult
from npufleet.results.document import Run
from npufleet.results.findings import Finding

_STYLES = {"ok": "green", "warning": "yellow", "failed": "bold red", "error": "bold red"}
# What a bare --bundle stands for. No path holds this character.
_IN_FOLDER = "\0"
_IN_FULL = 3


@click.command()
@click.option("--log", metavar="FILE", help="Explain this log instead; - is stdin. It needs no board.")
@click.option(
    "--bundle",
    is_flag=False,
    flag_value=_IN_FOLDER,
    metavar="[FILE]",
    help="Write a ZIP archive for support, free of secrets (bundle.zip in the run's folder).",
)
@click.option(
    "--timeout", "timeout_s", type=Duration("s"), help="The deadline for each step of the model (2m)."
)
@fleet_options()
def doctor(call: Invocation, log: str | None, bundle: str | None, timeout_s: float | None) -> int:
    """Check boards from the connection up, ending with a small built-in model on the NPU.

    Each failure comes with its fix. No release changes.
    """
    if log is None:
        wanted = bundle == _IN_FOLDER or (False if bundle is None else bundle)
        run = call.outcome(lambda fleet: fleet.doctor(bundle=wanted, timeout_s=timeout_s, out=call.out))
        show = _show_boards
    elif bundle is not None or call.board:
        raise UsageError(
            "--log reads a file, and no board", "Leave out --board and --bundle, or run it twice."
        )
    else:
        from npufleet.fleet import Fleet

        run, show = Fleet.explain_log(sys.stdin.buffer if log == "-" else log, out=call.out), _show_log
    if call.as_json:
        return call.present(run, show)
    # The tables say what the notes would repeat, but an untested NPU is too easily missed in them.
    rest = tuple(replace(it, error=None, findings=_untested(it)) if it.checks else it for it in run.results)
    return call.present(replace(run, results=rest), lambda _: show(run))


def _untested(result: DoctorResult) -> tuple[Finding, ...]:
    return tuple(it for it in result.findings if it.code == UNTESTED and result.status == "ok")


def _show_boards(run: Run[DoctorResult]) -> None:
    """A few boards get every row; a fleet gets those that need attention."""
    brief = len(run.results) > _IN_FULL
    for result in run.results:
        checks = [it for it in result.checks if not brief or it.status != "ok"]
        passed = f" ({len(result.checks) - len(checks)} checks passed)" if brief else ""
        untested = ", but the NPU was not tested" if result.status == "ok" and _untested(result) else ""
        show_line(Text.assemble(board_cell(result), ": ", status_cell(result), (untested, "yellow"), passed))
        if checks:
            show_table(
                ["Check", "Status", "Found"],
                [(it.name, _status(it.status), _told(it.message, it.hint)) for it in checks],
            )


def _show_log(run: Run[DoctorResult]) -> None:
    (result,) = run.results
    if result.findings:
        show_table(
            ["Kind", "Line, and what it means"],
            [(_status(it.severity), _told(it.message, it.hint)) for it in result.findings],
        )
    else:
        show_line("No line of this log is a known one.")
    for check in result.checks:
        show_line(_told(f"Did the NPU run it? {check.message[:1].upper()}{check.message[1:]}.", check.hint))


def _status(status: str) -> Text:
    return text(status, _STYLES.get(status, "dim"))


def _told(message: str, hint: str | None) -> Text:
    return text(message) + text(f"\n{hint}", "cyan") if hint else text(message)
