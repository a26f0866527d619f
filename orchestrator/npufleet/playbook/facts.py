"""A board's facts as `ansible_facts`: those of `deploy facts`, and the most used of Ansible's."""

from __future__ import annotations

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
}


def gather(target: Target) -> dict[str, Any]:
    facts, login = target.facts(fresh=True), read_user(target)
    release = parse_os_release(login.os_release)
    return {
        **to_data(facts),
        "simulated": target.simulated,
        "hostname": facts.hostname and facts.hostname.split(".")[0],
        "nodename": facts.hostname,
        "architecture": facts.machine,
        "system": login.system,
        "distribution": release.get("NAME", "").removesuffix(" GNU/Linux") or None,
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


def _date_time(login: UserInfo) -> dict[str, str]:
    now = datetime.fromtimestamp(login.clock_s, timezone(timedelta(seconds=login.utc_offset_s)))
    return {
        **{name: now.strftime(form) for name, form in _DATE_PARTS.items()},
        "epoch": str(int(login.clock_s)),
        "iso8601": now.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
    }
