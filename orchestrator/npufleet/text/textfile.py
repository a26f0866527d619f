"""Text files, as editors on any system save them."""

from __future__ import annotations

import codecs
import os

from npufleet.errors import FileError

MAX_BYTES = 16 * 2**20

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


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
    """Decode the bytes of a text file. Legacy code pages are refused: no byte says which one it is."""
    encoding = _encoding(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as cause:
        if encoding == "utf-8" and b"\0" in data:
            raise error(path, "is not a text file", "Is this the right file?") from None
        before = _with_newlines(data[: cause.start].decode(encoding, "replace"))
        why = "seems to be in a legacy encoding such as Windows-1252" if encoding == "utf-8" else "is damaged"
        raise error(
            path,
            f"is not valid {encoding.upper()}; the file {why}",
            "Save it as UTF-8.",
            line=before.count("\n") + 1,
        ) from None
    if "\0" in text:
        raise error(path, "is not a text file", "Is this the right file?")
    # Joined files have a mark at each seam, and DOS tools end a file with Ctrl-Z.
    return _with_newlines(text).lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 without a mark shows in the zero halves of its ASCII characters.
    even, odd = data[0:4096:2], data[1:4096:2]
    for zeros, others, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) * 2 > len(zeros) and others.count(0) * 10 < len(others):
            return encoding
    return "utf-8"


def _with_newlines(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
