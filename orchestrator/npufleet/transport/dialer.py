"""Opens connections for all the boards of one command."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from npufleet.errors import UnreachableError, UsageError
from npufleet.transport.base import Transport
from npufleet.transport.endpoint import Endpoint
from npufleet.transport.host_keys import HostKeys
from npufleet.transport.local import LocalTransport
from npufleet.transport.pool import Pool, interrupted
from npufleet.transport.route import Route, Router
from npufleet.transport.ssh_args import parse_ssh_args

if TYPE_CHECKING:
    from npufleet.transport.connector import Connector


class Dialer:
    """Connects to boards, from any thread. They share jump hosts, keys and the limits on handshakes."""

    def __init__(self, warn: Callable[[str], None] | None = None) -> None:
        self._on_warning = warn
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._router = Router()
        self._host_keys = HostKeys(self._warn)
        self._pool = Pool()
        self._connector: Connector | None = None
        self._waiting: set[queue.SimpleQueue[Transport | BaseException]] = set()

    def check(self, endpoint: Endpoint) -> None:
        """Raise UsageError if the SSH arguments cannot be honoured. Touches no board."""
        if endpoint.local:
            return
        try:
            parse_ssh_args(endpoint.ssh_args)
        except UsageError as error:
            raise UsageError(f"{endpoint.name}: {error.message}", error.hint) from None

    def dial(self, endpoint: Endpoint, meanwhile: Callable[[], object] = lambda: None) -> Transport:
        """Connect and log in. Raises UnreachableError, LoginError or HostKeyError.

        `meanwhile` is called on this thread, while an SSH server is awaited.
        """
        if endpoint.local:
            return LocalTransport(self._pool)
        self.check(endpoint)
        connector = self._shared_connector()
        outcome: queue.SimpleQueue[Transport | BaseException] = queue.SimpleQueue()

        def work() -> None:
            try:
                outcome.put(connector.open(self._route(endpoint)))
            except BaseException as error:
                outcome.put(error)

        with self._lock:
            self._pool.check()
            self._waiting.add(outcome)
        # A name look-up cannot be interrupted, so it runs on a thread that abort() can leave behind.
        threading.Thread(target=work, name=f"dial {endpoint.name}", daemon=True).start()
        try:
            meanwhile()
            result = outcome.get()
        finally:
            with self._lock:
                self._waiting.discard(outcome)
        if isinstance(result, BaseException):
            raise result
        return result

    def forget_key(self, endpoint: Endpoint) -> bool:
        """Accept whichever host key the board shows next. Returns whether one was known."""
        if endpoint.local:
            return False
        self.check(endpoint)
        return self._host_keys.forget(self._router.route(endpoint))

    def abort(self) -> None:
        """Free every blocked call at once, from any thread. Later dials are refused."""
        self._pool.abort()
        with self._lock:
            for outcome in self._waiting:
                outcome.put(interrupted())

    def close(self) -> None:
        """End every connection that is still open, jump hosts included."""
        self._pool.close()

    def _route(self, endpoint: Endpoint) -> Route:
        try:
            return self._router.route(endpoint)
        except UsageError as error:
            # Other boards may be at work by now, so this is one board's failure.
            raise UnreachableError(error.message, error.hint) from None

    def _shared_connector(self) -> Connector:
        from npufleet.transport.connector import Connector

        with self._lock:
            if self._connector is None:
                self._connector = Connector(self._pool, self._host_keys, self._warn)
        return self._connector

    def _warn(self, message: str) -> None:
        with self._lock:
            repeated = message in self._warned
            self._warned.add(message)
        if self._on_warning and not repeated:
            self._on_warning(message)
