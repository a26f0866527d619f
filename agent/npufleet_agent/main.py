"""The zipapp's command line."""

from __future__ import annotations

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
    from npufleet_agent.by_hand import run

    return run(sys.argv[1:])
