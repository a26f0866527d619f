"""Restart one board, and wait for one to answer."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Sequence

from npufleet.board.command import run_command
from npufleet.board.target import Target
from npufleet.errors import BoardError, HostKeyError, LinkLostError
from npufleet.operations.system.shell import find_programs

_ORDER_TIMEOUT_S = 60.0
_PAUSE_S = 1.0


def reboot_program(target: Target, argv: Sequence[str]) -> list[str]:
    """The command that would restart the board. Raises BoardError if it may not or cannot be restarted."""
    if target.settings.endpoint.local and not target.simulated:
        raise BoardError("this is a local connection, and deploy does not reboot its own computer")
    (program,) = find_programs(target, argv[0])
    if program is None:
        hint = "A simulated board has only the programs under its root." if target.simulated else None
        raise BoardError(f"the board has no program '{argv[0]}'", hint or "Set reboot_command.")
    if target.agent.hello.boot_id is None:
        raise BoardError("the board has no boot id, so nothing could tell that it restarted")
    return [program, *argv[1:]]


def reboot(target: Target, argv: Sequence[str], timeout_s: float, settle_s: float, test: str | None) -> None:
    """Return once the board answers with a new boot id, and `test` succeeds."""
    command, before = reboot_program(target, argv), target.agent.hello.boot_id
    target.report("rebooting")
    # The link, or the command by a signal, may go down with the board.
    with contextlib.suppress(LinkLostError):
        ended = run_command(target, command, _ORDER_TIMEOUT_S)
        if ended.rc is not None and 0 < ended.rc < 128:
            words = ended.stderr.strip() or f"status {ended.rc}"
            raise BoardError(f"`{argv[0]}` failed: {words}", "If it needs root, add `become: true`.")

    def obstacle() -> str | None:
        if target.agent.hello.boot_id == before:
            return "it answers, and has not restarted"
        if test and run_command(target, test, _ORDER_TIMEOUT_S).rc != 0:
            return "it restarted, and test_command fails"
        return None

    target.sleep(settle_s)
    wait_for(target, timeout_s, _PAUSE_S, obstacle)


def wait_for(
    target: Target, timeout_s: float, pause_s: float, obstacle: Callable[[], str | None] = lambda: None
) -> None:
    """Connect afresh until that works and there is no `obstacle`."""
    deadline = time.monotonic() + timeout_s
    while True:
        target.agent.close()
        try:
            target.connect()
            cause = obstacle()
        except HostKeyError:
            raise
        except BoardError as fault:
            cause = fault.message
        if cause is None:
            return
        left_s = deadline - time.monotonic()
        if left_s <= 0:
            raise BoardError(
                f"the board was not ready after {timeout_s:g} s: {cause}", "Read its serial console."
            )
        target.sleep(min(pause_s, left_s))
