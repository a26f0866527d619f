"""The whole way to a board, decided from its endpoint, its SSH arguments and ssh_config."""

from __future__ import annotations

import getpass
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from npufleet.errors import UsageError
from npufleet.transport.endpoint import Endpoint
from npufleet.transport.ssh_args import (
    Hop,
    Settings,
    SshArgs,
    parse_forwarder,
    parse_hops,
    parse_port,
    parse_ssh_args,
)
from npufleet.transport.ssh_config import SshConfig, split_words

_MAX_HOPS = 8
_DEFAULT_KEYS = ["~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"]
_METHODS = {
    "publickey": "pubkeyauthentication",
    "password": "passwordauthentication",
    "keyboard-interactive": "kbdinteractiveauthentication",
}
_NO = ("no", "false", "off")
_YES = ("yes", "true")
# Host and user names reach a shell through ProxyCommand and `Match exec`.
_PLAIN_HOST = re.compile(r"[\w:][\w.:%+-]*")
_PLAIN_USER = re.compile(r"\w[\w.@+\\ -]*")


@dataclass(frozen=True)
class Credentials:
    """The login methods, keys and password to try for one host."""

    methods: tuple[str, ...]
    # The inventory's keys, whose faults are worth reporting, and then ssh_config's or the usual ones.
    named_keys: tuple[Path, ...]
    other_keys: tuple[Path, ...]
    agent: str
    identities_only: bool
    allow_sha1: bool
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Trust:
    """How a host's key is judged."""

    name: str
    check: bool
    accept_new: bool
    known_hosts: tuple[Path, ...]
    # Where we remember keys; None remembers nothing.
    store: Path | None
    allow_sha1: bool


@dataclass(frozen=True)
class Route:
    """Everything that is needed to connect to one host. `via` is its jump host."""

    host: str
    port: int
    user: str
    credentials: Credentials
    trust: Trust
    via: Route | None
    proxy_command: str | None
    # Left out of comparisons, so that boards which differ in these still share a jump host.
    name: str = field(compare=False)
    timeout_s: float = field(compare=False)
    borrowed_keys: tuple[Path, ...] = field(default=(), compare=False)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def place(self) -> str:
        """The address with its jump hosts', which tells apart boards with the same private address."""
        return f"{self.address} via {self.via.place}" if self.via else self.address


class Router:
    """Works out routes from endpoints and the user's ssh_config."""

    def __init__(self) -> None:
        self._config = SshConfig()

    def route(self, endpoint: Endpoint) -> Route:
        """Work out the route to an endpoint. Raises UsageError."""
        args = parse_ssh_args(endpoint.ssh_args)
        if endpoint.key_file:
            args.settings.setdefault("identityfile", []).insert(0, endpoint.key_file.replace("%", "%%"))
        if not endpoint.check_host_key:
            args.settings["stricthostkeychecking"] = ["no"]
        hop = Hop(endpoint.host.removeprefix("[").removesuffix("]"), endpoint.user, endpoint.port)
        route = self._resolve(hop, args, endpoint.connect_timeout_s, 0)
        # A jump host is offered the board's keys, but never the board's password.
        return replace(
            route,
            name=endpoint.name,
            credentials=replace(route.credentials, password=endpoint.password),
            via=_with_borrowed_keys(route.credentials.named_keys, route.via),
        )

    def _resolve(
        self, hop: Hop, args: SshArgs, timeout_s: float, depth: int, via: Route | None = None
    ) -> Route:
        given = args.settings
        port = _first(given, "port", "") if hop.port is None else str(hop.port)
        hop = Hop(hop.host, hop.user or _first(given, "user", ""), parse_port(port) if port else None)
        _check_names(hop, depth)
        configured = self._config.settings_for(hop, args.config_file)
        if via or "proxyjump" in given or "proxycommand" in given:
            configured = {key: value for key, value in configured.items() if not key.startswith("proxy")}
        settings = configured | given
        tokens = {
            "h": _expand(_first(settings, "hostname", "%h"), {"h": hop.host}),
            "p": str(hop.port or parse_port(_first(settings, "port", "22"))),
            "r": hop.user or _first(settings, "user", "") or _local_user(),
            "n": hop.host,
            "d": str(Path.home()),
            "u": _local_user(),
        }
        seconds = _first(settings, "connecttimeout", "").removesuffix("s")
        timeout_s = (int(seconds) if seconds.isdecimal() else 0) or timeout_s
        command = _first(settings, "proxycommand", "none")
        via = via or self._jump_host(settings, tokens, args.config_file, timeout_s, depth + 1)
        return Route(
            host=tokens["h"],
            port=int(tokens["p"]),
            user=tokens["r"],
            credentials=_credentials(given, configured, tokens),
            trust=_trust(settings, tokens, own_file="userknownhostsfile" in given),
            via=via,
            proxy_command=None if via or command.lower() == "none" else _expand(command, tokens),
            name=f"{tokens['r']}@{hop.host}" + (f":{hop.port}" if hop.port else ""),
            timeout_s=timeout_s,
        )

    def _jump_host(
        self,
        settings: Settings,
        tokens: dict[str, str],
        config_file: str | None,
        timeout_s: float,
        depth: int,
    ) -> Route | None:
        if forwarder := parse_forwarder(split_words(_first(settings, "proxycommand", ""))):
            return self._resolve(*forwarder, timeout_s, depth)
        via = None
        for hop in parse_hops(_expand(_first(settings, "proxyjump", "none"), tokens)):
            via = self._resolve(hop, SshArgs({}, config_file), timeout_s, depth, via)
        return via


def _check_names(hop: Hop, depth: int) -> None:
    if not _PLAIN_HOST.fullmatch(hop.host):
        raise UsageError(f"{hop.host!r} is not a host name or address", "Set the board's ansible_host.")
    if hop.user and not _PLAIN_USER.fullmatch(hop.user):
        raise UsageError(f"{hop.user!r} is not a user name", "Set the board's ansible_user.")
    if depth > _MAX_HOPS:
        raise UsageError(
            f"the jump host {hop.host} is reached through itself",
            f"Exclude it from the pattern in your SSH config, as in `Host * !{hop.host}`.",
        )


def _with_borrowed_keys(keys: tuple[Path, ...], route: Route | None) -> Route | None:
    return route and replace(route, borrowed_keys=keys, via=_with_borrowed_keys(keys, route.via))


def _credentials(given: Settings, configured: Settings, tokens: dict[str, str]) -> Credentials:
    settings = configured | given
    preferred = _first(settings, "preferredauthentications", ",".join(_METHODS)).split(",")
    agent = _first(settings, "identityagent", "SSH_AUTH_SOCK")
    return Credentials(
        methods=tuple(
            method
            for method in preferred
            if method in _METHODS and _first(settings, _METHODS[method], "yes").lower() not in _NO
        ),
        named_keys=_paths(given.get("identityfile", []), tokens),
        other_keys=_paths(configured.get("identityfile", _DEFAULT_KEYS), tokens),
        agent=agent if agent in ("none", "SSH_AUTH_SOCK") else str(_paths([agent], tokens)[0]),
        identities_only=_first(settings, "identitiesonly", "no").lower() in _YES,
        allow_sha1=_lists_sha1(settings, "pubkeyacceptedalgorithms"),
    )


def _trust(settings: Settings, tokens: dict[str, str], *, own_file: bool) -> Trust:
    strictness = _first(settings, "stricthostkeychecking", "ask").lower()
    names = split_words(_first(settings, "userknownhostsfile", "~/.ssh/known_hosts ~/.ssh/known_hosts2"))
    files = _paths([name for name in names if name.lower() not in ("none", "/dev/null", "nul")], tokens)
    system = split_words(_first(settings, "globalknownhostsfile", "/etc/ssh/ssh_known_hosts"))
    store = None
    if files:
        store = Path(f"{files[0]}.npufleet") if own_file else _state_folder() / "host_keys.jsonl"
    usual_name = tokens["h"] if tokens["p"] == "22" else f"[{tokens['h']}]:{tokens['p']}"
    return Trust(
        name=_first(settings, "hostkeyalias", usual_name).lower(),
        check=strictness not in _NO,
        accept_new=strictness not in _YES,
        known_hosts=files + _paths(system, tokens),
        store=store,
        allow_sha1=_lists_sha1(settings, "hostkeyalgorithms"),
    )


def _state_folder() -> Path:
    base = os.environ.get("LOCALAPPDATA" if os.name == "nt" else "XDG_STATE_HOME")
    return Path(base or Path.home() / ".local" / "state") / "npufleet"


def _lists_sha1(settings: Settings, keyword: str) -> bool:
    return "ssh-rsa" in _first(settings, keyword, "").lstrip("+^").split(",")


def _first(settings: Settings, keyword: str, default: str) -> str:
    return settings.get(keyword, [default])[0]


def _expand(text: str, tokens: dict[str, str]) -> str:
    return re.sub(r"%(.)", lambda match: "%" if match[1] == "%" else tokens.get(match[1], match[0]), text)


def _paths(names: list[str], tokens: dict[str, str]) -> tuple[Path, ...]:
    return tuple(Path(os.path.expanduser(os.path.expandvars(_expand(name, tokens)))) for name in names)


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no account.
        return "root"
