"""Which host keys are trusted: those in the user's known_hosts, and those that we remember.

Our store is a log of JSON lines that is only ever appended to, so processes share it without a lock.
A line whose key is null forgets a host; after it, the first key recorded for that host is the one.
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
        remembered, forgotten = _remembered_key(route)
        if not forgotten and (entries := self._entries(route, "")):
            return {entry.key: entry.where for entry in entries}
        return {remembered: str(route.trust.store)} if remembered else {}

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
        raise HostKeyError(
            f"the host key of {route.address} changed: it was {old.fingerprint} in {expected[old]}, "
            f"and is now {key.fingerprint}",
            f"If you reflashed or replaced it, run: deploy forget-key --board {shlex.quote(route.name)}",
        )

    def forget(self, route: Route) -> bool:
        remembered, forgotten = _remembered_key(route)
        if not remembered and (forgotten or not self._entries(route, "")):
            return False
        try:
            _record(route, None)
        except OSError as error:
            raise UsageError(
                f"cannot write {route.trust.store}: {error.strerror}", "Make it writable, then try again."
            ) from None
        return route.trust.store is not None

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
        found = []
        for path in route.trust.known_hosts:
            text = read_text_or_empty(path)
            with self._lock:
                if path not in self._known_hosts or self._known_hosts[path][0] != text:
                    self._known_hosts[path] = text, _parse_known_hosts(path, text)
                entries = self._known_hosts[path][1]
            found += [entry for entry in entries if entry.marker == marker and entry.covers(route.trust.name)]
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


def _remembered_key(route: Route) -> tuple[HostKey | None, bool]:
    """The remembered key, and whether this host has ever been forgotten."""
    key, forgotten = None, False
    quoted_name = json.dumps(_stored_name(route))
    for line in read_text_or_empty(route.trust.store).splitlines() if route.trust.store else ():
        if quoted_name not in line:
            continue
        try:
            record = json.loads(line)
            if record["format"] != FORMAT:
                raise HostKeyError(
                    f"{route.trust.store} was written by a newer version of deploy", "Upgrade npufleet."
                )
            if record["key"] is None:
                key, forgotten = None, True
            elif key is None:
                key = HostKey.parse(*record["key"].split())
        except (ValueError, KeyError, TypeError, AttributeError):
            # A full disk leaves half a line.
            continue
    return key, forgotten


def _record(route: Route, key: HostKey | None) -> None:
    store = route.trust.store
    if store is None:
        return
    line = json.dumps({"format": FORMAT, "host": _stored_name(route), "key": key and str(key)})
    store.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with store.open("ab") as file:
        # The line break comes first, to end any half-written line.
        file.write(f"\n{line}".encode())
