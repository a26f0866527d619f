"""Files into and out of a board's store."""

from __future__ import annotations

import contextlib
import hashlib
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npufleet.board.agent import Agent, Call, checked
from npufleet.errors import BoardError, LinkLostError
from npufleet.local_paths import replacing
from npufleet_agent.calls import CallName
from npufleet_agent.hashes import block_hashes, file_sha256, resume_block_bytes
from npufleet_agent.protocol import BLOCK_BYTES, CHUNK_BYTES

Range = tuple[int, int]
# Gets the bytes done and the bytes in all.
Progress = Callable[[int, int], None]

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
        return cls(path, file_sha256(path), path.stat().st_size)


@dataclass(frozen=True)
class Delivery:
    """A file on its way. The board has the blocks with the hashes `arrived` in its file `part`."""

    file: LocalFile
    arrived: Sequence[str]
    part: str
    # The call that takes each chunk, with its arguments beside `offset`.
    write: CallName
    arguments: Mapping[str, Any]
    # The calls that follow the last chunk.
    then: Sequence[Call] = ()


def stored_path(agent: Agent, sha256: str) -> str:
    return f"{agent.hello.folder}/files/{sha256}"


def upload(agent: Agent, files: Iterable[LocalFile], progress: Progress) -> int:
    """Send what the store lacks, and return the count of bytes."""
    by_hash = {file.sha256: file for file in files}

    def offer() -> list[Delivery]:
        sizes = {digest: file.size for digest, file in by_hash.items()}
        arrived = checked(dict[str, list[str]], agent.call("store.offer", sizes=sizes))
        return [
            Delivery(
                file,
                arrived[digest],
                f"{agent.hello.folder}/incoming/{digest}",
                "store.write",
                {"digest": digest},
                [("store.commit", b"", {"digest": digest, "size": file.size})],
            )
            for digest, file in by_hash.items()
            if digest in arrived
        ]

    return deliver(agent, offer, progress)


def deliver(agent: Agent, ask: Callable[[], Sequence[Delivery]], progress: Progress) -> int:
    """Send the blocks that `ask` finds missing, and return the count of bytes.

    Sending a block twice is harmless, so after a cut link it reconnects and asks again.
    """
    sent = total = fruitless = 0
    left_before = None

    def on_sent(count: int) -> None:
        nonlocal sent
        sent += count
        progress(min(sent, total), total)

    while True:
        try:
            with reading_here():
                work = [(delivery, _missing_ranges(delivery)) for delivery in ask()]
                left = sum(length for _, ranges in work for _, length in ranges)
                fruitless = 0 if left_before is None or left < left_before else fruitless
                total, left_before = sent + left, left
                for _ in agent.pipelined(_calls(agent, work, on_sent)):
                    pass
            return sent
        except LinkLostError:
            fruitless += 1
            if fruitless > _FRUITLESS_TRIES:
                raise
            agent.resume()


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


@contextlib.contextmanager
def reading_here() -> Iterator[None]:
    """Fail the board, and no other, if a file on this computer cannot be read."""
    try:
        yield
    except OSError as fault:
        raise BoardError(f"{fault.filename} could not be read on this computer: {fault.strerror}") from None


def is_striped(agent: Agent, size: int) -> bool:
    """Whether so many bytes go over several channels at once."""
    # Stripes are written by the login's own shell, which may not see the agent's files.
    return not agent.settings.become and not agent.settings.launcher and agent.transport.stripes_for(size) > 1


def _missing_ranges(delivery: Delivery) -> list[Range]:
    file, step = delivery.file, resume_block_bytes(delivery.file.size)
    ours = block_hashes(file.path, file.size) if delivery.arrived else []
    there = {
        index for index, pair in enumerate(zip(delivery.arrived, ours, strict=False)) if pair[0] == pair[1]
    }
    ranges: list[Range] = []
    for index, offset in enumerate(range(0, file.size, step)):
        if index not in there:
            start = ranges.pop()[0] if ranges and sum(ranges[-1]) == offset else offset
            ranges.append((start, min(offset + step, file.size) - start))
    return ranges


def _calls(
    agent: Agent, work: Sequence[tuple[Delivery, list[Range]]], on_sent: Callable[[int], None]
) -> Iterator[Call]:
    for delivery, ranges in work:
        if is_striped(agent, sum(length for _, length in ranges)):
            tag = secrets.token_hex(16)
            yield "writers.expect", b"", {"tag": tag}
            agent.transport.send_ranges(delivery.file.path, delivery.part, ranges, on_sent, tag)
        else:
            for offset, data in range_chunks(delivery.file.path, ranges):
                yield delivery.write, data, {**delivery.arguments, "offset": offset}
                on_sent(len(data))
        yield from delivery.then


def range_chunks(path: Path, ranges: Iterable[Range]) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        for start, length in ranges:
            file.seek(start)
            for offset in range(start, start + length, CHUNK_BYTES):
                yield offset, file.read(min(CHUNK_BYTES, start + length - offset))
