"""A user's command on one board."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from npufleet.board.agent import checked
from npufleet.board.command import Completed, run_command
from npufleet.board.target import Target
from npufleet.errors import AgentError
from npufleet.results.control import ExecResult
from npufleet.results.records import Problem

# What a shell gives for a program that it cannot find.
_NOT_FOUND = 127


@dataclass(frozen=True)
class Guarded:
    """`spared` says why the command was not needed. With neither field, it would have run."""

    spared: str | None = None
    completed: Completed | None = None


def execute(target: Target, command: str | Sequence[str], timeout_s: float | None) -> ExecResult:
    target.report("running")
    try:
        ended = run_command(target, command, timeout_s)
    except AgentError as fault:
        if fault.code != "not-started":
            raise
        hint = "Several words are a program and its arguments. For a shell line, quote it as one."
        problem = Problem(fault.message, hint)
        return ExecResult(
            board=target.name, status="failed", error=problem, rc=_NOT_FOUND, stdout="", stderr=""
        )
    cause = complaint(ended, timeout_s)
    return ExecResult(
        board=target.name,
        status="failed" if cause else "ok",
        error=Problem(cause) if cause else None,
        rc=ended.rc,
        stdout=ended.stdout,
        stderr=ended.stderr,
        elapsed_s=ended.elapsed_s,
    )


def run_guarded(
    target: Target,
    argv: Sequence[str],
    *,
    timeout_s: float | None,
    env: Mapping[str, str],
    cwd: str | None,
    stdin: bytes,
    creates: str | None,
    removes: str | None,
    expand: bool,
    check: bool,
) -> Guarded:
    """Test the guards and run the program, in one round trip. `expand` covers `~` and `$NAME` in `argv`."""
    guards = {"creates": creates, "removes": removes, "expand": expand, "check": check}
    reply = target.agent.call(
        "admin.command", stdin, argv=list(argv), timeout_s=timeout_s, env=dict(env), cwd=cwd, **guards
    )
    return checked(Guarded, reply)


def complaint(ended: Completed, timeout_s: float | None) -> str | None:
    """Why a command counts as failed; None if it does not."""
    if ended.timed_out:
        return f"the command was killed after {timeout_s:g} s"
    if ended.rc is not None and ended.rc < 0:
        return f"the command was ended by signal {-ended.rc}"
    return None if ended.rc == 0 else f"the command exited with status {ended.rc}"


def find_programs(target: Target, *names: str) -> list[str | None]:
    """The paths of system programs. On a simulated board, only those under its root count."""
    found = checked(dict[str, str | None], target.agent.call("admin.programs", names=names))
    return [found.get(name) for name in names]
