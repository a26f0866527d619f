"""`exec`, `copy` and `fetch`."""

from __future__ import annotations

import click

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import Duration, fleet_options
from npufleet.cli.tables import board_cell, show_line, show_table, size, status_cell
from npufleet.cli.terminal import text
from npufleet.results.control import ExecResult, TransferResult
from npufleet.results.document import Run


# As with ssh, what follows the program's name is the program's.
@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--timeout", "timeout_s", type=Duration("s"), help="Kill the command after this long (never).")
@fleet_options(must_be_told=True)
def execute(call: Invocation, words: tuple[str, ...], timeout_s: float | None) -> int:
    """Run COMMAND on each board. Boards with equal output are shown together.

    One word is a line for the board's shell: 'dmesg | tail'. Several are a program and its arguments,
    which arrive exactly as given, with no shell.
    """
    command = words[0] if len(words) == 1 else words
    return call.perform(lambda fleet: fleet.exec(command, timeout_s=timeout_s, out=call.out), _show_exec)


@click.command()
@click.argument("src")
@click.argument("dest")
@click.option("--mode", metavar="MODE", help="The files' mode: 0755, u+x or preserve.")
@click.option("--check", is_flag=True, help="Show what would change, and change nothing.")
@fleet_options(must_be_told=True)
def copy(call: Invocation, src: str, dest: str, mode: str | None, check: bool) -> int:
    """Copy the file or folder SRC to DEST on each board. Only what differs is sent.

    A folder goes inside DEST; with a final slash, only its contents do. Quote a DEST that starts with ~.
    """
    return call.perform(
        lambda fleet: fleet.copy(src, dest, mode=mode, check=check, out=call.out),
        lambda run: _show_transfer(run, "would change" if check else "changed"),
    )


@click.command()
@click.argument("src")
@click.argument("dest")
@fleet_options()
def fetch(call: Invocation, src: str, dest: str) -> int:
    """Copy the file or folder SRC from each board into DEST/BOARD/. Only what differs is fetched."""
    return call.perform(
        lambda fleet: fleet.fetch(src, dest, out=call.out), lambda run: _show_transfer(run, "changed")
    )


def _show_exec(run: Run[ExecResult]) -> None:
    groups: dict[tuple[object, ...], list[ExecResult]] = {}
    for it in run.results:
        groups.setdefault((it.status, it.rc, it.stdout, it.stderr), []).append(it)
    for results in groups.values():
        first = results[0]
        heading = text(", ").join(map(board_cell, results)) + text(": ") + status_cell(first)
        show_line(heading + text(f" (status {first.rc})" if first.rc else ""))
        for output, style in ((first.stdout, ""), (first.stderr, "yellow")):
            if output:
                show_line(text(output.replace("\r\n", "\n").removesuffix("\n"), style))
        if len(groups) > 1:
            show_line("")


def _show_transfer(run: Run[TransferResult], when_changed: str) -> None:
    rows = [
        (
            board_cell(it),
            status_cell(it, when_changed if it.changed else "unchanged"),
            f"{sum(file.changed for file in it.files)} of {len(it.files)}" if it.path else None,
            size(it.moved_bytes),
            it.path,
        )
        for it in run.results
    ]
    show_table(["Board", "Status", ">Files", ">Moved", "Path"], rows)
