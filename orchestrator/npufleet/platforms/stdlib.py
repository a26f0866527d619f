"""Recognises a Python that lacks part of its standard library, which Yocto splits into many packages."""

from __future__ import annotations

import re
import sys

_MISSING = re.compile(r"No module named '(\w+)|import of (\w+)[\w.]* halted")


def stdlib_hint(message: str) -> str | None:
    """Give the fix, if the message says that a standard module could not be imported."""
    names = {name for found in _MISSING.findall(message) for name in found}
    if names.isdisjoint(sys.stdlib_module_names):
        return None
    return "On Yocto, add python3-modules to the image, for the whole standard library."
