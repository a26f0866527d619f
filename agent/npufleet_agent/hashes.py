"""Hashes of files, which the host and the board must work out alike."""

from __future__ import annotations

import hashlib
import os
from typing import IO

from npufleet_agent.protocol import BLOCK_BYTES


def file_sha256(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return stream_hash(file)[0]


def stream_hash(file: IO[bytes], algorithm: str = "sha256") -> tuple[str, int]:
    """The hash of the rest of an open file, and how many bytes that was."""
    digest, size = hashlib.new(algorithm), 0
    # A file that was opened not to block gives None when it has no more for now.
    for block in iter(lambda: file.read(BLOCK_BYTES) or b"", b""):
        digest.update(block)
        size += len(block)
    return digest.hexdigest(), size


def resume_block_bytes(size: int) -> int:
    """An upload is resumed in blocks of this size: small, since a cut leaves one unfinished per stripe."""
    return (64 << 10) * (1 + (size >> 28))


def block_hashes(path: str | os.PathLike[str], size: int) -> list[str]:
    """A short hash of each resume block in `path`, which holds all or part of a file of `size` bytes."""
    step = resume_block_bytes(size)
    with open(path, "rb") as file:
        return [hashlib.sha256(block).hexdigest()[:16] for block in iter(lambda: file.read(step), b"")]
