"""A playbook and the files that it imports, read into plays. Every word is known, or an error."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from npufleet.errors import suggestion
from npufleet.inventory.definitions import BECOME_PASSWORD, HOST, KEY, PASSWORD, PORT, USER
from npufleet.playbook.arguments import read_arguments
from npufleet.playbook.keywords import (
    CONDITIONS,
    CUMULATIVE,
    INHERITED,
    OF_BLOCKS,
    OF_LOOPS,
    OF_PLAYS,
    OF_TASKS,
    SECTIONS,
    short_name,
    unknown,
)
from npufleet.playbook.located import Condition, Located
from npufleet.playbook.structure import Block, Inherited, Play, Task, walk
from npufleet.playbook.tasks import ACTIONS
from npufleet.playbook.values import Converter, comma_list, environment, text, texts, variable_name
from npufleet.playbook.variables import read_variables, values_of
from npufleet.text.yamlfile import written_at

_MAX_IMPORTS = 20
_MAX_TASKS = 20_000
_CONNECTION = (
    *(*HOST, *PORT, *USER, *PASSWORD, *KEY, *BECOME_PASSWORD),
    *("ansible_become", "ansible_become_user", "ansible_become_method", "ansible_connection"),
    *("ansible_python_interpreter", "ansible_ssh_common_args", "ansible_ssh_extra_args", "ansible_ssh_args"),
)
# What says which variable to set or which handler to run must be known before anything runs.
_PLAIN = ("register", "loop_var", "index_var", "listen", "tags")


@dataclass(frozen=True)
class _ReadingContext:
    inherited: Inherited
    # The files being read, the playbook first.
    files: tuple[str, ...]
    folder: Path
    # What the name of an imported file may use, beside the inherited variables and -e.
    variables: Mapping[str, Located]
    for_handlers: bool = False


class PlaybookReader:
    def __init__(self, extra: Mapping[str, Located]) -> None:
        self._extra = extra
        self._count = 0

    def plays(self, path: str, outer: _ReadingContext | None = None) -> list[Play]:
        document = Located.read(path)
        if not isinstance(document.value, list) or not document.value:
            raise document.error("a playbook is a list of plays", "Start it with '- hosts: all'.")
        inherited, files = (outer.inherited, outer.files) if outer else (Inherited(), ())
        context = _ReadingContext(inherited, (*files, path), Path(path).absolute().parent, {})
        plays = []
        for source in document.items():
            entries = _entries(source, "a play", "- hosts: all")
            if "import_playbook" in entries:
                _refuse_others(entries, ("import_playbook", "name", "when", "tags", "vars"), "in an import")
                inner = replace(context, inherited=_inherit(inherited, entries, {}))
                plays += self.plays(self._imported(entries["import_playbook"], inner), inner)
            else:
                plays.append(self._play(source, entries, context))
        return plays

    def _play(self, source: Located, entries: dict[str, Located], context: _ReadingContext) -> Play:
        lists = (*SECTIONS, "handlers", "vars_files")
        for key in entries.keys() & ACTIONS.keys():
            raise entries[key].error(f"'{key}' is a task, and stands in no play", "Put it under `tasks`.")
        _refuse_others(entries, (*OF_PLAYS, *INHERITED, *CUMULATIVE, *lists), "in a play")
        keywords = _keywords(entries, OF_PLAYS)
        if "hosts" not in keywords:
            raise source.error("this play names no boards", "Add 'hosts: all'.")
        variables = read_variables(entries.pop("vars", source.with_value(None)))
        inherited = _inherit(context.inherited, entries, INHERITED)
        context = replace(context, inherited=inherited, variables=variables)
        nothing = source.with_value(None)
        handlers = self._tasks(entries.get("handlers", nothing), replace(context, for_handlers=True))
        kept = {
            name: entry
            for name, entry in inherited.keywords.items()
            if name not in ("run_once", "ignore_errors")
        }
        play = Play(
            source=source,
            folder=context.folder,
            keywords={**keywords, "vars_files": entries.get("vars_files", nothing).checked()},
            variables=variables,
            gathering=Task(
                **{**vars(inherited), "keywords": {**kept, "name": source.with_value("Gathering Facts")}},
                source=source,
                action=ACTIONS["setup"],
                arguments={},
                folders=(),
            ),
            sections=tuple(self._tasks(entries.get(name, nothing), context) for name in SECTIONS),
            handlers=tuple(task for task, _ in walk(handlers)),
        )
        _check_handlers(play)
        return play

    def _tasks(self, source: Located, context: _ReadingContext) -> tuple[Task | Block, ...]:
        if not isinstance(source.value, list | None):
            raise source.error("tasks must be a list", "Start each task with '- '.")
        return tuple(self._item(item, context) for item in source.items())

    def _item(self, source: Located, context: _ReadingContext) -> Task | Block:
        self._count += 1
        if self._count > _MAX_TASKS:
            raise source.error(f"the playbook has more than {_MAX_TASKS:,} tasks", "Split it.")
        entries = _entries(source, "a task", "- command: uname -r")
        parts = ("import_tasks",) if "import_tasks" in entries else ("block", "rescue", "always")
        if not entries.keys() & set(parts):
            return self._task(source, entries, context)
        if parts[0] not in entries:
            raise source.error(
                "`rescue` and `always` need a `block`", "Indent them as far as it, with no '-'."
            )
        known = (*parts, "name", "when", *OF_BLOCKS, *CUMULATIVE)
        _refuse_others(entries, known, "on an import" if len(parts) == 1 else "on a block")
        context = replace(context, inherited=_inherit(context.inherited, entries, OF_BLOCKS))
        if "import_tasks" in entries:
            path = self._imported(entries["import_tasks"], context)
            return Block(self._tasks(Located.read(path), replace(context, files=(*context.files, path))))
        if context.for_handlers and entries.keys() & {"rescue", "always"}:
            raise source.error("handlers have no `rescue` or `always`", "Use ignore_errors or failed_when.")
        return Block(*(self._tasks(entries.get(part, source.with_value(None)), context) for part in parts))

    def _task(self, source: Located, entries: dict[str, Located], context: _ReadingContext) -> Task:
        table = {**OF_TASKS, **({"listen": texts} if context.for_handlers else {})}
        known = (*table, *CUMULATIVE, *CONDITIONS, "when", "args", "loop_control")
        _refuse_others(entries, (*known, *ACTIONS, "block", "import_tasks"), "in a task")
        named = [entry for key, entry in entries.items() if key in ACTIONS]
        if len(named) != 1:
            cause = (
                f"'{named[0].key}' and '{named[1].key}' are two tasks" if named else "this task does nothing"
            )
            hint = (
                "Start each with '- '." if named else "Add an action, such as `command`, at this indentation."
            )
            raise (named[1] if named else source).error(cause, hint)
        action, own = ACTIONS[short_name(named[0].key)], named[0]
        if isinstance(own.value, bool):
            own = own.with_value(written_at(source.value, own.key))
        arguments = read_arguments(action, own, entries.get("args"))
        inherited = _inherit(context.inherited, entries, table)
        control = entries.get("loop_control", source.with_value(None)).entries()
        _refuse_others(control, OF_LOOPS, "in loop_control")
        bare = {name: entries[name] for name in CONDITIONS if name in entries}
        bare |= {name: arguments[name] for name in action.expressions if name in arguments}
        task = Task(
            **{**vars(inherited), "keywords": {**inherited.keywords, **_keywords(control, OF_LOOPS)}},
            source=source,
            action=action,
            arguments=arguments,
            folders=tuple(dict.fromkeys((Path(source.path).absolute().parent, context.folder))),
            conditions={name: Condition.all_of(entry) for name, entry in bare.items()},
        )
        _check_task(task, entries, context.for_handlers)
        return task

    def _imported(self, entry: Located, context: _ReadingContext) -> str:
        if isinstance(entry.value, dict):
            _refuse_others(entry.entries(), ("file",), "in an import")
            entry = entry.entries().get("file", entry)
        scope = values_of({**context.variables, **context.inherited.variables, **self._extra})
        name = os.path.expanduser(entry.get(text, scope))
        places = [os.path.join(folder, name) for folder in (os.path.dirname(entry.path), context.folder)]
        path = next((place for place in places if os.path.isfile(place)), None)
        if path is None:
            raise entry.error(f"there is no file {places[0]}", "The path starts from the importing file.")
        if any(os.path.samefile(path, outer) for outer in context.files):
            raise entry.error(f"{path} imports itself", "Remove this import.")
        if len(context.files) > _MAX_IMPORTS:
            raise entry.error(f"imports nest more than {_MAX_IMPORTS} deep", "Flatten them.")
        return path


def topics(handler: Task) -> set[str]:
    """The names by which a handler is notified."""
    listens = texts(handler.keywords["listen"].value) if "listen" in handler.keywords else []
    return {handler.plain("name"), *listens} - {""}


def _entries(source: Located, what: str, example: str) -> dict[str, Located]:
    if not isinstance(source.value, dict):
        raise source.error(
            f"{what} must be a mapping", f"Write it like '{example}', with a space after the colon."
        )
    entries: dict[str, Located] = {}
    for key, entry in source.entries().items():
        if entries.setdefault(short_name(key), entry) is not entry:
            raise entry.error(f"'{short_name(key)}' is given twice", "Keep one of them.")
    return entries


def _refuse_others(entries: Mapping[str, Located], known: Collection[str], where: str) -> None:
    for key, entry in entries.items():
        if key not in known:
            raise unknown(entry, where, known)


def _keywords(entries: Mapping[str, Located], table: Mapping[str, Converter]) -> dict[str, Located]:
    given = {
        key: entry
        for key, entry in entries.items()
        if key in table and (entry.value is not None or key == "loop")
    }
    for key in given.keys() & set(_PLAIN):
        if any(given[key].templates()):
            raise given[key].error(f"'{key}' cannot hold a template", "Write it out, and choose with `when`.")
    return {key: entry.checked(table[key]) for key, entry in given.items()}


def _inherit(outer: Inherited, entries: Mapping[str, Located], table: Mapping[str, Converter]) -> Inherited:
    variables = read_variables(entries["vars"]) if "vars" in entries else {}
    _refuse_connection(variables)
    tags = _keywords(entries, {"tags": comma_list}).values()
    scopes = entries["environment"].items() if "environment" in entries else []
    return Inherited(
        keywords={**outer.keywords, **_keywords(entries, table)},
        when=outer.when + (Condition.all_of(entries["when"]) if "when" in entries else ()),
        tags=outer.tags.union(*(comma_list(entry.value) for entry in tags)),
        variables={**outer.variables, **variables},
        environment=outer.environment + tuple(scope.checked(environment) for scope in scopes),
    )


def _refuse_connection(variables: Mapping[str, Located]) -> None:
    for name in variables.keys() & set(_CONNECTION):
        hint = "Set it in the inventory, in the play's vars or with -e."
        raise variables[name].error(f"a task cannot set '{name}'", hint)


def _check_task(task: Task, own: Mapping[str, Located], is_handler: bool) -> None:
    """Refuse the keywords that would have no effect on this task."""
    action, is_command = task.action, task.action.free_form == "cmd"
    ineffective = {
        "with_items": "loop" in own and "the task has a `loop` already",
        "loop_control": task.loop is None and "the task has no `loop`",
        "delay": not own.keys() & {"until", "retries"} and "the task has no `until` or `retries`",
        "timeout": not is_command and "only command and shell take this keyword",
        "environment": not is_command and "only command and shell take it",
    }
    for key, cause in ineffective.items():
        if key in own and cause:
            hint = (
                f"If it is an argument, indent it below '{action.name}'."
                if key in action.parameters
                else None
            )
            raise own[key].error(f"'{key}' has no effect: {cause}", hint or "Remove it.")
    if action.operation and "delegate_to" in task.keywords:
        raise task.keywords["delegate_to"].error(
            f"{action.name} cannot be delegated", "Give it a play of its own."
        )
    if action.open_ended:
        _refuse_connection(task.arguments)
        for name, entry in task.arguments.items():
            entry.with_value(name).get(variable_name, {})
    if action.name == "meta":
        _refuse_others(own, ("meta", "name", "when", "tags", "vars"), "on a meta task")
        if is_handler or any(task.arguments["order"].templates()):
            raise task.source.error("meta can be neither a handler nor a template")
    if len(task.conditions.get("var", "1")) != 1:
        raise task.source.error(
            "`var` takes one expression", 'For several, write msg: ["{{ a }}", "{{ b }}"].'
        )


def _check_handlers(play: Play) -> None:
    named: dict[str, Task] = {}
    for handler in play.handlers:
        if not topics(handler):
            raise handler.source.error("nothing can notify this handler", "Give it a `name`.")
        if (name := handler.plain("name")) and named.setdefault(name, handler) is not handler:
            raise handler.source.error(f"two handlers are named '{name}'", "Let both `listen` for one name.")
    known = {topic for handler in play.handlers for topic in topics(handler)}
    for task in (*(task for task, _ in play.tasks()), *play.handlers):
        for entry in task.keywords["notify"].items() if "notify" in task.keywords else ():
            if text(entry.value) not in known and not any(entry.templates()):
                hint = suggestion(text(entry.value), known) or "Add it under the play's `handlers`."
                raise entry.error(f"there is no handler '{entry.value}'", hint)
