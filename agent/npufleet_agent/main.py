"""The zipapp's command line."""

from __future__ import annotations

import os
import sys

from npufleet_agent.bytecode import install
from npufleet_agent.telemetry import turn_off_telemetry


def main() -> int:
    turn_off_telemetry()
    install(sys.argv[0])
    if sys.argv[1:2] == ["worker"]:
        from npufleet_agent.worker.loop import work

        work(*map(int, sys.argv[2:]))
        return 0
    if sys.getfilesystemencoding() != "utf-8":
        # The store's names are UTF-8 in any locale.
        os.execv(sys.executable, [sys.executable, "-Xutf8", *sys.argv])
    try:
        from npufleet_agent.by_hand import run
    except ModuleNotFoundError as fault:
        sys.exit(
            f"error: {fault}\nAdd it to the image. On Yocto, python3-modules has the whole standard library."
        )
    return run(sys.argv[1:])
