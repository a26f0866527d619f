"""Runs the programs that a conversion needs, each with a deadline and a log."""

from __future__ import annotations

import subprocess
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path

from npufleet.errors import DeployError
from npufleet.local_paths import cache_folder, write_file
from npufleet_agent.processes import signal_name

_AFTER_FAILURE = "If one op is the cause, --cut-at can end the model before it."


class ProgramError(DeployError):
    """A program failed, crashed or hung. `printed` is its output, which is also saved as `log`."""

    def __init__(self, message: str, advice: str, printed: str, log: Path) -> None:
        super().__init__(message, f"{advice} Its log is {log}")
        self.printed, self.log = printed, log


def run_program(
    name: str, command: Sequence[str | Path], folder: Path, timeout_s: float, env: Mapping[str, str]
) -> str:
    """Run it in `folder`, and return its output. Raises ProgramError.

    Its input is a pipe that stays empty, and whose end tells it that deploy is gone.
    """
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=output, stderr=output
        ) as process:
            try:
                rc = process.wait(timeout_s)
            except subprocess.TimeoutExpired:
                rc = None
            finally:
                process.kill()
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if rc == 0:
        return printed
    log = cache_folder("logs", f"{datetime.now():%Y%m%d-%H%M%S}-{name}-{uuid.uuid4().hex[:4]}.log")
    write_file(log, printed.encode())
    advice = "If it only needs longer, raise --timeout." if rc is None else _AFTER_FAILURE
    raise ProgramError(f"{name} {_ending(rc, printed, timeout_s)}", advice, printed, log)


def _ending(rc: int | None, printed: str, timeout_s: float) -> str:
    if rc is None:
        return f"did not finish in {timeout_s:g} s, and was stopped"
    if rc < 0:
        return f"crashed with {signal_name(-rc)}"
    lines = printed.strip().splitlines()
    return f"failed: {lines[-1].strip()[:300]}" if lines else f"failed with exit status {rc}"
