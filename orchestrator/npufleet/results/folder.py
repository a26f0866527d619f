"""A run's folder: `result.json`, and a folder per board."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import threading
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from npufleet.errors import FileError
from npufleet.local_paths import replacing, write_file
from npufleet.results.document import Run, document_pieces
from npufleet.results.records import Result
from npufleet.results.secrets import Secrets

DOCUMENT = "result.json"
REPORT = "report.html"
_OWN_FILES = (DOCUMENT, REPORT)
_RESULTS = Path("results")
_LATEST = "latest"

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|\ud800-\udfff]|^\.|[. ]$')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def safe_name(text: str) -> str:
    """One path part that any file system takes, as near to `text` as can be."""
    name = _UNSAFE.sub("_", text.encode(errors="replace")[:180].decode(errors="ignore")) or "_"
    return "_" + name if _WINDOWS_DEVICE.match(name) else name


class Names:
    """Hands out safe names that differ even where the file system ignores case."""

    def __init__(self, *taken: str) -> None:
        self._counts = dict.fromkeys((name.casefold() for name in taken), 1)

    def claim(self, text: str) -> str:
        name = wanted = safe_name(text)
        while name.casefold() in self._counts:
            self._counts[wanted.casefold()] += 1
            name = f"{wanted}-{self._counts[wanted.casefold()]}"
        self._counts[name.casefold()] = 1
        return name


class RunFolder:
    """The folder that one command writes its document and its boards' files to."""

    def __init__(self, path: Path, taken: Iterable[str] = ()) -> None:
        """No board's folder gets a name that is `taken`."""
        # The link moves on when another command starts, and a resumed run must stay in its folder.
        self.path = path.resolve() if path.name == _LATEST and path.is_symlink() else path
        # These are hidden in each log before it is written.
        self.secrets = Secrets()
        self._names = Names(*_OWN_FILES, *taken)
        self._boards: dict[str, str] = {}
        self._lock = threading.Lock()

    @classmethod
    def create(cls, out: str | os.PathLike[str] | None, command: str) -> RunFolder:
        """Claim `out`, or a new folder under results/. What a folder holds already is never overwritten."""
        stem = f"{datetime.now():%Y%m%d-%H%M%S}-{command}"
        for number in itertools.count(1):
            path = Path(out) if out else _RESULTS / (stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir(parents=True, exist_ok=True)
                taken = os.listdir(path)
                if not set(taken).intersection(_OWN_FILES) and _claim(path / DOCUMENT, command):
                    break
            except OSError as fault:
                cause = "it is a file" if os.path.isfile(path) else fault.strerror
                hint = "Name a folder that you can write with --out."
                raise FileError(path, f"cannot hold a run: {cause}", hint) from fault
            if out:
                raise FileError(path, "holds a run already", "Choose a new folder for --out.")
        if os.path.abspath(path.parent) == os.path.abspath(_RESULTS):
            _point_latest_to(path)
        return cls(path, taken)

    def board_folder(self, board: str) -> str:
        with self._lock:
            if board not in self._boards:
                self._boards[board] = self._names.claim(board)
            return self._boards[board]

    def write(self, board: str, name: str, data: bytes) -> str:
        """Save a board's file, and return its path from the run's folder."""
        relative = f"{self.board_folder(board)}/{safe_name(name)}"
        write_file(self.path / relative, self.secrets.hide_log(data) if name.endswith(".log") else data)
        return relative

    def save(self, run: Run[Result]) -> None:
        with replacing(self.path / DOCUMENT) as part, part.open("w", encoding="ascii", newline="") as file:
            file.writelines(document_pieces(run))
            file.write("\n")


def distinct_places(places: Iterable[str]) -> list[str]:
    """Name each run once, and by its own name where `results/*` gives `results/latest` as well."""
    found: dict[str, str] = {}
    for place in places:
        document = os.path.realpath(Path(place, DOCUMENT) if os.path.isdir(place) else place)
        if document not in found or _LATEST in Path(found[document]).parts:
            found.pop(document, None)
            found[document] = place
    # The link dangles once its run is deleted, and a shell's pattern still matches it.
    kept = [place for place in found.values() if os.path.exists(place) or not os.path.islink(place)]
    return kept or list(found.values())


def _point_latest_to(folder: Path) -> None:
    """Switch the link by one rename. A user's own file or folder of that name stays."""
    link = folder.with_name(_LATEST)
    if link.is_symlink() or not link.exists():
        fresh = folder.with_name(f".{folder.name}.{_LATEST}")
        # Windows lets few users make links, and some file systems have none.
        with contextlib.suppress(OSError):
            fresh.symlink_to(folder.name, target_is_directory=True)
            try:
                fresh.replace(link)
            finally:
                fresh.unlink(missing_ok=True)


def _claim(path: Path, command: str) -> bool:
    """Write the document of a run that has only begun, unless another command was first."""
    begun: Run[Result] = Run(command=command, complete=False, exit_code=None, folder=path.parent)
    data = begun.to_json().encode() + b"\n"
    try:
        with path.open("xb") as file:
            file.write(data)
    except FileExistsError:
        return False
    except OSError:
        # On a full disk an empty document would stand in the way of the next try.
        with contextlib.suppress(OSError):
            path.unlink()
        raise
    return True
