"""Text files, as editors on any system save them."""

from __future__ import annotations

import json
import os
from pathlib import Path

from npufleet.errors import FileError

MAX_BYTES = 16 * 2**20
_NOT_TEXT_HINT = "Is this the right file? If it is text, save it as UTF-8."


def read_text(
    path: str | os.PathLike[str], error: type[FileError] = FileError, *, max_bytes: int = MAX_BYTES
) -> str:
    """Return the file's text with "\\n" line ends and no byte order mark, or raise `error`."""
    try:
        with open(path, "rb") as file:
            data = file.read(max_bytes + 1)
    except FileNotFoundError:
        raise error(path, "no such file", "Check the path.") from None
    except (OSError, ValueError) as cause:
        if os.path.isdir(path):
            raise error(path, "is a folder, not a file", "Name a file in it.") from None
        reason = getattr(cause, "strerror", None) or cause
        raise error(path, f"cannot be read: {reason}", "Check the path and its permissions.") from None
    if len(data) > max_bytes:
        raise error(path, f"is over the limit of {max_bytes / 2**20:g} MiB", "Is this the right file?")
    return decode_text(data, path, error)


def decode_text(data: bytes, path: str | os.PathLike[str], error: type[FileError] = FileError) -> str:
    """Decode UTF-8, UTF-16 or UTF-32. Legacy code pages are refused: no byte says which one it is."""
    encoding = json.detect_encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as cause:
        if "\0" in data.decode(encoding, "replace"):
            raise error(path, "is not a text file", _NOT_TEXT_HINT) from None
        before = _with_newlines(cause.object[: cause.start].decode(cause.encoding))
        is_utf8 = cause.encoding == "utf-8"
        why = "seems to be in a legacy encoding such as Windows-1252" if is_utf8 else "is damaged"
        raise error(
            path,
            f"is not valid {cause.encoding.upper()}; the file {why}",
            "Save it as UTF-8.",
            line=before.count("\n") + 1,
        ) from None
    if "\0" in text:
        raise error(path, "is not a text file", _NOT_TEXT_HINT)
    # Joined files have a mark at each seam, and DOS tools end a file with Ctrl-Z.
    return _with_newlines(text).lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def read_text_or_empty(path: Path) -> str:
    """Read a file as ssh reads its own: damage spoils only its line, and an unreadable file is empty."""
    try:
        # A crash can leave zeros in place of the first lines. They must not pass for UTF-32.
        data = path.read_bytes().lstrip(b"\0")
    except OSError:
        return ""
    return data.decode(json.detect_encoding(data), errors="replace")


def _with_newlines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
