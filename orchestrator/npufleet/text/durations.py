"""Times as people type them."""

from __future__ import annotations

import re

from npufleet.errors import UsageError

_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0}


def parse_duration(given: object, unit: str) -> float:
    """Read `30ms`, `2s` or `5m`. A bare number is in `unit`, and so is the value."""
    found = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e-\d+)?)\s*([a-z]*)", str(given).strip().lower())
    if not found or (found[2] or unit) not in _SECONDS:
        raise UsageError(f"'{given}' is not a time", "Write it like 30ms, 2s or 5m.")
    return round(float(found[1]) * _SECONDS[found[2] or unit] / _SECONDS[unit], 9)
