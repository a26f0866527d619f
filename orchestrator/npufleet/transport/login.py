"""Logging in: no credential first, then keys, the agent's keys, and the password."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import paramiko

from npufleet.errors import LoginError
from npufleet.transport.keyring import Keyring, SshAgent, public_blob
from npufleet.transport.route import Route

# Returns the methods that the server still wants, when it asks for a second factor.
Attempt = Callable[[paramiko.Transport], list[str]]


class HungUp(Exception):
    """The server ended the connection after some refusals; the rest need a new one."""


class Login:
    """Tries each credential in turn for one dial. It carries on where it was on a new connection."""

    def __init__(self, route: Route, keyring: Keyring) -> None:
        self.on_progress: Callable[[], None] = lambda: None
        self.round_trip_s = 0.0
        self._route = route
        self._keyring = keyring
        self._agent: SshAgent | None = None
        self._untried = {method: self._attempts(method) for method in route.credentials.methods}
        self._refused: list[str] = []
        self._key_faults: list[LoginError] = []
        self._allowed: list[str] = []
        self._partly_in = False

    def authenticate(self, transport: paramiko.Transport) -> None:
        self.on_progress()
        began = time.monotonic()
        self._allowed = list(self._untried)
        try:
            self._allowed = transport.auth_none(self._route.user)
        except paramiko.BadAuthenticationType as refusal:
            self._allowed = list(refusal.allowed_types)
        except paramiko.AuthenticationException:
            if not transport.is_active():
                raise
        # That was two exchanges: the request for the service, and the attempt.
        self.round_trip_s = (time.monotonic() - began) / 2
        first = True
        while not transport.is_authenticated():
            self._try_next(transport, first)
            first = False

    def close(self) -> None:
        if self._agent:
            self._agent.close()

    def _try_next(self, transport: paramiko.Transport, first: bool) -> None:
        method, label, attempt = self._next()
        self.on_progress()
        try:
            self._allowed = attempt(transport)
            self._partly_in = True
        except (paramiko.SSHException, EOFError, OSError):
            if transport.is_active() or first:
                self._refused.append(label)
            else:
                # The server may have hung up before it looked at this one.
                self._untried[method] = chain([(label, attempt)], self._untried[method])
            if not transport.is_active():
                raise HungUp from None

    def _next(self) -> tuple[str, str, Attempt]:
        for method, attempts in self._untried.items():
            if method in self._allowed and (found := next(attempts, None)):
                return method, *found
        raise self._failure()

    def _attempts(self, method: str) -> Iterator[tuple[str, Attempt]]:
        user, password = self._route.user, self._route.credentials.password
        if method == "publickey":
            offered = set()
            for label, key in self._keys():
                if (identity := (key.asbytes(), key.public_blob is None)) not in offered:
                    offered.add(identity)
                    yield label, partial(paramiko.Transport.auth_publickey, username=user, key=key)
        elif password is None or "the password" in self._refused:
            # Sending a wrong password a second way would only bring a lock-out nearer.
            return
        elif method == "password":
            yield "the password", lambda link: link.auth_password(user, password, fallback=False)
        else:
            yield (
                "the password",
                lambda link: link.auth_interactive(user, lambda _, __, prompts: [password] * len(prompts)),
            )

    def _keys(self) -> Iterator[tuple[str, paramiko.PKey]]:
        credentials = self._route.credentials
        for path in credentials.named_keys + self._route.borrowed_keys:
            yield from self._key_from(path)
        for path in credentials.other_keys:
            if path.exists() and not (credentials.identities_only and credentials.named_keys):
                yield from self._key_from(path)
        if not credentials.identities_only:
            for key in self._agent_keys():
                yield "ssh-agent's keys", key

    def _key_from(self, path: Path) -> Iterator[tuple[str, paramiko.PKey]]:
        credentials = self._route.credentials
        key = self._keyring.load(path, credentials.password if path in credentials.named_keys else None)
        if isinstance(key, LoginError):
            blob = public_blob(path)
            held = next((held for held in self._agent_keys() if held.blob == blob), None)
            if held is None:
                self._key_faults.append(key)
                return
            key = held
        yield f"the key {path}", key

    def _agent_keys(self) -> tuple[paramiko.AgentKey, ...]:
        self._agent = self._agent or SshAgent(self._route.credentials.agent)
        return self._agent.get_keys()

    def _failure(self) -> LoginError:
        route = self._route
        causes = [f"it refused {', '.join(dict.fromkeys(self._refused))}"] if self._refused else []
        if self._partly_in:
            causes.append("it wants a second factor")
        causes += [fault.message for fault in self._key_faults]
        causes.append(f"it accepts: {', '.join(self._allowed) or 'nothing'}")
        if "the password" in self._refused:
            hint = "Check the user and the password in the inventory."
        elif self._key_faults and self._key_faults[0].hint:
            hint = self._key_faults[0].hint
        elif route.credentials.password is None and {"password", "keyboard-interactive"} & {*self._allowed}:
            hint = (
                "Check the user. Give a password (-k, ansible_password) or a key (ansible_private_key_file)."
            )
        else:
            hint = "Check the user, and name a key that it knows (ansible_private_key_file)."
        return LoginError(f"cannot log in to {route.address} as {route.user}: {'; '.join(causes)}", hint)
