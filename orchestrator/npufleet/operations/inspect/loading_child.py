"""The program that loading.py runs. It reads a path, a plan and a layout, and loads as a board would."""

from __future__ import annotations

import json
import sys

from npufleet_agent import runtimes

_NO_RUNTIME = 3


def main() -> int | str:
    """Return an exit status, or the reason for a failure, which Python prints as the last line."""
    path, plan, layout = json.load(sys.stdin)
    try:
        opener = runtimes.opener(plan)
    except ImportError:
        return _NO_RUNTIME
    try:
        opener(path, plan, layout)
    except Exception as fault:  # The runtimes raise errors of any type, often empty.
        return " ".join(str(fault).split()) or f"{type(fault).__name__}, with no reason given"
    return 0


if __name__ == "__main__":
    sys.exit(main())
