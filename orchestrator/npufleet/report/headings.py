"""Headings in plain words, for the fields of a document that no lead tells of."""

from __future__ import annotations

import re

_WHOLE = {
    "msg": "Message",
    "rc": "Exit status",
    "stdout": "Output",
    "stderr": "Error output",
    "timing.p50_ms": "Median, ms",
}
_WORDS = {
    **{word: word.upper() for word in ("npu", "cpu", "gpu", "bsp", "fps")},
    "soc": "SoC",
    "sha256": "SHA-256",
    "macs": "MAC addresses",
    "p50": "median",
    "map50": "mAP50",
    "map75": "mAP75",
    "map50_95": "mAP50-95",
}
_UNITS = {"ms": "ms", "s": "s", "bytes": "bytes", "percent": "%", "c": "°C", "mhz": "MHz", "w": "W"}
# The names below it are the user's own.
_VARIABLES = "vars."


def heading(field: str) -> str:
    """Say `first_frame_ms` as "First frame, ms"."""
    if field in _WHOLE or field.startswith(_VARIABLES):
        return _WHOLE.get(field, field.removeprefix(_VARIABLES))
    words = re.findall(r"map50_95|[^._]+", field)
    unit = f", {_UNITS[words.pop()]}" if len(words) > 1 and words[-1] in _UNITS else ""
    phrase = " ".join(_WORDS.get(word, word) for word in words)
    return (phrase if phrase.startswith("mAP") else phrase[:1].upper() + phrase[1:]) + unit
