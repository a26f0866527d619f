"""Raw facts about the board. The host says what to look at, and works out what it means."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import os
import stat
import sys
import time

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure, call
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.store import disk
from npufleet_agent.system import interrupts

_PROBE_TIMEOUT_S = 120.0
_SERIAL_FILES = ("/sys/devices/soc0/serial_number", "/proc/device-tree/serial-number")


@call
def hello(session: Session, link_timeout_s: float) -> Message:
    session.link_timeout_s = link_timeout_s
    return {
        "folder": session.folder,
        "simulated": bool(sysroot.prefix()),
        "python": ".".join(map(str, sys.version_info[:3])),
        "boot_id": boot_id(),
        "serials": _serials(),
        "macs": _macs(),
        # Containers share their board's boot id and serial number, but not this.
        "root": "{0.st_dev}:{0.st_ino}".format(os.stat("/")),
    }


def boot_id() -> str | None:
    return (sysroot.read("/proc/sys/kernel/random/boot_id") or "").strip() or None


def _serials() -> list[str]:
    """The SoC's serial number, then the boot loader's. One that was never set reads as zeros."""
    found = ((sysroot.read(path, 256) or "").strip("\0\n ") for path in _SERIAL_FILES)
    return [serial for serial in found if serial.strip("0")]


def _macs() -> list[str]:
    """Bridges and the like come and go, so they count only where there is nothing else, as in a container."""
    found = {path: (sysroot.read(path) or "").strip() for path in sysroot.matches("/sys/class/net/*/address")}
    macs = {path: mac for path, mac in found.items() if mac.count(":") == 5 and mac.strip("0:")}
    wired = [
        mac for path, mac in macs.items() if "/devices/virtual/" not in os.path.realpath(sysroot.real(path))
    ]
    return list(dict.fromkeys(wired or macs.values()))


@call
def gather(session: Session, texts: list[str], paths: list[str], packages: list[str]) -> Message:
    """Read the files that match `texts`, describe those that match `paths`, and try the packages."""
    uname = os.uname()
    return {
        "hostname": uname.nodename,
        "machine": uname.machine,
        "kernel": (sysroot.read("/proc/sys/kernel/osrelease") or uname.release).strip(),
        "cpus": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
        "uid": os.geteuid(),
        "executable": sys.executable,
        "clock_s": time.time(),
        "free_bytes": disk.free_bytes(session.folder),
        "texts": read(session, texts),
        "paths": {path: _describe(path) for pattern in paths for path in _existing(pattern)},
        "interrupts": interrupts.hardware_numbers(sysroot.read(interrupts.PATH) or ""),
        "packages": _packages(session, packages),
    }


@call
def read(session: Session, patterns: list[str], limit: int = 4096) -> dict[str, str | None]:
    """The text of each system file that matches; None for one that cannot be read."""
    return {path: sysroot.read(path, limit) for pattern in patterns for path in sysroot.matches(pattern)}


def _existing(pattern: str) -> list[str]:
    found = sysroot.matches(pattern) or ([pattern] if "*" not in pattern else [])
    return [path for path in found if os.path.exists(sysroot.real(path))]


def _describe(path: str) -> Message:
    real = sysroot.real(path)
    status = os.stat(real)
    return {
        "size": status.st_size,
        "mode": stat.S_IMODE(status.st_mode),
        "readable": os.access(real, os.R_OK),
        "writable": os.access(real, os.W_OK),
        "group": _group_name(status.st_gid) if path.startswith("/dev/") else None,
    }


def _group_name(gid: int) -> str | None:
    """Yocto ships the module `grp` in a package of its own."""
    rows = (line.split(":") for line in (sysroot.read("/etc/group") or "").splitlines())
    return next((row[0] for row in rows if row[2:3] == [str(gid)]), None)


def _packages(session: Session, names: list[str]) -> Message:
    """Importing a runtime takes seconds on a board, so a success is kept until any package changes."""
    stamps = {name: _stamp(name) for name in names}
    key = [sys.executable, sys.version, os.environ.get("LD_LIBRARY_PATH"), stamps]
    cache_path = session.path("cache", "packages.json")
    known: Message = {}
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), open(cache_path) as file:
        cache = json.load(file)
        known = dict(cache["packages"]) if cache["key"] == key else {}
    fresh = _probe(session, [name for name in names if stamps[name] and name not in known])
    working = {name: found for name, found in fresh.items() if "error" not in found}
    if working:
        with contextlib.suppress(OSError):
            disk.write_atomically(cache_path, json.dumps({"key": key, "packages": {**known, **working}}))
    return {**known, **fresh}


def _stamp(name: str) -> list[object] | None:
    spec = importlib.util.find_spec(name)
    if spec is None or not spec.origin or not os.path.exists(spec.origin):
        return None
    status = os.stat(spec.origin)
    return [spec.origin, status.st_ino, status.st_size, status.st_mtime_ns]


def _probe(session: Session, names: list[str]) -> Message:
    from npufleet_agent.worker.child import Child

    found = {}
    worker = None
    for name in names:
        worker = worker or Child(session.agent_path, {})
        try:
            found[name] = worker.ask("probe.package", {"name": name}, b"", _PROBE_TIMEOUT_S).value
        except Failure as failure:
            found[name] = {"error": failure.message}
        # The two TFLite packages register the same native types, so no process may load both.
        if "error" in found[name] or name in ("tflite_runtime", "ai_edge_litert") or name == names[-1]:
            worker.close()
            worker = None
    return found
