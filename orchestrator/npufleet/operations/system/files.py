"""What copying and fetching share, and the state of one path on a board."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.errors import AgentError, BoardError, UsageError
from npufleet_agent.system.modes import apply_mode

_LARGEST_READ_BYTES = 8 << 20


@dataclass(frozen=True)
class Attributes:
    """The mode and owner that a file is to have. None leaves that one as it is."""

    mode: str | None = None
    owner: str | None = None
    group: str | None = None


@dataclass(frozen=True)
class Entry:
    """A file, or with no `sha256` a folder. `path` is relative, with slashes; "" is the top itself."""

    path: str
    sha256: str | None
    size: int
    mode: int


@dataclass(frozen=True)
class Listing:
    root: str
    entries: tuple[Entry, ...]
    left_out: tuple[str, ...]

    def place(self, entry: Entry) -> str:
        return f"{self.root.rstrip('/')}/{entry.path}" if entry.path else self.root


@dataclass(frozen=True)
class PathState:
    path: str
    changed: bool
    state: str


def check_mode(mode: str) -> str:
    try:
        apply_mode(mode, 0)
    except ValueError as fault:
        raise UsageError(str(fault), "Write it like 0644 or u+x,go=r.") from None
    return mode


def list_path(target: Target, path: str, variables: bool) -> Listing:
    """Raises AgentError with the code `missing` if there is no such path."""
    listing = checked(Listing, target.agent.call("files.listing", path=path, variables=variables))
    if not listing.entries:
        raise BoardError("the agent's reply makes no sense: it lists nothing", "Repeat the command.")
    return listing


def read_file(target: Target, path: str) -> bytes | None:
    """Read a small file on the board. None means that there is none."""
    try:
        listing = list_path(target, path, variables=True)
    except AgentError as fault:
        if fault.code != "missing":
            raise
        return None
    entry = listing.entries[0]
    if entry.sha256 is None or entry.size > _LARGEST_READ_BYTES:
        raise BoardError(f"{path} is a folder" if entry.sha256 is None else f"{path} is too large to edit")
    return target.agent.exchange("files.read", path=listing.root, offset=0, size=_LARGEST_READ_BYTES).blob


def path_status(target: Target, path: str, follow: bool, checksum: str | None) -> dict[str, Any]:
    return checked(
        dict[str, Any], target.agent.call("status.describe", path=path, follow=follow, checksum=checksum)
    )


def ensure_path(
    target: Target,
    path: str,
    state: str | None,
    attributes: Attributes,
    *,
    source: str | None,
    force: bool,
    recurse: bool,
    follow: bool,
    keep_times: bool,
    check: bool,
) -> PathState:
    flags = {"force": force, "recurse": recurse, "follow": follow, "keep_times": keep_times, "check": check}
    reply = target.agent.call(
        "paths.ensure", path=path, state=state, attributes=asdict(attributes), source=source, **flags
    )
    return checked(PathState, reply)
