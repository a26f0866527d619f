"""The user's own functions to prepare, decode and draw: from a file that they named, or in a release."""

from __future__ import annotations

import os
import symtable
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import FileError
from npufleet.text.textfile import read_text

_FUNCTIONS = ("prepare", "decode", "draw")


@dataclass(frozen=True)
class HookFile:
    """Only a file that the user named has `source`. A release's stays on its board, at `path`."""

    name: str
    functions: tuple[str, ...]
    source: str | None = None
    path: str | None = None


def read_hooks(path: str | os.PathLike[str]) -> HookFile:
    """Check the file without running it, since it may import what only a board has. Raises FileError."""
    source = read_text(path)
    try:
        symbols = symtable.symtable(source, os.fspath(path), "exec").get_symbols()
    except SyntaxError as fault:
        hint = f"The line is: {fault.text.strip()}" if fault.text else "Is this the right file?"
        raise FileError(path, f"is not valid Python: {fault.msg}", hint, line=fault.lineno) from None
    defined = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    functions = tuple(name for name in _FUNCTIONS if name in defined)
    if not functions:
        raise FileError(path, "defines none of prepare, decode and draw", "docs/hooks.md describes them.")
    return HookFile(Path(path).name, functions, source)
