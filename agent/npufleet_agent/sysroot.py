"""Finds and reads the board's system files.

A simulated board keeps them under the prefix $NPUFLEET_ROOT. Paths in calls and replies are the
board's own, with no prefix.
"""

from __future__ import annotations

import glob
import os


def prefix() -> str:
    return os.environ.get("NPUFLEET_ROOT", "").rstrip("/")


def real(path: str) -> str:
    return prefix() + path if path.startswith("/") else path


def located(path: str) -> str:
    """Where a library or program is. One that the user names may lie outside the prefix."""
    return real(path) if os.path.exists(real(path)) else path


def matches(pattern: str) -> list[str]:
    return sorted(path[len(prefix()) :] for path in glob.glob(glob.escape(prefix()) + pattern))


def read(path: str, limit: int = 1 << 20) -> str | None:
    """A file's text, or None if it is absent or unreadable."""
    try:
        with open(real(path), "rb") as file:
            return file.read(limit).decode(errors="replace")
    except OSError:
        return None
