"""Files into and out of a board's store."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from npufleet.board.agent import Agent, checked
from npufleet.errors import BoardError, LinkLostError
from npufleet.local_paths import replacing
from npufleet_agent.hashes import resume_block_bytes
from npufleet_agent.protocol import BLOCK_BYTES, CHUNK_BYTES

Range = tuple[int, int]
# Gets the bytes done and the bytes in all.
Progress = Callable[[int, int], None]

_AHEAD = 16
# A board cannot fill this computer's disk with a file that never ends.
_LARGEST_MODEL_BYTES = 4 << 30
# Reconnections in a row that may bring no further block, before an upload is given up.
_FRUITLESS_TRIES = 2


@dataclass(frozen=True)
class LocalFile:
    path: Path
    sha256: str
    size: int

    @classmethod
    def of(cls, path: Path) -> LocalFile:
        digest = hashlib.sha256()
        for block in _blocks(path):
            digest.update(block)
        return cls(path, digest.hexdigest(), path.stat().st_size)


def stored_path(agent: Agent, sha256: str) -> str:
    return f"{agent.hello.folder}/files/{sha256}"


def upload(agent: Agent, files: Iterable[LocalFile], progress: Progress) -> int:
    """Send what the store lacks, and return the count of bytes. A cut link is resumed.

    Sending a block twice is harmless, which makes this the one step that repeats by itself.
    """
    by_hash = {file.sha256: file for file in files}
    sent = total = fruitless = 0
    left_before = None

    def on_sent(count: int) -> None:
        nonlocal sent
        sent += count
        progress(min(sent, total), total)

    while True:
        try:
            sizes = {digest: file.size for digest, file in by_hash.items()}
            arrived = checked(dict[str, list[str]], agent.call("store.offer", sizes=sizes))
            work = {
                file: missing_ranges(file, arrived[digest])
                for digest, file in by_hash.items()
                if digest in arrived
            }
            left = sum(length for ranges in work.values() for _, length in ranges)
            fruitless = 0 if left_before is None or left < left_before else fruitless
            total, left_before = sent + left, left
            _send(agent, work, on_sent)
            return sent
        except LinkLostError:
            fruitless += 1
            if fruitless > _FRUITLESS_TRIES:
                raise
            agent.resume()
        except OSError as fault:
            raise BoardError(
                f"{fault.filename} could not be read on this computer: {fault.strerror}"
            ) from fault


def download(agent: Agent, stored: str, sha256: str, target: Path) -> None:
    """Fetch a file by its path in the store, checking its hash."""
    digest = hashlib.sha256()
    step = 8 * BLOCK_BYTES
    with replacing(target) as part:
        with part.open("wb") as file:
            while True:
                data = agent.exchange("store.read", path=stored, offset=file.tell(), size=step).blob
                digest.update(data)
                file.write(data)
                if len(data) != step or file.tell() > _LARGEST_MODEL_BYTES:
                    break
        if digest.hexdigest() != sha256:
            raise BoardError(f"{stored} on the board is damaged", "Push the model again, which mends it.")


def _blocks(path: Path, block_bytes: int = BLOCK_BYTES) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(block_bytes), b"")


def missing_ranges(file: LocalFile, arrived: Sequence[str]) -> list[Range]:
    """The ranges whose blocks are not on the board yet."""
    step = resume_block_bytes(file.size)
    there = {
        index
        for index, (theirs, block) in enumerate(zip(arrived, _blocks(file.path, step), strict=False))
        if hashlib.sha256(block).hexdigest()[:16] == theirs
    }
    ranges: list[Range] = []
    for index, offset in enumerate(range(0, file.size, step)):
        if index not in there:
            start = ranges.pop()[0] if ranges and sum(ranges[-1]) == offset else offset
            ranges.append((start, min(offset + step, file.size) - start))
    return ranges


def _send(agent: Agent, work: dict[LocalFile, list[Range]], on_sent: Callable[[int], None]) -> None:
    # Stripes are written by the login's own shell, which may not see the agent's files.
    can_stripe = not agent.settings.become and not agent.settings.launcher
    unanswered = 0

    def post(name: str, blob: bytes, **args: object) -> None:
        nonlocal unanswered
        if unanswered == _AHEAD:
            agent.receive()
        else:
            unanswered += 1
        agent.send(name, blob, **args)

    for file, ranges in work.items():
        if can_stripe and agent.transport.stripes_for(sum(length for _, length in ranges)) > 1:
            agent.transport.send_ranges(
                file.path, f"{agent.hello.folder}/incoming/{file.sha256}", ranges, on_sent
            )
        else:
            for offset, data in range_chunks(file.path, ranges):
                post("store.write", data, digest=file.sha256, offset=offset)
                on_sent(len(data))
        post("store.commit", b"", digest=file.sha256, size=file.size)
    for _ in range(unanswered):
        agent.receive()


def range_chunks(path: Path, ranges: Iterable[Range]) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        for start, length in ranges:
            file.seek(start)
            for offset in range(start, start + length, CHUNK_BYTES):
                yield offset, file.read(min(CHUNK_BYTES, start + length - offset))
