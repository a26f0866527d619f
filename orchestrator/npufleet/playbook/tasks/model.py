"""The model tasks. Each is the command of its name, and takes that command's options as its keys."""

from __future__ import annotations

import functools
import glob
import os
import re
from collections.abc import Sequence
from typing import Any

from npufleet.commands import COMMANDS
from npufleet.inference.request import is_model_file
from npufleet.operations.base import Operation, find_operation
from npufleet.operations.options import Option
from npufleet.playbook.action import Action, TaskCall
from npufleet.playbook.values import comma_list, flag, text, texts


def joined_operation(calls: Sequence[TaskCall]) -> Operation[Any]:
    """Build one operation for all the calls. Only in a rollout may they differ in their arguments."""
    distinct = {repr(call.arguments): call for call in calls}
    built = {key: _operation(call, _with_files_found(call)) for key, call in distinct.items()}
    by_board = {call.login.board.name: built[repr(call.arguments)] for call in calls}
    return next(iter(built.values())).merged(by_board)


def unresolved_operation(call: TaskCall) -> Operation[Any]:
    """Build a call's operation without looking for its files, to ask what kind of work it is."""
    return _operation(call, dict(call.arguments))


def _operation(call: TaskCall, arguments: dict[str, Any]) -> Operation[Any]:
    kind = call.action.operation
    assert kind
    values = {_options(call.action.name)[key].name: value for key, value in arguments.items()}
    return kind.from_offered(values | ({"check": call.check} if hasattr(kind, "check") else {}))


@functools.cache
def _options(command: str) -> dict[str, Option[Any]]:
    return {option.key: option for option in find_operation(command).offered("playbook")}


def _with_files_found(call: TaskCall) -> dict[str, Any]:
    """Give a call's arguments, with each file's name turned into its path."""
    arguments = dict(call.arguments)
    for key, value in call.arguments.items():
        holds = _options(call.action.name)[key].holds
        if holds in ("file", "model", "inputs"):
            found = [_found(call, name, holds) for name in ([value] if isinstance(value, str) else value)]
            arguments[key] = found[0] if isinstance(value, str) else found
    return arguments


def _found(call: TaskCall, name: str, holds: str | None) -> str:
    if holds == "model" and not is_model_file(name):
        return name
    if holds == "inputs" and re.search(r"[*?[]", name):
        for folder in call.folders("files", cwd_too=True):
            pattern = os.path.join(glob.escape(str(folder)), os.path.expanduser(name))
            if not (folder / name).exists() and glob.glob(pattern, recursive=True):
                return pattern
    return call.find(name, cwd_too=True)


def _check(call: TaskCall) -> None:
    """Take the operation through the steps that touch no board."""
    arguments = _with_files_found(call)
    # The operation would miss an argument that is not known yet, such as the name of a rollout.
    if call.unknown:
        return

    def prepared() -> Operation[Any]:
        operation = _operation(call, arguments)
        operation.prepare()
        return operation

    operation = call.cache.once(repr(arguments), prepared)
    operation.check_settings(call.login.settings)
    operation.check_alike(call.cache.once("first", lambda: operation))


def _convert(option: Option[Any], is_member: bool, value: Any) -> Any:
    """Read a value as the text that the command line would give, so that `to: 0123` keeps its digits."""
    if option.kind == "switch":
        value = flag(value)
    elif option.holds == "list":
        value = comma_list(value)
    elif not is_member:
        value = texts(value) if isinstance(value, list) else text(value)
    return option.parse(value, option.key)


def _action(name: str) -> Action:
    kind = find_operation(name)
    options, declared = _options(name), kind.declared()
    return Action(
        name=name,
        parameters={
            key: functools.partial(_convert, option, option not in declared)
            for key, option in options.items()
        },
        required=tuple(key for key, option in options.items() if option.required),
        aliases={alias: key for key, option in options.items() for alias in option.aliases},
        check_arguments=lambda given: kind.relate(given, "`{}`".format),
        check_files=_check,
        operation=kind,
    )


ACTIONS = tuple(_action(name) for name, command in COMMANDS.items() if command.is_task)
