"""A task's arguments: read from any of Ansible's spellings, and later rendered for one board."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npufleet.errors import UsageError, suggestion
from npufleet.playbook.action import Action
from npufleet.playbook.keywords import CONDITIONS, CUMULATIVE, OF_TASKS
from npufleet.playbook.located import Located
from npufleet.playbook.pairs import split_pairs
from npufleet.playbook.structure import Task
from npufleet.playbook.values import anything
from npufleet.text.templates import LaterError, is_template, render
from npufleet.text.yamlfile import Unsafe, Vaulted

# The value of the variable `omit`. An argument that comes to this counts as not given.
OMIT = Unsafe("__omit_place_holder__")

_INLINE = ("chdir", "creates", "removes", "executable", "stdin", "stdin_add_newline", "strip_empty_ends")


def read_arguments(action: Action, own: Located, extra: Located | None) -> dict[str, Located]:
    """Read and check a task's arguments: `own` from under the action's name, `extra` from under `args`."""
    arguments: dict[str, Located] = {}
    for entry in [*(extra.entries().values() if extra else ()), *_entries(action, own).values()]:
        name = _parameter(action, entry)
        if name in arguments:
            raise entry.error(f"'{name}' is given twice, first on line {arguments[name].line}", "Keep one.")
        arguments[name] = entry
        if name not in action.expressions:
            entry.checked(None if entry.value is None else action.parameters.get(name, anything))
    with own.locating_errors():
        _check_arguments(action, _rendered(action, arguments, None))
    return arguments


def render_arguments(task: Task, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Render and convert a task's arguments. One that depends on what is not known yet is `...`."""
    rendered = _rendered(task.action, task.arguments, variables)
    with task.source.locating_errors():
        _check_arguments(task.action, rendered)
    return rendered


def _rendered(
    action: Action, arguments: Mapping[str, Located], variables: Mapping[str, Any] | None
) -> dict[str, Any]:
    rendered: dict[str, Any] = {}
    for name, entry in arguments.items():
        rendered[name] = ...
        if name in action.expressions or (variables is None and any(entry.templates())):
            continue
        convert = action.parameters.get(name, anything)
        try:
            with entry.locating_errors():
                value = render(entry.value, variables or {})
                if value == OMIT or (value is None and convert is not anything):
                    del rendered[name]
                else:
                    rendered[name] = convert(value)
        except LaterError:
            continue
    return rendered


def _check_arguments(action: Action, given: Mapping[str, Any]) -> None:
    for name in action.required:
        if name not in given:
            raise UsageError(f"{action.name} needs `{name}`", "Add it, indented below the task's own key.")
    if action.check_arguments:
        action.check_arguments(given)


def _entries(action: Action, own: Located) -> dict[str, Located]:
    if isinstance(own.value, dict | None):
        return own.entries()
    if isinstance(own.value, list | Vaulted):
        raise own.error(f"{action.name} takes a mapping of arguments", "Remove the '-' before each.")
    if (action.free_form and not isinstance(own.value, str)) or isinstance(own.value, Unsafe):
        return {action.free_form or "": own.with_value(own.value, action.free_form)}
    pairs, rest = split_pairs(str(own.value), _INLINE if action.free_form == "cmd" else None)
    if rest.strip() and not action.free_form:
        hint = "Name each argument, though its value may be a template." if is_template(rest) else None
        raise own.error(f"{action.name} takes named arguments", hint or "Write 'name: value' lines below it.")
    entries = {name: own.with_value(value, name) for name, value in pairs.items()}
    if rest.strip() and action.free_form:
        entries[""] = own.with_value(rest, action.free_form)
    return entries


def _parameter(action: Action, entry: Located) -> str:
    if action.open_ended:
        return entry.key
    name = entry.key.replace("-", "_") if action.operation else entry.key
    name = action.aliases.get(name, name)
    if name not in action.parameters:
        misplaced = name in (*OF_TASKS, *CONDITIONS, *CUMULATIVE, "when")
        hint = f"Indent it as far as '{action.name}'." if misplaced else suggestion(name, action.parameters)
        takes = f"It takes {', '.join(action.parameters) or 'none'}."
        raise entry.error(f"{action.name} has no argument '{entry.key}'", hint or takes)
    return name
