"""Commands and uploads on an SSH connection.

Dropbear, up to 2024, closes any channel that is open but not yet running its command at the moment
when another command of the connection exits. So no command is told to end while a channel is being
opened, and no channel is opened while a command that was told to end still runs.
"""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import paramiko

from npufleet.errors import BoardError, LinkLostError
from npufleet.transport.channels import guard_close
from npufleet.transport.link import LINK_FAULTS, SshConnection
from npufleet.transport.pool import Pool
from npufleet.transport.streams import Tail, UploadSource, unwritable
from npufleet.transport.stripes import ChannelLost, Range, Upload, plan_stripes
from npufleet.transport.watchdog import Watchdog

STALL_S = 30.0
_ENDING_PATIENCE_S = 2.0
_WRITE_BYTES = 32768
_WANTED_BYTES_PER_S = 40e6
# Beyond this many in all, stripes cost the host more than they gain.
_STRIPES_PER_FLEET = 256
_MAX_DROPBEAR_STRIPES = 64
# OpenSSH allows a connection ten commands, and its window is large.
_MAX_OTHER_STRIPES = 4
_MAX_LANES = 32
# Starting lanes takes as long as sending so many windows may.
_LANE_WINDOWS = 8
# With Dropbear's window, this gives about 12 MB/s.
_ROUND_TRIP_PER_LANE_S = 0.002


class SshProcess:
    """A command running on one SSH channel."""

    def __init__(self, channel: paramiko.Channel, link: SshConnection, opening: threading.Lock) -> None:
        self.channel = channel
        self._link = link
        self._opening = opening
        # stderr shares stdout's window, so left unread it would freeze both.
        self._tail = Tail(self._read_errors)

    def write(self, data: bytes) -> None:
        position = 0
        with contextlib.suppress(*LINK_FAULTS):
            # sendall would copy the rest of the data after every packet.
            while position < len(data) and (
                sent := self.channel.send(data[position : position + _WRITE_BYTES])
            ):
                position += sent
        if not self._link.alive:
            raise self._link.lost()
        if position < len(data):
            raise LinkLostError("the command on the board has ended")

    def read(self, limit: int) -> bytes:
        try:
            return self.channel.recv(limit)
        except LINK_FAULTS:
            return b""

    def close_input(self) -> None:
        with self._opening, Watchdog(STALL_S, self._link.abort), contextlib.suppress(*LINK_FAULTS):
            self.channel.shutdown_write()

    def errors(self) -> str:
        return self._tail.text(ending=bool(self.channel.eof_received) or self.channel.exit_status_ready())

    def wait(self, timeout_s: float) -> int | None:
        self.channel.status_event.wait(timeout_s)
        return self.channel.exit_status if self.channel.exit_status >= 0 else None

    def close(self) -> None:
        if not self.channel.closed:
            # On a silent link with a full socket, even closing blocks.
            closer = threading.Thread(target=self._close, name="channel close", daemon=True)
            closer.start()
            closer.join(0.5)

    def _close(self) -> None:
        with self._opening, contextlib.suppress(*LINK_FAULTS):
            self.channel.close()

    def _read_errors(self, limit: int) -> bytes:
        try:
            return self.channel.recv_stderr(limit)
        except LINK_FAULTS:
            return b""


class SshTransport:
    """Runs commands and sends files over one SSH connection."""

    def __init__(self, link: SshConnection, pool: Pool, warn: Callable[[str], None]) -> None:
        self._link = link
        self._pool = pool
        self._warn = warn
        self._opening = threading.Lock()
        # Held until they close, since a channel's finaliser sends from whichever thread collects it.
        self._channels: list[paramiko.Channel] = []
        self._window = 24576 if link.is_dropbear else 2 << 20
        self._round_trip_s = link.round_trip_s

    def start(self, command: str) -> SshProcess:
        with self._opening_channels(), Watchdog(STALL_S, self._link.abort) as watchdog:
            channel = self._run(command)
        if channel is None:
            raise self._refusal(watchdog)
        self._window = channel.out_window_size or self._window
        return SshProcess(channel, self._link, self._opening)

    def start_all(self, commands: Sequence[str]) -> list[SshProcess | None]:
        started: list[SshProcess | None] = [None] * len(commands)

        def start_one(index: int, command: str) -> None:
            if channel := self._run(command):
                started[index] = SshProcess(channel, self._link, self._opening)

        threads = [threading.Thread(target=start_one, args=each, daemon=True) for each in enumerate(commands)]
        with self._opening_channels(), Watchdog(STALL_S, self._link.abort):
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        return started

    def lanes_for(self, size: int) -> int:
        # A board infers on less than a large window carries.
        if not self._link.is_dropbear or size <= _LANE_WINDOWS * self._window:
            return 1
        return min(self.stripes_for(size), _MAX_LANES, math.ceil(self._round_trip_s / _ROUND_TRIP_PER_LANE_S))

    def stripes_for(self, size: int) -> int:
        # Starting stripes takes as long as sending a few windows does.
        if size <= 4 * self._window:
            return 1
        via = self._link.via
        while via:
            if via.is_dropbear:
                self._warn(
                    f"The jump host {via.route.address} runs Dropbear, whose small window slows uploads "
                    "to about 1 MB/s at 20 ms. A jump host that runs OpenSSH has no such limit."
                )
                return 1
            via = via.via
        if self._link.is_dropbear:
            wanted = math.ceil(_WANTED_BYTES_PER_S * self._round_trip_s / self._window)
            wanted = min(wanted, _MAX_DROPBEAR_STRIPES)
        else:
            wanted = _MAX_OTHER_STRIPES if self._round_trip_s > 0.005 else 1
        share = max(4, _STRIPES_PER_FLEET // max(1, len(self._pool)))
        return max(1, min(wanted, share, size // (2 * self._window)))

    def send_ranges(
        self,
        source: Path,
        target: str,
        ranges: Sequence[tuple[int, int]],
        on_sent: Callable[[int], None],
        tag: str = "",
    ) -> None:
        width = self.stripes_for(sum(length for _, length in ranges))
        # Scattered ranges each need a channel, however small they are.
        width = max(width, min(len(ranges), _MAX_OTHER_STRIPES))
        waiting = plan_stripes(ranges, width)
        with UploadSource(source) as file, Watchdog(STALL_S, self._link.abort) as watchdog:
            while waiting:
                upload = Upload(file, target, tag, watchdog.touch)
                try:
                    waiting = self._start_wave(upload, waiting[:width], watchdog) + waiting[width:]
                    upload.send(on_sent)
                except ChannelLost:
                    if not self._responds():
                        raise self._loss(watchdog) from None
                    raise unwritable(target, "dd was killed") from None
                finally:
                    upload.close()

    def abort(self) -> None:
        self._link.abort()

    def close(self) -> None:
        self._link.close()

    @contextlib.contextmanager
    def _opening_channels(self) -> Iterator[None]:
        """Hold the lock for opening channels, once Dropbear has ended those that were finishing."""
        with self._opening:
            self._channels = [channel for channel in self._channels if not channel.closed]
            deadline = time.monotonic() + _ENDING_PATIENCE_S
            for channel in self._channels:
                if channel.eof_sent and self._link.is_dropbear:
                    channel.status_event.wait(max(0, deadline - time.monotonic()))
            yield

    def _start_wave(self, upload: Upload, ranges: list[Range], watchdog: Watchdog) -> list[Range]:
        """Start a writer for each range, and return the ranges for which the server had no channel."""
        with self._opening_channels():
            refused = upload.start(ranges, self._run)
            # sshd counts a channel against its limit for a moment after it has closed.
            if not upload.stripes and self._responds():
                refused = upload.start(ranges, self._run)
        if not upload.stripes:
            raise self._refusal(watchdog)
        return refused

    def _responds(self) -> bool:
        return self._link.responds(STALL_S)

    def _run(self, command: str) -> paramiko.Channel | None:
        """Run a command on a new channel. Returns None if the board refused, or the link is gone."""
        try:
            began = time.monotonic()
            channel = guard_close(self._link.session.open_session(timeout=2 * STALL_S))
            self._round_trip_s = min(self._round_trip_s, time.monotonic() - began)
            self._channels.append(channel)
            channel.exec_command(command.encode(errors="surrogateescape"))
        except LINK_FAULTS:
            return None
        return channel

    def _loss(self, watchdog: Watchdog) -> LinkLostError:
        return self._link.lost(f"was silent for {STALL_S:g} s") if watchdog.fired else self._link.lost()

    def _refusal(self, watchdog: Watchdog) -> BoardError:
        if not self._responds():
            return self._loss(watchdog)
        return BoardError(
            f"the SSH server at {self._link.route.address} refused to run a command",
            "Check that the account has a shell, and that the server's MaxSessions is at least 2.",
        )
