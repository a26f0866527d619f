"""The command line that starts an agent, and what it means when none starts."""

from __future__ import annotations

import hashlib
import shlex
import sys

from npufleet.board.bundle import bootstrap_source, zipapp
from npufleet.errors import BoardError
from npufleet.inventory import Settings
from npufleet.platforms.stdlib import stdlib_hint

SUDO_PROMPT = "[npufleet-sudo]"

_NO_PYTHON = "npufleet: no Python"
_OLD_PYTHON = "npufleet: Python is too old:"
# Plain python3 comes first: a BSP installs its runtime for that one.
_PYTHONS = ("python3", *(f"python3.{minor}" for minor in range(14, 7, -1)), "python")
# Valid in every Python, so that an old one can say so.
_STARTER = (
    "import os, sys; sys.version_info < (3, 8) and sys.exit("
    f'"{_OLD_PYTHON} " + sys.version.split()[0]); '
    # File names are UTF-8 in any locale. A variable would do that too, but reach the user's commands.
    'sys.getfilesystemencoding() == "utf-8" or '
    'os.execv(sys.executable, [sys.executable, "-Xutf8", "-c"] + sys.argv[1:]); '
    "exec(sys.argv.pop(1))"
)


def agent_command(settings: Settings) -> str:
    """Every word is quoted here. sudo wraps the launcher, which wraps the search for a Python."""
    bundle = zipapp()
    finder = (
        f"for p in {' '.join(map(_expandable, _pythons(settings)))}; do "
        'command -v "$p" >/dev/null && exec "$p" "$@"; done; '
        f"echo {_NO_PYTHON} >&2; exit 127"
    )
    env = ["env", *(f"{key}={value}" for key, value in settings.env.items())] if settings.env else []
    words = [*_sudo(settings), *settings.launcher, *env, "sh", "-c", finder, "sh", "-c", _STARTER]
    words += [bootstrap_source(), hashlib.sha256(bundle).hexdigest(), str(len(bundle)), settings.deploy_dir]
    # Under sudo `~` stays the login's home, so that a release is found with and without --become.
    keeps_home = settings.become and not settings.launcher and settings.become_user in (None, "root")
    return "exec " + shlex.join(words) + (' "$HOME"' if keeps_home else "")


def start_failure(settings: Settings, errors: str) -> BoardError:
    """Explain an agent that ended before it spoke, from its stderr."""
    lines = [line.strip() for line in errors.replace(SUDO_PROMPT, "").splitlines() if line.strip()]
    last = lines[-1] if lines else "it gave no reason"
    name_python = "Add Python 3.8 or later to the image, or set `python` for this board in the inventory."
    if _NO_PYTHON in errors:
        which = f"{settings.python} was not found" if settings.python else "no python3 is on its PATH"
        return BoardError(f"the board has no Python: {which}", name_python)
    if _OLD_PYTHON in errors:
        return BoardError(f"the board's Python is {last.rpartition(' ')[2]}, which is too old", name_python)
    if errors.count(SUDO_PROMPT) > 1:
        return BoardError("sudo refused the password", "Check ansible_become_password, or use -K.")
    if "Your password has expired" in errors:
        return BoardError(
            "the board wants a new password for this login", "Log in once with `ssh`, and set one."
        )
    if last.startswith("Unmatched "):
        return BoardError(
            "the login's shell is csh or tcsh, which cannot start the agent",
            "Log in as a user whose shell is sh or bash, or change it with `chsh`.",
        )
    if settings.become and "sudo" in errors:
        return BoardError(
            f"sudo did not start the agent: {last}",
            "Give sudo's password with -K or ansible_become_password, or leave out --become.",
        )
    if hint := stdlib_hint(last):
        return BoardError(f"the board's Python lacks part of its standard library: {last}", hint)
    if settings.launcher:
        return BoardError(
            f"the agent did not start under deploy_launcher: {last}",
            "The launcher must pass stdin on and open no terminal, as `docker exec -i NAME` does.",
        )
    return BoardError(f"the agent did not start: {last}", "Check that `ssh BOARD python3 -V` works.")


def _pythons(settings: Settings) -> tuple[str, ...]:
    if settings.python:
        return (settings.python,)
    # On this computer, our own Python is the one known to have the runtimes.
    return (sys.executable,) if settings.endpoint.local and not settings.launcher else _PYTHONS


def _expandable(path: str) -> str:
    return '"$HOME"' + shlex.quote(path[1:]) if path.startswith("~/") else shlex.quote(path)


def _sudo(settings: Settings) -> list[str]:
    if not settings.become:
        return []
    user = settings.become_user or "root"
    asking = ["-S", "-p", SUDO_PROMPT] if settings.become_password is not None else ["-n"]
    # Stock images log in as root and have no sudo.
    script = '[ "$(id -un)" = "$0" ] && exec "$@"; exec ' + shlex.join(["sudo", "-H", *asking, "-u", user])
    return ["sh", "-c", script + ' -- "$@"', user]
