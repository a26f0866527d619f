"""A loopback TCP relay that adds a round-trip delay, counts traffic and fails on demand.

    with Relay(server.port, round_trip_ms=20) as relay:
        ...dial relay.port...

`RelayProcess` has the same interface and runs in a process of its own, so that a benchmark's client
does not share an interpreter with it. By hand: `python tests/support/relay.py PORT [ROUND_TRIP_MS]`.
"""

import asyncio
import collections
import json
import subprocess
import sys
import threading

# How much one direction holds before it stops reading, like a router's queue.
_QUEUE_BYTES = 16 << 20


class _End(asyncio.Protocol):
    """One socket of a relayed connection. What it receives goes to its peer after the delay."""

    def __init__(self, relay, peer=None):
        self.relay, self.peer = relay, peer
        self.from_client = peer is None
        self.silent = self.peer_full = False
        self.queue, self.queued = collections.deque(), 0
        self.loop = asyncio.get_running_loop()

    def connection_made(self, transport):
        self.transport = transport
        self.relay._ends.add(self)
        if self.from_client:
            self.relay._counts["connections"] += 1
            self.silent = self.relay._mute
            transport.pause_reading()
            if not self.silent:
                self.joining = self.loop.create_task(self.join())

    async def join(self):
        try:
            _, self.peer = await self.loop.create_connection(
                lambda: _End(self.relay, self), "127.0.0.1", self.relay.target_port
            )
        except OSError:
            self.transport.abort()
        self.throttle()

    def data_received(self, data):
        self.enqueue(data)
        self.relay._count(self, len(data))
        self.throttle()

    def eof_received(self):
        self.enqueue(b"")
        return True

    def connection_lost(self, error):
        self.relay._ends.discard(self)
        self.enqueue(b"")

    def pause_writing(self):
        self.peer.peer_full = True
        self.peer.throttle()

    def resume_writing(self):
        self.peer.peer_full = False
        self.peer.throttle()

    def throttle(self):
        if self.silent or self.peer_full or self.queued > _QUEUE_BYTES:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def enqueue(self, data):
        self.queue.append((self.loop.time() + self.relay.round_trip_ms / 2000, data))
        self.queued += len(data)
        if len(self.queue) == 1:
            self.loop.call_at(self.queue[0][0], self.deliver)

    def deliver(self):
        if self.silent or self.peer is None:
            return
        while self.queue and self.queue[0][0] <= self.loop.time():
            data = self.queue.popleft()[1]
            self.queued -= len(data)
            if not data:
                self.peer.transport.close()
            elif not self.peer.transport.is_closing():
                self.peer.transport.write(data)
        if self.queue:
            self.loop.call_at(self.queue[0][0], self.deliver)
        self.throttle()


class _Controls:
    """`bytes_up` flow towards the server. Faults that count bytes count those, from now, and fire once."""

    connections = property(lambda self: self._call("count", "connections"))
    bytes_up = property(lambda self: self._call("count", "up"))
    bytes_down = property(lambda self: self._call("count", "down"))
    bytes_total = property(lambda self: self.bytes_up + self.bytes_down)

    def reset_counts(self):
        self._call("reset")

    def cut(self, after_bytes=0):
        """Close the open connections. New ones work."""
        self._call("arm", "cut", after_bytes)

    def go_silent(self, after_bytes=0):
        """The open connections carry nothing more, not even a close. New ones work."""
        self._call("arm", "silence", after_bytes)

    def never_speak(self, on=True):
        """Accept new connections and ignore them."""
        self._call("mute", on)


class Relay(_Controls):
    def __init__(self, target_port, round_trip_ms=0):
        self.target_port, self.round_trip_ms = target_port, round_trip_ms
        self._counts = collections.Counter()
        self._ends = set()
        self._mute = False
        self._fault, self._fuse = None, 0

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(
            self._loop.create_server(lambda: _End(self), "127.0.0.1", 0, backlog=512)
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._call("stop")
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _call(self, name, *args):
        async def call():
            return getattr(self, f"_do_{name}")(*args)

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def _count(self, end, size):
        self._counts["up" if end.from_client else "down"] += size
        if self._fault and end.from_client:
            self._do_arm(self._fault, self._fuse - size)

    def _do_count(self, name):
        return self._counts[name]

    def _do_reset(self):
        self._counts.clear()

    def _do_mute(self, on):
        self._mute = on

    def _do_arm(self, fault, after_bytes):
        self._fault, self._fuse = (fault if after_bytes > 0 else None), after_bytes
        if self._fault:
            return
        for end in list(self._ends):
            end.silent = True
            end.throttle()
            if fault == "cut":
                end.transport.abort()

    def _do_stop(self):
        self._server.close()
        self._do_arm("cut", 0)


class RelayProcess(_Controls):
    def __init__(self, target_port, round_trip_ms=0):
        self._command = [sys.executable, __file__, str(target_port), str(round_trip_ms)]
        self._lock = threading.Lock()

    def __enter__(self):
        self._child = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.port = int(self._child.stdout.readline())
        return self

    def __exit__(self, *error):
        self._child.communicate()

    def _call(self, *request):
        with self._lock:
            print(json.dumps(request), file=self._child.stdin, flush=True)
            return json.loads(self._child.stdout.readline())


def main(target_port, round_trip_ms=0):
    """Print the port, then obey requests on stdin until it closes."""
    with Relay(int(target_port), float(round_trip_ms)) as relay:
        print(relay.port, flush=True)
        for line in sys.stdin:
            print(json.dumps(relay._call(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
