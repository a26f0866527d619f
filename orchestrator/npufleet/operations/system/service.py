"""A service on one board, under systemd or an /etc/init.d script."""

from __future__ import annotations

import re
from dataclasses import dataclass

from npufleet.board.agent import checked
from npufleet.board.command import Completed, run_command
from npufleet.board.target import Target
from npufleet.errors import BoardError, UsageError
from npufleet.operations.system.shell import find_programs

STATES = ("started", "stopped", "restarted", "reloaded")

_TIMEOUT_S = 300.0
_RUNNING = ("active", "activating", "reloading")
# Units that systemctl can neither enable nor disable.
_FIXED = ("static", "generated", "transient", "indirect", "alias")


@dataclass(frozen=True)
class ServiceChange:
    """`status` holds systemd's properties from before the change."""

    changed: bool
    status: dict[str, str]


def check_service_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w@:.\\-]*", name):
        raise UsageError(f"'{name}' is not a service's name", "Name one service, such as weston.")
    return name


def ensure_service(
    target: Target, name: str, state: str | None, enabled: bool | None, reload_units: bool, check: bool
) -> ServiceChange:
    systemctl, script, update_rc = find_programs(target, "systemctl", f"/etc/init.d/{name}", "update-rc.d")
    if systemctl:
        if reload_units and not check:
            _run(target, [systemctl, "daemon-reload"])
        status = _properties(target, systemctl, name)
        verbs = _verbs(state, status.get("ActiveState") in _RUNNING)
        setting = status.get("UnitFileState")
        if enabled is not None and setting not in _FIXED and enabled != (setting == "enabled"):
            verbs.insert(0, "enable" if enabled else "disable")
        commands = [[systemctl, verb, name] for verb in verbs]
    elif script:
        status, commands = {}, _for_script(target, name, script, update_rc, state, enabled)
    else:
        raise BoardError(
            f"the board has neither systemctl nor /etc/init.d/{name}",
            "A simulated board has only the programs under its root."
            if target.simulated
            else "Check the name.",
        )
    for command in () if check else commands:
        _run(target, command)
    return ServiceChange(bool(commands), status)


def control_systemd(
    target: Target, unit: str | None, masked: bool | None, reload_units: bool, check: bool
) -> bool:
    """Reload systemd's units, and mask or unmask one. Return whether the mask changed."""
    (systemctl,) = find_programs(target, "systemctl")
    if systemctl is None:
        hint = (
            "A simulated board has only the programs under its root."
            if target.simulated
            else "Use `service`."
        )
        raise BoardError("the board has no systemctl", hint)
    if reload_units and not check:
        _run(target, [systemctl, "daemon-reload"])
    if (
        unit is None
        or masked is None
        or masked == (_properties(target, systemctl, unit)["LoadState"] == "masked")
    ):
        return False
    if not check:
        _run(target, [systemctl, "mask" if masked else "unmask", unit])
    return True


def _verbs(state: str | None, running: bool) -> list[str]:
    if state is None or state == ("started" if running else "stopped"):
        return []
    return [{"stopped": "stop", "restarted": "restart", "reloaded": "reload"}[state] if running else "start"]


def _properties(target: Target, systemctl: str, name: str) -> dict[str, str]:
    lines = _run(target, [systemctl, "show", name]).stdout.splitlines()
    status = dict(line.split("=", 1) for line in lines if "=" in line)
    if status.get("LoadState", "not-found") == "not-found":
        raise BoardError(
            f"the board has no service '{name}'", "For a new unit file, add daemon_reload: true."
        )
    return status


def _for_script(
    target: Target, name: str, script: str, update_rc: str | None, state: str | None, enabled: bool | None
) -> list[list[str]]:
    commands = []
    if enabled is not None:
        links = checked(
            dict[str, str | None], target.agent.call("facts.read", patterns=["/etc/rc[2-5S].d/S*"], limit=1)
        )
        if enabled != any(re.search(rf"/S\d+{re.escape(name)}$", link) for link in links):
            if not update_rc:
                raise BoardError("the board has no update-rc.d", "Leave out `enabled`.")
            commands.append([update_rc, "-f", name, "remove"])
            commands += [[update_rc, name, "defaults"]] if enabled else []
    # Many small scripts have no `status`, so a restart does not depend on it.
    running = state == "restarted" or (state and run_command(target, [script, "status"], _TIMEOUT_S).rc == 0)
    return commands + [[script, verb] for verb in _verbs(state, bool(running))]


def _run(target: Target, argv: list[str]) -> Completed:
    ended = run_command(target, argv, _TIMEOUT_S)
    if cause := ended.failure_reason(timeout_s=_TIMEOUT_S):
        line = " ".join([argv[0].rpartition("/")[2], *argv[1:]])
        hint = None if target.settings.become else "If it needs root, add `become: true`."
        raise BoardError(f"`{line}` failed: {ended.stderr.strip() or ended.stdout.strip() or cause}", hint)
    return ended
