"""A program on a board, run to its end in one round trip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from npufleet.board.agent import checked
from npufleet.board.target import Target


@dataclass(frozen=True)
class Completed:
    """A negative `rc` is the signal that ended it. Output past 1 MB a stream loses its middle."""

    rc: int | None
    stdout: str
    stderr: str
    timed_out: bool
    elapsed_s: float


def as_argv(command: str | Sequence[str]) -> list[str]:
    """A string is a line for the shell."""
    return ["sh", "-c", command] if isinstance(command, str) else list(command)


def run_command(
    target: Target,
    command: str | Sequence[str],
    timeout_s: float | None,
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    stdin: bytes = b"",
    grace_s: float = 0,
) -> Completed:
    """At its deadline it gets SIGINT, and SIGKILL after `grace_s`. It is never repeated by itself.

    Raises AgentError with the code `not-started` if there is no such program.
    """
    reply = target.agent.call(
        "shell.run",
        stdin,
        argv=as_argv(command),
        timeout_s=timeout_s,
        env=dict(env or {}),
        cwd=cwd,
        grace_s=grace_s,
    )
    return checked(Completed, reply)
