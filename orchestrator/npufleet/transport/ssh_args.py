"""OpenSSH's command-line arguments, read into ssh_config settings."""

from __future__ import annotations

import getopt
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from npufleet.errors import UsageError, suggestion

# Lower-case keyword -> its values, in order. The first one counts, except for IdentityFile.
Settings = dict[str, list[str]]

_HONOURED = """
    ConnectTimeout GlobalKnownHostsFile HostKeyAlgorithms HostKeyAlias HostName IdentitiesOnly
    IdentityAgent IdentityFile KbdInteractiveAuthentication PasswordAuthentication Port
    PreferredAuthentications ProxyCommand ProxyJump PubkeyAcceptedAlgorithms PubkeyAuthentication
    StrictHostKeyChecking User UserKnownHostsFile
"""
# These tune the ssh program itself, and change neither where a connection goes nor who is trusted.
_WITHOUT_EFFECT = """
    AddKeysToAgent BatchMode CheckHostIP Compression ConnectionAttempts ControlMaster ControlPath
    ControlPersist ForwardAgent ForwardX11 GSSAPIAuthentication HashKnownHosts IPQoS LogLevel
    NumberOfPasswordPrompts RequestTTY ServerAliveCountMax ServerAliveInterval TCPKeepAlive
    UpdateHostKeys UseKeychain VisualHostKey
"""
HONOURED = frozenset(_HONOURED.lower().split())
_OLD_NAMES = {
    "challengeresponseauthentication": "kbdinteractiveauthentication",
    "pubkeyacceptedkeytypes": "pubkeyacceptedalgorithms",
}
_FLAG_KEYWORDS = {"-J": "proxyjump", "-i": "identityfile", "-l": "user", "-p": "port"}
_FLAGS_WITHOUT_EFFECT = "AaCnqTtvXxY"
_YES_OR_NO = "yes|no|true|false"
_VALID = {
    "connecttimeout": r"\d{1,6}s?|none",
    "identitiesonly": _YES_OR_NO,
    "kbdinteractiveauthentication": _YES_OR_NO,
    "passwordauthentication": _YES_OR_NO,
    "stricthostkeychecking": f"{_YES_OR_NO}|off|ask|accept-new",
    "hostkeyalgorithms": r"[+^].+",
    "pubkeyacceptedalgorithms": r"[+^].+",
}
_HOP = re.compile(r"(?:ssh://)?(?:(.+)@)?(?:\[([^\]]+)\]|([^:@\s]+))(?::(\d+))?")
_WHERE = "Change it in the board's ansible_ssh_common_args or ansible_ssh_extra_args."


@dataclass(frozen=True)
class SshArgs:
    settings: Settings
    config_file: str | None = None


@dataclass(frozen=True)
class Hop:
    host: str
    user: str | None = None
    port: int | None = None


def split_setting(line: str) -> tuple[str, str]:
    """Split `Keyword=value` or `Keyword value`."""
    keyword, *value = re.split(r"\s*=\s*|\s+", line.strip(), maxsplit=1)
    return keyword, "".join(value)


def add_setting(settings: Settings, keyword: str, value: str) -> None:
    """Record a setting if it is one that we act on."""
    keyword = _OLD_NAMES.get(keyword.lower(), keyword.lower())
    if keyword not in HONOURED:
        return
    # The two exclude each other, and the first one given wins.
    if keyword.startswith("proxy") and ("proxyjump" in settings or "proxycommand" in settings):
        return
    if re.fullmatch(r"\"[^\"]*\"|'[^']*'", value) and not keyword.endswith("knownhostsfile"):
        value = value[1:-1]
    settings.setdefault(keyword, []).append(value)


def parse_port(text: str) -> int:
    if not (re.fullmatch(r"[0-9]{1,5}", text) and 0 < int(text) < 65536):
        raise UsageError(f"{text!r} is not an SSH port", "Use a number from 1 to 65535.")
    return int(text)


def parse_hops(text: str) -> list[Hop]:
    if text.lower() == "none":
        return []
    hops = []
    for part in text.split(","):
        match = _HOP.fullmatch(part.strip())
        if not match:
            raise UsageError(f"{part!r} is not a jump host", "Write it as user@host or user@host:port.")
        hops.append(Hop(match[2] or match[3], match[1], parse_port(match[4]) if match[4] else None))
    return hops


def parse_ssh_args(args: Sequence[str]) -> SshArgs:
    flags, words = _split(args, "")
    if words:
        raise UsageError(
            f"unexpected word {words[0]!r} among the SSH arguments",
            'Quote a value that has spaces, as in -o ProxyCommand="ssh -W %h:%p bastion".',
        )
    return _interpret(flags)


def parse_forwarder(words: Sequence[str]) -> tuple[Hop, SshArgs] | None:
    """Recognise `ssh -W %h:%p HOST`, which is a jump host by another name."""
    if not words or words[0] not in ("ssh", "ssh.exe"):
        return None
    try:
        flags, hosts = _split(words[1:], "W:")
        forwards = [value for flag, value in flags if flag == "-W"]
        if forwards not in (["%h:%p"], ["[%h]:%p"]) or len(hosts) != 1:
            return None
        others = [(flag, value) for flag, value in flags if flag != "-W"]
        if re.search(r"[%$`;|&<>]", "".join([*hosts, *(value for _, value in others)])):
            return None
        return parse_hops(hosts[0])[0], _interpret(others)
    except (UsageError, IndexError):
        return None


def _split(args: Sequence[str], more_flags: str) -> tuple[list[tuple[str, str]], list[str]]:
    try:
        return getopt.gnu_getopt(list(args), f"F:J:i:l:o:p:{_FLAGS_WITHOUT_EFFECT}{more_flags}")
    except getopt.GetoptError as error:
        cause = "needs a value" if error.opt in tuple("FJilop") else "is not supported"
        dashes = "--" if len(error.opt) > 1 else "-"
        raise UsageError(f"the SSH argument {dashes}{error.opt} {cause}", _WHERE) from None


def _interpret(flags: list[tuple[str, str]]) -> SshArgs:
    settings: Settings = {}
    config_file = None
    unsupported = []
    known = HONOURED | _OLD_NAMES.keys() | set(_WITHOUT_EFFECT.lower().split())
    for flag, value in flags:
        if flag == "-F":
            config_file = os.devnull if value == "none" else os.path.expanduser(value)
        elif flag in _FLAG_KEYWORDS:
            add_setting(settings, _FLAG_KEYWORDS[flag], value)
        elif flag == "-o":
            keyword, value = split_setting(value)
            if keyword.lower() not in known:
                unsupported.append(keyword)
            elif not value:
                raise UsageError(f"the SSH option {keyword} needs a value", _WHERE)
            elif not re.fullmatch(
                _VALID.get(_OLD_NAMES.get(keyword.lower(), keyword.lower()), ".+"), value.lower()
            ):
                unsupported.append(f"{keyword}={value}")
            add_setting(settings, keyword, value)
    if unsupported:
        near = suggestion(unsupported[0], _HONOURED.split()) if "=" not in unsupported[0] else None
        raise UsageError(
            f"unsupported SSH option: {', '.join(unsupported)}", f"{near or ''} {_WHERE}".strip()
        )
    if config_file and config_file != os.devnull and not os.path.isfile(config_file):
        raise UsageError(f"the SSH config file {config_file} (-F) does not exist", _WHERE)
    for port in settings.get("port", ()):
        parse_port(port)
    for jump in settings.get("proxyjump", ()):
        parse_hops(jump)
    return SshArgs(settings, config_file)
