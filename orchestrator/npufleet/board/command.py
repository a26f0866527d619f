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

    @property
    def output(self) -> str:
        """Both streams, each on lines of its own."""
        return (
            self.stdout + "\n" * (bool(self.stdout and self.stderr) and self.stdout[-1] != "\n") + self.stderr
        )

    def failure_reason(self, what: str = "the command", timeout_s: float | None = None) -> str | None:
        """Say how it failed, if it did."""
        if self.timed_out:
            return f"{what} " + (f"was killed after {timeout_s:g} s" if timeout_s else "did not end in time")
        if self.rc is not None and self.rc < 0:
            return f"{what} was ended by signal {-self.rc}"
        return None if self.rc == 0 else f"{what} exited with status {self.rc}"

    def failure_with_last_line(self, what: str) -> str | None:
        """Like `failure_reason`, for a reader who does not see the output."""
        reason, last = (
            self.failure_reason(what),
            (self.stderr.strip() or self.stdout.strip()).rpartition("\n")[2],
        )
        return reason and reason + (f": {last[:200]}" if last else "")


def as_argv(command: str | Sequence[str]) -> list[str]:
    """Turn a line for the shell into a program and its arguments."""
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
    """Run a program once. At its deadline it gets SIGINT, and SIGKILL after `grace_s`.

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
