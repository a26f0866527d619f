"""What the user's ssh_config says about a host.

`ssh -G` is the authority. A plain reading of the files comes first: it spares one process per board
when nothing in them applies, and it is the answer on a machine that has no ssh.
"""

from __future__ import annotations

import glob
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from npufleet.errors import UsageError
from npufleet.text.textfile import read_text_or_empty
from npufleet.transport.ssh_args import Hop, Settings, add_setting, split_setting

_SYSTEM_CONFIG = Path("/etc/ssh/ssh_config")
_MAX_INCLUDE_DEPTH = 16
_SSH_TIMEOUT_S = 20


def split_words(text: str) -> list[str]:
    """Split at spaces outside quotes. Backslashes stay, for the sake of Windows paths."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
    try:
        return list(lexer)
    except ValueError:
        return text.split()


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a name fits OpenSSH's patterns: `*`, `?`, and `!` to exclude."""
    found = False
    for pattern in patterns:
        body = pattern.removeprefix("!").lower()
        if "*" in body or "?" in body:
            hit = bool(re.fullmatch(re.escape(body).replace(r"\*", ".*").replace(r"\?", "."), name.lower()))
        else:
            hit = body == name.lower()
        if hit and pattern.startswith("!"):
            return False
        found |= hit
    return found


def account_home() -> Path:
    """The home folder that ssh uses: it ignores $HOME, which we follow."""
    if sys.platform == "win32":
        return Path.home()
    import pwd

    try:
        return Path(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return Path.home()


class SshConfig:
    """Looks up a host's settings, and reads each config file only once."""

    def __init__(self) -> None:
        self._files: dict[Path, list[tuple[str, str]]] = {}

    def settings_for(self, hop: Hop, config_file: str | None) -> Settings:
        own = Path.home() / ".ssh" / "config"
        if config_file is None and Path.home() != account_home():
            config_file = str(own)
        settings: Settings = {}
        undecided = self._read(Path(config_file or own), own.parent, hop.host, settings)
        if config_file is None:
            undecided |= self._read(_SYSTEM_CONFIG, _SYSTEM_CONFIG.parent, hop.host, settings)
        ssh = shutil.which("ssh") if settings or undecided else None
        return _ask_ssh(ssh, hop, config_file) if ssh else settings

    def _read(self, path: Path, base: Path, host: str, settings: Settings, depth: int = 0) -> bool:
        """Add what applies to `host`. Returns whether some line needs ssh itself to judge it."""
        applies, undecided = True, False
        for keyword, value in self._lines(path):
            if keyword == "host":
                applies = matches(host, split_words(value))
            elif keyword == "match":
                applies = value.lower() == "all"
                undecided |= not applies
            elif applies and keyword == "include" and depth < _MAX_INCLUDE_DEPTH:
                for pattern in split_words(value):
                    whole = os.path.join(glob.escape(str(base)), os.path.expanduser(pattern))
                    for included in sorted(glob.glob(whole)):
                        undecided |= self._read(Path(included), base, host, settings, depth + 1)
            elif applies:
                undecided |= keyword == "canonicalizehostname"
                add_setting(settings, keyword, value)
        return undecided

    def _lines(self, path: Path) -> list[tuple[str, str]]:
        if path not in self._files:
            text = read_text_or_empty(path)
            lines = (split_setting(re.sub(r"(^|\s)#.*", "", line)) for line in text.splitlines())
            self._files[path] = [(keyword.lower(), value) for keyword, value in lines if value]
        return self._files[path]


def _ask_ssh(ssh: str, hop: Hop, config_file: str | None) -> Settings:
    command = [ssh, "-G"]
    for flag, value in (("-F", config_file), ("-l", hop.user), ("-p", hop.port)):
        if value:
            command += [flag, str(value)]
    hint = f"`ssh -G {hop.host}` must succeed; mend the SSH config that it reads."
    try:
        done = subprocess.run(
            [*command, "--", hop.host], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SSH_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"ssh could not read its config: {error}", hint) from None
    if done.returncode:
        words = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"ssh rejects its config: {words[:400]}", hint)
    settings: Settings = {}
    for line in done.stdout.decode(errors="replace").splitlines():
        keyword, text = split_setting(line)
        add_setting(settings, keyword, _quote_paths(text) if keyword.endswith("knownhostsfile") else text)
    return settings


def _quote_paths(text: str) -> str:
    """Quote the files that `ssh -G` lists unquoted, with `~` already replaced by the account's home."""
    quoted = []
    for name in re.split(r" (?=[/~]|[A-Za-z]:[\\/]|__PROGRAMDATA__)", text):
        path = Path(name)
        if path.is_relative_to(account_home() / ".ssh"):
            name = str(Path.home() / path.relative_to(account_home()))
        quoted.append(shlex.quote(name))
    return " ".join(quoted)
