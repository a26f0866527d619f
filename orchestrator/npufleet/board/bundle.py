"""The agent as a zipapp. The same sources give the same bytes, so a board gets each version once."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

import npufleet_agent
from npufleet.caching import once

_PACKAGE = Path(npufleet_agent.__file__).parent
_ENTRY = b"import sys\n\nfrom npufleet_agent.main import main\n\nsys.exit(main())\n"
_LIBRARY = b'''"""Runs the releases that deploy pushed to this board: `load(name)` gives a model."""

from npufleet_agent.bytecode import pin as _pin

_pin(__spec__.loader.archive)

from npufleet_agent.library import Error, load

__all__ = ["Error", "load"]
'''


@once
def zipapp() -> bytes:
    members = {
        path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
        for path in _PACKAGE.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    buffer = io.BytesIO()
    # Stored, since a small image's Python may have no zlib.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in sorted({**members, "__main__.py": _ENTRY, "npufleet_board.py": _LIBRARY}.items()):
            member = zipfile.ZipInfo(name)
            member.create_system = 3
            member.external_attr = 0o644 << 16
            archive.writestr(member, data)
    return buffer.getvalue()


@once
def bootstrap_source() -> str:
    return (_PACKAGE / "bootstrap.py").read_text(encoding="utf-8")
