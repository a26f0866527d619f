"""Makes SSH connections: through shared jump hosts, and no faster than servers admit them."""

from __future__ import annotations

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from npufleet.errors import LoginError, UnreachableError
from npufleet.transport.host_keys import HostKeys
from npufleet.transport.keyring import Keyring
from npufleet.transport.link import Dropped, JumpHostLost, SshConnection
from npufleet.transport.login import HungUp, Login
from npufleet.transport.pool import Pool
from npufleet.transport.route import Route
from npufleet.transport.ssh import SshTransport
from npufleet.transport.wires import Proxy, connect_socket

# Dropbear admits 5 unauthenticated connections from an address, and OpenSSH 10 in all.
_HANDSHAKES_PER_SERVER = 4
_RETRY_PAUSES_S = (0.1, 0.2, 0.4, 0.8)


@dataclass
class _JumpHost:
    """A jump host's connection, shared by the boards behind it."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    link: SshConnection | None = None
    # By the keys that were lent to it: when it last failed, and how.
    failures: dict[tuple[Path, ...], tuple[float, UnreachableError]] = field(default_factory=dict)


class Connector:
    """Opens the SSH connection for a route, and retries when the server is too busy to greet."""

    def __init__(self, pool: Pool, host_keys: HostKeys, warn: Callable[[str], None]) -> None:
        self._pool = pool
        self._host_keys = host_keys
        self._warn = warn
        self._keyring = Keyring()
        self._lock = threading.Lock()
        self._slots: dict[str, threading.Semaphore] = {}
        self._jump_hosts: dict[Route, _JumpHost] = {}
        # Without a handler, logging prints paramiko's tracebacks on stderr.
        if not (logger := logging.getLogger("paramiko")).handlers:
            logger.addHandler(logging.NullHandler())

    def open(self, route: Route) -> SshTransport:
        try:
            link = self._connect(route)
        except JumpHostLost:
            link = self._connect(route)
        return SshTransport(link, self._pool, self._warn)

    def _connect(self, route: Route) -> SshConnection:
        via = self._jump_host(route.via) if route.via else None
        with self._lock:
            slots = self._slots.setdefault(route.place, threading.Semaphore(_HANDSHAKES_PER_SERVER))
        pauses = list(_RETRY_PAUSES_S)
        with slots, closing(Login(route, self._keyring)) as login:
            while True:
                try:
                    return self._attempt(route, via, login)
                except HungUp:
                    continue
                except Dropped as error:
                    if not pauses:
                        raise UnreachableError(error.message, error.hint) from None
                    time.sleep(pauses.pop(0) * random.uniform(0.5, 1.5))

    def _attempt(self, route: Route, via: SshConnection | None, login: Login) -> SshConnection:
        self._pool.check()
        if via:
            wire = via.tunnel_to(route)
        else:
            wire = Proxy(route.proxy_command) if route.proxy_command else connect_socket(route)
        link = SshConnection(route, wire, self._pool, via)
        link.open(self._host_keys, login)
        return link

    def _jump_host(self, route: Route) -> SshConnection:
        asked = time.monotonic()
        with self._lock:
            shared = self._jump_hosts.setdefault(route, _JumpHost())
        with shared.lock:
            if shared.link and shared.link.alive:
                return shared.link
            if shared.link:
                shared.link.close()
            # Boards that waited on an attempt share its failure, and a refused login is not repeated.
            failed, error = shared.failures.get(route.borrowed_keys, (0.0, None))
            if error is None or (failed < asked and not isinstance(error, LoginError)):
                try:
                    shared.link = self._connect(route)
                    return shared.link
                except UnreachableError as fresh:
                    error = fresh
                    shared.failures[route.borrowed_keys] = time.monotonic(), error
            hint = error.hint
            if isinstance(error, LoginError):
                hint = "A jump host needs a key: put one in ssh-agent, or name it in your SSH config."
            raise type(error)(f"jump host {route.name}: {error.message}", hint)
