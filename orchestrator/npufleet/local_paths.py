"""Where deploy keeps things on this computer, and how it writes them."""

from __future__ import annotations

import contextlib
import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path

from npufleet.errors import DeployError

# Holds the Ansible collection npufleet.deploy.
COLLECTIONS = Path(__file__).resolve().parent / "collection"


def cache_folder(*parts: str) -> Path:
    """A folder for what can be made again."""
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache", "npufleet", *parts)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a name to write under; on success it takes the place of `path` by one rename."""
    part = path.with_name(f".{uuid.uuid4().hex[:12]}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield part
        os.replace(part, path)
    except OSError as fault:
        raise DeployError(
            f"{path} could not be written on this computer: {fault.strerror or fault}",
            "Free some space, or choose a folder that you can write.",
        ) from fault
    finally:
        with contextlib.suppress(OSError):
            part.unlink()


def write_file(path: Path, data: bytes) -> None:
    with replacing(path) as part:
        part.write_bytes(data)
