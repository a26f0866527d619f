"""Which host keys are trusted: those in the user's known_hosts, and those that we remember.

Our store is a log of JSON lines that is only ever appended to, so processes share it without a lock.
A line whose key is null forgets a host; after it, the first key recorded for that host is the one.
A line may also name the board, which serves only to explain a changed key.
"""

from __future__ import annotations

import base64
import hashlib
import hmac
import json
import shlex
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import HostKeyError, UsageError
from npufleet.text.textfile import read_text_or_empty
from npufleet.transport.route import Route
from npufleet.transport.ssh_config import matches

FORMAT = 1
# Earlier versions find a host's lines by searching for its quoted name, so this field and its value
# hold a space, which no host's name does.
_NAME_FIELD, _NAME_PREFIX = "known as", "board "


@dataclass(frozen=True)
class HostKey:
    kind: str
    blob: bytes

    @classmethod
    def parse(cls, kind: str, encoded: str) -> HostKey:
        return cls(kind, base64.b64decode(encoded, validate=True))

    def __str__(self) -> str:
        return f"{self.kind} {base64.b64encode(self.blob).decode()}"

    @property
    def fingerprint(self) -> str:
        digest = base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")
        return f"SHA256:{digest} ({self.kind})"


@dataclass(frozen=True)
class _Remembered:
    """What our store says of one host. `forgotten` is whether it ever has been."""

    key: HostKey | None = None
    forgotten: bool = False
    board: str | None = None


@dataclass(frozen=True)
class _KnownHost:
    """A line of known_hosts."""

    marker: str
    hosts: str
    key: HostKey
    where: str

    def covers(self, name: str) -> bool:
        if not self.hosts.startswith("|1|"):
            return matches(name, self.hosts.split(","))
        try:
            salt, digest = map(base64.b64decode, self.hosts[3:].split("|"))
        except ValueError:
            return False
        return hmac.digest(salt, name.encode(), "sha1") == digest


class HostKeys:
    """Checks the keys that hosts show, and remembers new ones."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._lock = threading.Lock()
        self._known_hosts: dict[Path, tuple[str, list[_KnownHost]]] = {}

    def expected(self, route: Route) -> dict[HostKey, str]:
        """The keys that this host may show, each with the place that says so."""
        if not route.trust.check:
            return {}
        remembered = _remembered(route)
        if not remembered.forgotten and (entries := self._entries(route, "")):
            return {entry.key: entry.where for entry in entries}
        return {remembered.key: str(route.trust.store)} if remembered.key else {}

    def verify(self, route: Route, key: HostKey) -> None:
        """Remember a new host's key; raise HostKeyError for a changed one."""
        if not route.trust.check:
            return
        for entry in self._entries(route, "@revoked"):
            if entry.key == key:
                raise HostKeyError(
                    f"the host key of {route.address}, {key.fingerprint}, is revoked in {entry.where}",
                    "Give the board a new host key.",
                )
        expected = self.expected(route) or self._accept_new(route, key)
        if key in expected:
            return
        old = next((known for known in expected if known.kind == key.kind), next(iter(expected)))
        message = (
            f"the host key of {route.address} changed: it was {old.fingerprint} in {expected[old]}, "
            f"and is now {key.fingerprint}"
        )
        if owners := self._other_owners(route, key):
            raise HostKeyError(
                f"{message}, which belongs to {' and '.join(owners[:3])}",
                "That board may have been given this address: correct the inventory. If the two run one "
                "cloned image instead, see 'Host keys' in docs/connecting.md.",
            )
        forget = f"deploy forget-key --board {shlex.quote(route.name)}"
        raise HostKeyError(message, f"If you reflashed, moved or replaced it, run: {forget}")

    def forget(self, route: Route) -> bool:
        remembered = _remembered(route)
        if not remembered.key and (remembered.forgotten or not self._entries(route, "")):
            return False
        try:
            _record(route, None)
        except OSError as error:
            raise UsageError(
                f"cannot write {route.trust.store}: {error.strerror}", "Make it writable, then try again."
            ) from None
        return route.trust.store is not None

    def _other_owners(self, route: Route, key: HostKey) -> list[str]:
        """Name the other hosts that are known by this key; none if this board was, at an earlier address."""
        hosts = _read_store(route.trust.store)
        owners = {host: known.board for host, known in hosts.items() if known.key == key}
        if route.name in owners.values():
            return []
        remembered = [
            host if board in (None, host) else f"{board} at {host}" for host, board in owners.items()
        ]
        return remembered or [
            f"the host in {entry.where}"
            for entry in self._all_entries(route)
            if entry.key == key and not entry.marker and not entry.covers(route.trust.name)
        ]

    def _accept_new(self, route: Route, key: HostKey) -> dict[HostKey, str]:
        if not route.trust.accept_new:
            raise HostKeyError(
                f"the host key of {route.address}, {key.fingerprint}, is not known, "
                "and StrictHostKeyChecking is on",
                "Add it to your known_hosts, or set StrictHostKeyChecking=accept-new.",
            )
        try:
            _record(route, key)
        except OSError as error:
            self._warn(
                f"Cannot write {route.trust.store} ({error.strerror}), "
                "so a changed host key will go unnoticed."
            )
        # Another process may have recorded a key first.
        return self.expected(route) or {key: ""}

    def _entries(self, route: Route, marker: str) -> list[_KnownHost]:
        entries = self._all_entries(route)
        return [entry for entry in entries if entry.marker == marker and entry.covers(route.trust.name)]

    def _all_entries(self, route: Route) -> list[_KnownHost]:
        found = []
        for path in route.trust.known_hosts:
            text = read_text_or_empty(path)
            with self._lock:
                if path not in self._known_hosts or self._known_hosts[path][0] != text:
                    self._known_hosts[path] = text, _parse_known_hosts(path, text)
                found += self._known_hosts[path][1]
        return found


def _parse_known_hosts(path: Path, text: str) -> list[_KnownHost]:
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        words = line.split()
        marker = words.pop(0) if words and words[0].startswith("@") else ""
        if len(words) < 3 or words[0].startswith("#"):
            continue
        try:
            entries.append(_KnownHost(marker, words[0], HostKey.parse(*words[1:3]), f"{path}:{number}"))
        except ValueError:
            continue
    return entries


def _stored_name(route: Route) -> str:
    return f"{route.trust.name} via {route.via.place}" if route.via else route.trust.name


def _remembered(route: Route) -> _Remembered:
    host = _stored_name(route)
    return _read_store(route.trust.store, json.dumps(host)).get(host, _Remembered())


def _read_store(store: Path | None, mentioning: str = "") -> dict[str, _Remembered]:
    """Read what is remembered of each host. `mentioning` spares parsing the lines that lack that text."""
    hosts: dict[str, _Remembered] = {}
    for line in read_text_or_empty(store).splitlines() if store else ():
        if mentioning not in line:
            continue
        try:
            record = json.loads(line)
            if record["format"] != FORMAT:
                raise HostKeyError(f"{store} was written by a newer version of deploy", "Upgrade npufleet.")
            before = hosts.get(record["host"], _Remembered())
            if record["key"] is None:
                hosts[record["host"]] = _Remembered(forgotten=True)
            elif before.key is None:
                board = record.get(_NAME_FIELD, "").removeprefix(_NAME_PREFIX) or None
                hosts[record["host"]] = _Remembered(
                    HostKey.parse(*record["key"].split()), before.forgotten, board
                )
        except (ValueError, KeyError, TypeError, AttributeError):
            # A full disk leaves half a line.
            continue
    return hosts


def _record(route: Route, key: HostKey | None) -> None:
    store = route.trust.store
    if store is None:
        return
    record = {"format": FORMAT, "host": _stored_name(route), "key": key and str(key)}
    line = json.dumps({**record, _NAME_FIELD: _NAME_PREFIX + route.name})
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with store.open("ab") as file:
        # The line break comes first, to end any half-written line.
        file.write(f"\n{line}".encode())
