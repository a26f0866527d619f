"""What a playbook's tasks need of the system: guarded commands, its own programs, and the login."""

from __future__ import annotations

import contextlib
import glob
import os
import time

from npufleet_agent import sysroot
from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.system import shell

_SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


@call
def command(
    session: Session,
    argv: list[str],
    timeout_s: float | None,
    env: dict[str, str],
    cwd: str | None,
    creates: str | None,
    removes: str | None,
    expand: bool,
    check: bool,
    blob: bytes = b"",
) -> Message:
    """Run a program, unless `creates` exists or `removes` does not. Both are globs."""
    cwd = cwd and _expanded(cwd, env)

    def exists(pattern: str) -> bool:
        return bool(glob.glob(os.path.join(glob.escape(cwd or ""), _expanded(pattern, env))))

    if creates and exists(creates):
        return {"spared": f"{creates} exists"}
    if removes and not exists(removes):
        return {"spared": f"{removes} does not exist"}
    if check:
        return {}
    words = [_expanded(word, env) for word in argv] if expand else argv
    return {"completed": shell.run(session, words, timeout_s, env, cwd, blob=blob)}


@call
def programs(session: Session, names: list[str]) -> dict[str, str | None]:
    """The path by which to run each of the system's programs, or None.

    A simulated board has only those under its prefix: any other would reboot or reconfigure the computer
    that it runs on.
    """
    return {name: _program(name) for name in names}


@call
def login(session: Session) -> Message:
    user = str(os.geteuid())
    with contextlib.suppress(KeyError, ImportError):
        import pwd

        user = pwd.getpwuid(os.geteuid()).pw_name
    return {
        "user": user,
        "uid": os.geteuid(),
        "gid": os.getegid(),
        "home": os.path.expanduser("~"),
        "env": dict(os.environ),
        "system": os.uname().sysname,
        "os_release": sysroot.read("/etc/os-release") or "",
        "cpuinfo": sysroot.read("/proc/cpuinfo", 1 << 20) or "",
        "meminfo": sysroot.read("/proc/meminfo") or "",
        "uptime": sysroot.read("/proc/uptime") or "",
        "zones": [time.strftime("%Z"), time.tzname[1]],
        "clock_s": time.time(),
        "utc_offset_s": time.localtime().tm_gmtoff,
    }


def _program(name: str) -> str | None:
    prefix = sysroot.prefix()
    folders = _SYSTEM_FOLDERS if prefix else (*os.get_exec_path(), *_SYSTEM_FOLDERS)
    for folder in folders:
        path = sysroot.real(os.path.join(folder, name))
        confined = not prefix or os.path.realpath(path).startswith(os.path.realpath(prefix) + "/")
        if confined and os.path.isfile(path) and os.access(path, os.X_OK):
            return path
    return None


def _expanded(word: str, env: dict[str, str]) -> str:
    """`~` and `$NAME`, with the task's own environment in force. An unknown name stays as it is."""
    import re

    known = {**os.environ, **env}
    word = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda found: known.get(found[1] or found[2], found[0]), word)
    return os.path.expanduser(word)
