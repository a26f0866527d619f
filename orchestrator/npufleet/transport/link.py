"""One SSH connection, made by Fabric with its defaults mended."""

from __future__ import annotations

import threading
from typing import Any, cast

import fabric
import paramiko

from npufleet.errors import DeployError, LinkLostError, UnreachableError
from npufleet.transport.channels import guard_close
from npufleet.transport.host_keys import HostKey, HostKeys
from npufleet.transport.keyring import Sha1RsaKey
from npufleet.transport.login import HungUp, Login
from npufleet.transport.pool import Pool
from npufleet.transport.route import Route
from npufleet.transport.watchdog import Watchdog
from npufleet.transport.wires import CHECK_BOARD, Tunnel, Wire

# What paramiko raises when a connection or a channel is gone.
LINK_FAULTS = (paramiko.SSHException, EOFError, OSError)
RECEIVE_WINDOW = 8 << 20
_NEVER = 1 << 62


class Dropped(UnreachableError):
    """The server closed before its greeting, as it does when too many logins are under way."""


class JumpHostLost(UnreachableError):
    """A shared connection turned out to be dead; a new one may work."""


class _KeyCheck(paramiko.MissingHostKeyPolicy):
    """Verifies every host's key, before any credential is sent: paramiko is given none, so it always asks."""

    def __init__(self, host_keys: HostKeys, route: Route) -> None:
        self._host_keys = host_keys
        self._route = route

    def missing_host_key(self, client: paramiko.SSHClient, hostname: str, key: paramiko.PKey) -> None:
        self._host_keys.verify(self._route, HostKey(key.get_name(), key.asbytes()))


class SshConnection:
    """One SSH connection, to a board or to a jump host."""

    session: paramiko.Transport

    def __init__(self, route: Route, wire: Wire, pool: Pool, via: SshConnection | None) -> None:
        self.route = route
        self.via = via
        self.round_trip_s = 0.0
        self._wire = wire
        self._pool = pool
        self._cut = False
        self._probing = threading.Lock()
        pool.add(self)

    @property
    def alive(self) -> bool:
        return not self._cut and self.session.is_active()

    @property
    def is_dropbear(self) -> bool:
        return "dropbear" in self.session.remote_version.lower()

    def open(self, host_keys: HostKeys, login: Login) -> None:
        """Shake hands and log in. On failure the link is closed."""
        route = self.route
        watchdog = Watchdog(route.timeout_s, self.abort)
        try:
            known_kinds = {key.kind for key in host_keys.expected(route)}
            connection = fabric.Connection(
                route.host,
                user=route.user,
                port=route.port,
                # A Config cannot be shared between threads. A lazy one reads no fabric.yml.
                config=fabric.Config(ssh_config=paramiko.SSHConfig(), lazy=True),
                connect_kwargs={
                    "sock": self._wire.stream,
                    "auth_strategy": login,
                    "transport_factory": lambda stream, **_: self._new_session(stream, known_kinds),
                },
            )
            connection.client.set_missing_host_key_policy(_KeyCheck(host_keys, route))
            login.on_progress = watchdog.touch
            with watchdog:
                connection.open()
        except Exception as error:
            self.close()
            self._pool.check()
            raise self._explain(error, silent=watchdog.fired) from None
        self.round_trip_s = login.round_trip_s

    def tunnel_to(self, route: Route) -> Wire:
        """Use this connection as a jump host."""
        failure = f"the jump host {self.route.address} cannot reach {route.address}"
        try:
            with Watchdog(2 * route.timeout_s, self.abort):
                channel = self.session.open_channel(
                    "direct-tcpip", (route.host, route.port), ("127.0.0.1", 0), timeout=route.timeout_s
                )
        except LINK_FAULTS as error:
            if not self.responds(route.timeout_s):
                raise JumpHostLost(f"lost the jump host {self.route.address}", CHECK_BOARD) from None
            if getattr(error, "code", None) == paramiko.common.OPEN_FAILED_ADMINISTRATIVELY_PROHIBITED:
                raise UnreachableError(
                    f"{failure}: it forbids forwarding", "Allow TCP forwarding in its SSH server."
                ) from None
            raise UnreachableError(f"{failure}: {getattr(error, 'text', error)}", CHECK_BOARD) from None
        return Tunnel(guard_close(channel), self.abort)

    def lost(self, cause: str = "was lost") -> LinkLostError:
        return LinkLostError(
            f"the connection to {self.route.address} {cause}", "Check the board's power and network."
        )

    def abort(self) -> None:
        if not self._cut:
            self._cut = True
            self._wire.cut()

    def close(self) -> None:
        self.abort()
        # With the wire cut, paramiko's thread ends by itself and frees every channel.
        if hasattr(self, "session") and self.session.is_alive():
            self.session.join(1)
        self._wire.release()
        self._pool.discard(self)

    def responds(self, patience_s: float) -> bool:
        """Ask the server for a sign of life, and cut the link if none comes."""
        with self._probing, Watchdog(patience_s, self.abort):
            try:
                if self.alive:
                    self.session.global_request("keepalive@openssh.com", wait=True)
            except LINK_FAULTS:
                # A write can fail before paramiko's own thread has seen the link end.
                self.abort()
        return self.alive

    def _new_session(self, stream: Any, known_kinds: set[str]) -> paramiko.Transport:
        session: Any = paramiko.Transport(stream, default_window_size=RECEIVE_WINDOW)
        # The watchdog keeps time, since paramiko's timeouts miss some silences and misname others.
        session.banner_timeout = session.handshake_timeout = 2 * self.route.timeout_s
        session.auth_timeout = None
        # paramiko deadlocks if a channel closes during a re-key that it began, so the server leads.
        session.packetizer.REKEY_BYTES = session.packetizer.REKEY_PACKETS = _NEVER
        if self.route.trust.allow_sha1:
            session._key_info = {**session._key_info, "ssh-rsa": Sha1RsaKey}
            session._preferred_keys = (*session._preferred_keys, "ssh-rsa")
        if self.route.credentials.allow_sha1:
            # First, because a server that needs it does not list what it accepts.
            session._preferred_pubkeys = ("ssh-rsa", *session._preferred_pubkeys)
        # A host has several keys; ask for a kind that we can check.
        options = session.get_security_options()
        options.key_types = sorted(
            options.key_types, key=lambda name: ("ssh-rsa" if "rsa" in name else name) not in known_kinds
        )
        self.session = cast(paramiko.Transport, session)
        return self.session

    def _explain(self, error: Exception, *, silent: bool) -> Exception:
        address = self.route.address
        greeted = hasattr(self, "session") and self.session.remote_version
        if silent:
            stage = "stopped answering during the login" if greeted else "sent no SSH greeting"
            return UnreachableError(
                f"{address} {stage} (waited {self.route.timeout_s:g} s)",
                "It may be booting or overloaded. Check the port, or raise ansible_ssh_timeout.",
            )
        if isinstance(error, (DeployError, HungUp)):
            return error
        if isinstance(error, paramiko.ssh_exception.IncompatiblePeer):
            return UnreachableError(
                f"{address} shares no algorithm with us: {error}",
                "Update its SSH server. If it knows only SHA-1 RSA keys, add "
                "`-o HostKeyAlgorithms=+ssh-rsa` to ansible_ssh_common_args, or "
                "`HostKeyAlgorithms +ssh-rsa` under this host in ~/.ssh/config.",
            )
        if greeted:
            return UnreachableError(
                f"the SSH handshake with {address} failed: {str(error) or 'it closed the connection'}",
                "Try again; if it persists, read the log of the board's SSH server.",
            )
        if self.route.proxy_command and (words := self._wire.last_errors()):
            return UnreachableError(f"the ProxyCommand for {address} failed: {words}", "Try it by hand.")
        return Dropped(
            f"{address} closed the connection without an SSH greeting",
            "Check that this is the board's SSH port, and that the board has booted.",
        )
