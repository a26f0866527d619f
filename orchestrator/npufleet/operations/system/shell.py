"""A user's command on one board."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from npufleet.board.agent import checked
from npufleet.board.command import Completed, as_argv, run_command
from npufleet.board.target import Target
from npufleet.errors import AgentError
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.options import argument, option, switch
from npufleet.results.control import ExecResult
from npufleet.results.folder import RunFolder
from npufleet.results.records import Problem

# What a shell gives for a program that it cannot find.
_NOT_FOUND = 127


@dataclass(frozen=True)
class Guarded:
    """`spared` says why the command was not needed. With neither field, it would have run."""

    spared: str | None = None
    completed: Completed | None = None


@dataclass(frozen=True)
class _Printed:
    """A followed command's new lines, and its result once it has ended."""

    stdout: str
    stderr: str
    completed: Completed | None


@dataclass(frozen=True)
class UserInfo:
    """The user that the agent runs as, with that user's environment and clock."""

    user: str
    uid: int
    gid: int
    home: str
    env: dict[str, str]
    system: str
    os_release: str
    cpuinfo: str
    meminfo: str
    uptime: str
    # The time zone's name now, and in summer.
    zones: tuple[str, str]
    clock_s: float
    utc_offset_s: int


def read_user(target: Target) -> UserInfo:
    return checked(UserInfo, target.agent.call("admin.login"))


def _command(value: Any) -> str | tuple[str, ...]:
    command = value if isinstance(value, str) else parsers.texts(value)
    parsers.filled_text("".join(command))
    return command


class Exec(Operation[ExecResult]):
    """Run COMMAND on each board. Boards with equal output are shown together.

    One word is a line for the board's shell: 'dmesg | tail'. Several are a program and its arguments,
    which arrive exactly as given, with no shell.
    """

    command_name, result_type, changes_boards = "exec", ExecResult, True

    command = argument(_command, repeats=True, metavar="-- COMMAND...")
    timeout_s = option(parsers.duration_s, "Kill the command after this long (never).", metavar="DURATION")
    follow = switch("Show the output as it comes, each line after its board's name.", interfaces=["cli"])

    def on_board(self, target: Target, folder: RunFolder | None) -> ExecResult:
        target.report("running")
        try:
            ended = (_follow if self.follow else run_command)(target, self.command, self.timeout_s)
        except AgentError as fault:
            if fault.code != "not-started":
                raise
            hint = "Several words are a program and its arguments. For a shell line, quote it as one."
            problem = Problem(fault.message, hint)
            return ExecResult(
                board=target.name, status="failed", error=problem, rc=_NOT_FOUND, stdout="", stderr=""
            )
        cause = ended.failure_reason(timeout_s=self.timeout_s)
        return ExecResult(
            board=target.name,
            status="failed" if cause else "ok",
            error=Problem(cause) if cause else None,
            rc=ended.rc,
            stdout=ended.stdout,
            stderr=ended.stderr,
            elapsed_s=ended.elapsed_s,
        )


def _follow(target: Target, command: str | Sequence[str], timeout_s: float | None) -> Completed:
    target.agent.call("shell.start", argv=as_argv(command))
    while True:
        printed = checked(_Printed, target.agent.call("shell.follow", timeout_s=timeout_s))
        if printed.stdout:
            target.relay("stdout", printed.stdout)
        if printed.stderr:
            target.relay("stderr", printed.stderr)
        if printed.completed:
            return printed.completed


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


def find_programs(target: Target, *names: str) -> list[str | None]:
    """The paths of system programs. On a simulated board, only those under its root count."""
    found = checked(dict[str, str | None], target.agent.call("admin.programs", names=names))
    return [found.get(name) for name in names]
