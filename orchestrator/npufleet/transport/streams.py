"""Byte handling that the SSH and local transports share."""

from __future__ import annotations

import threading
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from npufleet.errors import BoardError

TAIL_BYTES = 8192


class Tail:
    """Drains a stream on a thread of its own, and keeps the end of it."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._kept = b""
        self._thread = threading.Thread(target=self._drain, args=(read,), name="stderr", daemon=True)
        self._thread.start()

    def text(self, *, ending: bool) -> str:
        """Return the stream's end. With `ending` the writer has finished, so wait briefly for the rest."""
        if ending:
            self._thread.join(0.5)
        return self._kept.decode(errors="replace")

    def _drain(self, read: Callable[[int], bytes]) -> None:
        while data := read(65536):
            self._kept = (self._kept + data)[-TAIL_BYTES:]


class UploadSource:
    """A file being sent. Its faults are kept apart from the link's, which are OSErrors too."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file: BinaryIO = path.open("rb", buffering=0)
        except OSError as error:
            raise self._unreadable(error.strerror) from None

    def __enter__(self) -> UploadSource:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def read(self, offset: int, limit: int) -> bytes:
        try:
            self._file.seek(offset)
            data = self._file.read(limit)
        except OSError as error:
            raise self._unreadable(error.strerror) from None
        if not data:
            raise self._unreadable("it became shorter while it was being sent")
        return data

    def _unreadable(self, cause: str | None) -> BoardError:
        return BoardError(f"cannot read {self._path}: {cause}", "Check the file, then try again.")


def unwritable(target: str, words: str | None) -> BoardError:
    return BoardError(
        f"cannot write {target}: {words}", "Free some space there, or set deploy_dir to a writable folder."
    )
