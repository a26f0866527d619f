"""`command`, `shell`, `service`, `systemd`, `reboot`, `wait_for_connection` and `ping`."""

from __future__ import annotations

import shlex
import time
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from npufleet.errors import AgentError, UsageError
from npufleet.operations.boards import Ping
from npufleet.operations.system import reboot, service
from npufleet.operations.system.shell import find_programs, run_guarded
from npufleet.playbook.action import Action, Arguments, TaskCall, TaskOutcome
from npufleet.playbook.values import Converter, flag, one_of, seconds, string, strings, text

if TYPE_CHECKING:
    from npufleet.board.command import Completed

# Ansible's status for a program that is not there.
_NOT_FOUND = 2
_COMMAND = {
    "cmd": text,
    "chdir": text,
    "creates": text,
    "removes": text,
    "stdin": string,
    "stdin_add_newline": flag,
    "strip_empty_ends": flag,
}
_SERVICE: dict[str, Converter] = {
    "name": lambda value: service.check_service_name(text(value)),
    "state": one_of(*service.STATES),
    "enabled": flag,
    "daemon_reload": flag,
}


def split_words(value: Any) -> list[str]:
    line = text(value)
    try:
        return shlex.split(line)
    except ValueError as fault:
        raise ValueError(f"cannot be split into words: {str(fault).lower()}", "Check its quotes.") from None


def _argv(value: Any) -> list[str]:
    if not isinstance(value, list) or not value:
        raise ValueError("must be a list of a program and its arguments")
    return strings(value)


def _one_command(given: Arguments) -> None:
    if ("cmd" in given) == ("argv" in given):
        raise UsageError("command needs either a command line or argv", "Write `command: uname -r`.")


def _command(call: TaskCall) -> TaskOutcome:
    argv = call.arguments.get("argv") or call.arguments["cmd"]
    return {"cmd": argv, **_run(call, argv, call.arguments.get("expand_argument_vars", True))}


def _shell(call: TaskCall) -> TaskOutcome:
    line = call.arguments["cmd"]
    return {"cmd": line, **_run(call, [call.arguments.get("executable", "sh"), "-c", line], expand=False)}


def _run(call: TaskCall, argv: list[str], expand: bool) -> TaskOutcome:
    given = call.arguments
    if call.check and "creates" not in given and "removes" not in given:
        return {**_output(0), "skipped": True, "msg": "the command would have run, but for --check"}
    stdin = given.get("stdin", "") + (
        "\n" if given.get("stdin") and given.get("stdin_add_newline", True) else ""
    )
    with call.target() as target:
        try:
            guarded = run_guarded(
                target,
                argv,
                timeout_s=call.timeout_s,
                env=call.environment,
                cwd=call.board_path(given.get("chdir", "")) or None,
                stdin=stdin.encode(errors="replace"),
                creates=given.get("creates"),
                removes=given.get("removes"),
                expand=expand,
                check=call.check,
            )
        except AgentError as fault:
            if fault.code != "not-started":
                raise
            return {**_output(_NOT_FOUND), "failed": True, "msg": fault.message}
    if guarded.spared:
        return {**_output(0, f"skipped, since {guarded.spared}"), "msg": f"not run, since {guarded.spared}"}
    if guarded.completed is None:
        return {**_output(0), "changed": True, "msg": "the command would have run, but for --check"}
    return _ended(call, guarded.completed)


def _ended(call: TaskCall, ended: Completed) -> TaskOutcome:
    cut = "\r\n" if call.arguments.get("strip_empty_ends", True) else ""
    cause, end, delta = (
        ended.failure_reason(timeout_s=call.timeout_s),
        datetime.now(),
        timedelta(seconds=ended.elapsed_s),
    )
    return {
        **_output(ended.rc, ended.stdout.rstrip(cut), ended.stderr.rstrip(cut)),
        "start": str(end - delta),
        "end": str(end),
        "delta": str(delta),
        "changed": True,
        "failed": cause is not None,
        "msg": cause or "",
    }


def _output(rc: int | None, stdout: str = "", stderr: str = "") -> TaskOutcome:
    lines = {"stdout_lines": stdout.splitlines(), "stderr_lines": stderr.splitlines()}
    return {"rc": rc, "stdout": stdout, "stderr": stderr, **lines}


def _state_or_enabled(given: Arguments) -> None:
    if "state" not in given and "enabled" not in given:
        raise UsageError("service needs `state` or `enabled`", "Such as state: restarted.")


def _service(call: TaskCall) -> TaskOutcome:
    given = call.arguments
    wanted = given["name"], given.get("state"), given.get("enabled"), given.get("daemon_reload", False)
    with call.target() as target:
        change = service.ensure_service(target, *wanted, call.check)
    return {**given, "changed": change.changed, "status": change.status}


def _unit_or_reload(given: Arguments) -> None:
    if given.keys() & {"state", "enabled", "masked"} and "name" not in given:
        raise UsageError("systemd needs `name`", "Only daemon_reload works without one.")
    if not given.keys() & {"state", "enabled", "masked", "daemon_reload"}:
        raise UsageError("systemd needs `state`, `enabled`, `masked` or `daemon_reload`")


def _systemd(call: TaskCall) -> TaskOutcome:
    given, status = call.arguments, {}
    with call.target() as target:
        changed = service.control_systemd(
            target, given.get("name"), given.get("masked"), given.get("daemon_reload", False), call.check
        )
        if "name" in given:
            wanted = given["name"], given.get("state"), given.get("enabled")
            change = service.ensure_service(target, *wanted, False, call.check)
            changed, status = changed or change.changed, change.status
    return {**given, "changed": changed, "status": status}


def _message_or_command(given: Arguments) -> None:
    if "msg" in given and "reboot_command" in given:
        raise UsageError("reboot_command takes no `msg`", "Put the message in the command.")


def _reboot(call: TaskCall) -> TaskOutcome:
    given = call.arguments
    argv = given.get("reboot_command", ["reboot"])
    with call.target() as target:
        if "msg" in given and find_programs(target, "shutdown")[0]:
            argv = ["shutdown", "-r", "now", f" {given['msg']}"]
        reboot.reboot_program(target, argv)
        if call.check:
            return {"changed": True, "rebooted": True, "elapsed": 0}
        target.sleep(given.get("pre_reboot_delay", 0))
        started = time.monotonic()
        waits = given.get("reboot_timeout", 600), given.get("post_reboot_delay", 0)
        with call.connections.reconnecting(target, given.get("connect_timeout")):
            reboot.reboot(target, argv, *waits, given.get("test_command"))
    return {"changed": True, "rebooted": True, "elapsed": int(time.monotonic() - started)}


def _wait_for_connection(call: TaskCall) -> TaskOutcome:
    if call.check:
        return {"skipped": True, "msg": "nothing is waited for under --check"}
    started = time.monotonic()
    call.connections.workers.sleep(call.arguments.get("delay", 0))
    connect_timeout_s = call.arguments.get("connect_timeout")
    with call.target(connect=False) as target, call.connections.reconnecting(target, connect_timeout_s):
        reboot.wait_for(target, call.arguments.get("timeout", 600), call.arguments.get("sleep", 1))
    return {"elapsed": int(time.monotonic() - started)}


def _ping(call: TaskCall) -> TaskOutcome:
    with call.target() as target:
        Ping().on_board(target, None)
    return {"ping": "pong"}


ACTIONS = (
    Action(
        name="command",
        parameters={**_COMMAND, "cmd": split_words, "argv": _argv, "expand_argument_vars": flag},
        free_form="cmd",
        check_arguments=_one_command,
        on_board=_command,
    ),
    Action(
        name="shell",
        parameters={**_COMMAND, "executable": text},
        required=("cmd",),
        free_form="cmd",
        on_board=_shell,
    ),
    Action(
        name="service",
        parameters=_SERVICE,
        required=("name",),
        check_arguments=_state_or_enabled,
        on_board=_service,
    ),
    *(
        Action(
            name=name,
            parameters={**_SERVICE, "masked": flag},
            aliases={"service": "name", "unit": "name", "daemon-reload": "daemon_reload"},
            check_arguments=_unit_or_reload,
            on_board=_systemd,
        )
        for name in ("systemd", "systemd_service")
    ),
    Action(
        name="reboot",
        parameters={
            **dict.fromkeys(
                ("reboot_timeout", "pre_reboot_delay", "post_reboot_delay", "connect_timeout"), seconds
            ),
            "msg": text,
            "reboot_command": split_words,
            "test_command": text,
        },
        check_arguments=_message_or_command,
        on_board=_reboot,
    ),
    Action(
        name="wait_for_connection",
        parameters=dict.fromkeys(("timeout", "delay", "sleep", "connect_timeout"), seconds),
        on_board=_wait_for_connection,
    ),
    Action(name="ping", on_board=_ping),
)
