"""A board's facts by its shell alone, for one on which the agent cannot start."""

from __future__ import annotations

import re
import shlex
import threading
import time
from dataclasses import replace

from npufleet.errors import BoardError
from npufleet.inventory import Settings
from npufleet.operations.doctor.health import INTERRUPTS, health_questions
from npufleet.platforms.identity import Probed, identify
from npufleet.results.boards import Facts, PathFacts
from npufleet.transport import Transport

_TIMEOUT_S = 30.0
_LIMIT_BYTES = 1 << 20
_ROOT = "NPUFLEET_ROOT"
_KERNEL = "/proc/sys/kernel/osrelease"
_MARK = "@@npufleet "

# For any POSIX shell, BusyBox's too. Each record is a marked heading, and then its lines.
_FUNCTIONS = f"""
r=${{{_ROOT}%/}}
say() {{ printf '\\n{_MARK}%s %s\\n' "$1" "${{2#"$r"}}"; }}
text() {{ for f; do [ -r "$f" ] && say text "$f" && cat "$f"; done; }}
path() {{ for f; do [ -e "$f" ] && say path "$f" && ls -lLdn "$f" && {{
  [ -r "$f" ] && echo readable; [ -w "$f" ] && echo writable; }}; done; }}
say value root; echo "$r"
say value clock; date +%s
say value machine; uname -m
say value kernel; uname -r
"""


def shell_facts(transport: Transport, settings: Settings) -> tuple[Facts, bool]:
    """The facts, without packages, as the login itself sees them; and whether the board is simulated."""
    asked_s = time.time()
    records: dict[str, dict[str, str]] = {"text": {}, "path": {}, "value": {}}
    for record in _output(transport, _script(settings)).split("\n" + _MARK)[1:]:
        heading, _, body = record.partition("\n")
        kind, _, name = heading.partition(" ")
        records.get(kind, {})[name] = body
    texts, values = records["text"], {name: body.strip() for name, body in records["value"].items()}
    if "free" not in values:
        raise BoardError("the board's shell did not answer")
    free = re.search(r"([0-9]{1,15})\s+\d+%", values["free"])
    clock = re.fullmatch(r"[0-9]{1,12}", values.get("clock", ""))
    probed = Probed(
        hostname="",
        machine=values.get("machine", ""),
        kernel=texts.get(_KERNEL, values.get("kernel", "")).strip(),
        cpus=None,
        clock_s=0,
        free_bytes=0,
        texts=dict(texts),
        paths={name: _path(body) for name, body in records["path"].items()},
        packages={},
    )
    facts = replace(
        identify(probed, settings),
        hostname=None,
        backends=(),
        deploy_dir=settings.deploy_dir,
        free_bytes=int(free[1]) * 1024 if free else None,
        clock_offset_s=round(int(clock[0]) - asked_s) if clock else None,
    )
    return facts, bool(values.get("root"))


def _script(settings: Settings) -> str:
    asked = health_questions(settings)
    folder = settings.deploy_dir
    lines = [
        f"{_ROOT}={shlex.quote(settings.env[_ROOT])}" if _ROOT in settings.env else "",
        _FUNCTIONS,
        "text " + " ".join(map(_glob, [*asked["texts"], INTERRUPTS, _KERNEL])),
        "path " + " ".join(map(_glob, asked["paths"])),
        "d=" + ('"$HOME"' + shlex.quote(folder[1:]) if folder.startswith("~") else shlex.quote(folder)),
        'while [ ! -e "$d" ] && [ "$d" != "${d%/*}" ]; do d=${d%/*}/; d=${d%/}; done',
        'say value free; df -Pk "${d:-/}"',
    ]
    return "\n".join(lines)


def _glob(pattern: str) -> str:
    return '"$r"' + "*".join(shlex.quote(part) if part else "" for part in pattern.split("*"))


def _output(transport: Transport, script: str) -> str:
    process = transport.start("exec " + shlex.join(["sh", "-c", script]))
    # A driver's file can block a read for ever.
    deadline = threading.Timer(_TIMEOUT_S, transport.abort)
    deadline.daemon = True
    deadline.start()
    data = b""
    try:
        while len(data) < _LIMIT_BYTES and (part := process.read(1 << 16)):
            data += part
    finally:
        deadline.cancel()
        process.close()
    return data.decode(errors="replace")


def _path(listing: str) -> PathFacts:
    """From a line of `ls -ln`, which gives a device's two numbers in the place of a size."""
    line, *rights = listing.splitlines() or [""]
    words = line.split()
    mode = sum(1 << bit for bit, letter in enumerate(line[1:10][::-1]) if letter not in "-ST")
    size = int(words[4]) if len(words) > 4 and re.fullmatch(r"[0-9]{1,15}", words[4]) else 0
    return PathFacts(size, mode, "readable" in rights, "writable" in rights)
