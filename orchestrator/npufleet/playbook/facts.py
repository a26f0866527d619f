"""A board's facts as `ansible_facts`: those of `deploy facts`, and the most used of Ansible's."""

from __future__ import annotations

import re
from dataclasses import fields
from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Any

from npufleet.operations.system.shell import UserInfo, read_user
from npufleet.platforms.identity import parse_os_release
from npufleet.results.boards import Facts
from npufleet.results.encoding import HIDDEN, to_data

if TYPE_CHECKING:
    from npufleet.board.target import Target

_ANSIBLE_FACTS = (
    *("architecture", "date_time", "distribution", "distribution_version", "env", "memtotal_mb", "nodename"),
    *("processor_vcpus", "python_version", "system", "user_dir", "user_gid", "user_id", "user_uid"),
    *("os_family", "distribution_major_version", "distribution_release", "memfree_mb", "uptime_seconds"),
    *("processor_cores", "processor_count", "processor_threads_per_core"),
)
NAMES = (*(field.name for field in fields(Facts) if field.metadata != HIDDEN), "simulated", *_ANSIBLE_FACTS)

_DATE_PARTS = {
    "year": "%Y",
    "month": "%m",
    "day": "%d",
    "hour": "%H",
    "minute": "%M",
    "second": "%S",
    "weekday": "%A",
    "date": "%Y-%m-%d",
    "time": "%H:%M:%S",
    "iso8601_basic_short": "%Y%m%dT%H%M%S",
    "tz_offset": "%z",
    "weekday_number": "%w",
    "weeknumber": "%W",
    "iso8601_basic": "%Y%m%dT%H%M%S%f",
}
# As in Ansible, any other distribution is a family of its own.
_FAMILIES = {"Ubuntu": "Debian", "Raspbian": "Debian", "Fedora Linux": "RedHat", "Arch Linux": "Archlinux"}


def gather(target: Target) -> dict[str, Any]:
    facts, login = target.facts(fresh=True), read_user(target)
    release = parse_os_release(login.os_release)
    distribution = release.get("NAME", "").removesuffix(" GNU/Linux")
    free_kb, uptime_s = re.search(r"MemFree: +([0-9]+)", login.meminfo), re.match(r"[0-9]+", login.uptime)
    return {
        **to_data(facts),
        "simulated": target.simulated,
        "hostname": facts.hostname and facts.hostname.split(".")[0],
        "nodename": facts.hostname,
        "architecture": facts.machine,
        "system": login.system,
        "distribution": distribution or None,
        "os_family": _FAMILIES.get(distribution, distribution) or None,
        "distribution_major_version": release.get("VERSION_ID", "").partition(".")[0] or None,
        "distribution_release": release.get("VERSION_CODENAME"),
        **processors(login.cpuinfo),
        "memfree_mb": int(free_kb[1]) // 1024 if free_kb else None,
        "uptime_seconds": int(uptime_s[0]) if uptime_s else None,
        "distribution_version": release.get("VERSION_ID"),
        "processor_vcpus": facts.cpus,
        "memtotal_mb": facts.memory_bytes and facts.memory_bytes // 2**20,
        "python_version": facts.python,
        "user_id": login.user,
        "user_uid": login.uid,
        "user_gid": login.gid,
        "user_dir": login.home,
        "env": login.env,
        "date_time": _date_time(login),
    }


def processors(cpuinfo: str) -> dict[str, int | None]:
    """Count as Ansible does. Arm's kernel names no sockets, so there each core counts as a processor."""

    def values(name: str) -> list[int]:
        return [int(value) for value in re.findall(rf"^{name}\s*: ([0-9]+)$", cpuinfo, re.MULTILINE)]

    count = len(set(values("physical id"))) or len(values("processor"))
    cores, siblings = (max([*values(name)[:1], 1]) for name in ("cpu cores", "siblings"))
    found = {
        "processor_count": count,
        "processor_cores": cores,
        "processor_threads_per_core": siblings // cores,
    }
    return {name: value if count else None for name, value in found.items()}


def _date_time(login: UserInfo) -> dict[str, str]:
    now = datetime.fromtimestamp(login.clock_s, timezone(timedelta(seconds=login.utc_offset_s)))
    return {
        **{name: now.strftime(form) for name, form in _DATE_PARTS.items()},
        **dict.fromkeys(("epoch", "epoch_int"), str(int(login.clock_s))),
        "tz": login.zones[0],
        "tz_dst": login.zones[1],
        "iso8601_micro": now.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "iso8601": now.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
