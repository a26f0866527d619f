"""Finds a playbook's faults once its boards are chosen, but before any is touched.

Each task is worked out for each board as far as the inventory and the variables allow. What boards have yet
to say stands in as `later`, and whatever depends on it is left for the run.
"""

from __future__ import annotations

import contextlib
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from npufleet.errors import PlaybookError, UsageError, suggestion
from npufleet.playbook.action import MissingFile, TaskCall
from npufleet.playbook.ansible_names import USE_ANSIBLE, is_missing_variable, missing_in
from npufleet.playbook.host import Host
from npufleet.playbook.keywords import CONDITIONS, OF_LOOPS, OF_TASKS
from npufleet.playbook.located import Located
from npufleet.playbook.options import PlayOptions
from npufleet.playbook.reader import topics
from npufleet.playbook.runner import PlayRunner
from npufleet.playbook.state import FACT_VARIABLES, PlayState
from npufleet.playbook.structure import Task
from npufleet.playbook.task_run import loop_items, loop_variables
from npufleet.playbook.tasks.file import TEMPLATE_VARIABLES, template_file
from npufleet.playbook.values import string, texts
from npufleet.results.findings import Finding
from npufleet.text.templates import (
    LaterError,
    Rendered,
    TemplateError,
    UndefinedError,
    Usage,
    Variables,
    as_data,
    later,
    usage,
)

_SELECTORS = ("all", "always", "never", "tagged", "untagged")
_CHANGING = ("hostvars", "ansible_play_hosts", "ansible_play_batch", "play_hosts")
_WRITERS = ("command", "shell", "copy", "template", "file")
_KEYWORDS = {**OF_TASKS, **OF_LOOPS}
_AFTER_FAILURE = ("ansible_failed_task", "ansible_failed_result")
# How alike two names must be for one, in a task that may never run, to count as a typo for the other.
_TYPO_SIMILARITY = 0.8


def check_playbook(runners: Sequence[PlayRunner], options: PlayOptions) -> list[Finding]:
    """Check every play and task, and raise UsageError at the first fault."""
    plays = [runner.state.play for runner in runners]
    everything = [task for play in plays for task in (*(task for task, _ in play.tasks()), *play.handlers)]
    tags = {tag for task in everything for tag in task.tags}
    for tag in sorted((options.tags | options.skip_tags) - tags - set(_SELECTORS)):
        known = f"Its tags are {', '.join(sorted(tags))}." if tags else "It has no tags."
        raise UsageError(f"no task of the playbook has the tag '{tag}'", suggestion(tag, tags) or known)
    if options.limits and not any(runner.state.hosts for runner in runners):
        raise UsageError("the limit leaves no board for any play", "Compare it with each play's `hosts`.")
    learned = {*_CHANGING, *_AFTER_FAILURE, *(task.plain("register") for task in everything)}
    learned |= {name for task in everything if task.action.open_ended for name in task.arguments}
    if any(runner.gathers for runner in runners) or any(task.action.name == "setup" for task in everything):
        learned |= set(FACT_VARIABLES)
    guarded = {name for task in everything for part, _ in _templates(task) for name in _usage(part).guarded}
    checker = _PlayChecker({name: later(name) for name in learned - {""}}, guarded)
    for state in (runner.state for runner in runners):
        checker.check_play(state)
    return list(checker.warnings.values())


class _PlayChecker:
    def __init__(self, pending: Mapping[str, Any], guarded: set[str]) -> None:
        self._pending = pending
        self._guarded = guarded
        self.warnings: dict[str, Finding] = {}
        # Once a task may have written to this computer, a missing file may yet appear.
        self._files_may_appear = False
        # Once a task may have ended a board's play, those after it may never run.
        self._may_have_ended = False

    def check_play(self, state: PlayState) -> None:
        self._may_have_ended = False
        for host in state.hosts:
            with contextlib.suppress(LaterError):
                state.login(host, state.play.gathering, self._scope(state, host, state.play.gathering))
        tasks = [(task, safe) for task, safe in state.play.tasks() if state.options.selects(task.tags)]
        for task, rescued in (*tasks, *((handler, False) for handler in state.play.handlers)):
            self._check_task(state, task, rescued or "ignore_errors" in task.keywords)
            self._may_have_ended |= task.action.name == "meta"

    def _scope(
        self, state: PlayState, host: Host, task: Task, item: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        pending = {name: value for name, value in self._pending.items() if name not in state.playbook.extra}
        return {**state.raw_variables(host.name, task), **pending, **(item or {})}

    def _check_task(self, state: PlayState, task: Task, may_fail: bool) -> None:
        state.start_task()
        unknown_item = loop_variables(task, later("item"), later("index")) if task.loop else {}
        scopes = {host: self._scope(state, host, task, unknown_item) for host in state.hosts}
        # A name that only some boards have is no typo: the others fail when they come to it.
        names = {name: value for scope in scopes.values() for name, value in scope.items()}
        if scopes:
            for condition in task.when:
                self._check_names(condition.template, names, sure=condition is task.when[0] and not may_fail)
        verdicts = {host: _will_run(task, scope) for host, scope in scopes.items()}
        hosts = [host for host, verdict in verdicts.items() if verdict is not False]
        sure = True in verdicts.values() and not may_fail
        for part, needed in _templates(task) if hosts else ():
            self._check_names(part, names, sure and needed)
        writes_here = task.action.name in ("fetch", "convert")
        for host in hosts:
            for call in self._calls(state, host, task, not may_fail and not self._may_have_ended):
                self._check_files(task, call, names, sure)
                writes_here |= call.login.settings.endpoint.local and task.action.name in _WRITERS
        self._files_may_appear |= writes_here

    def _warn_of_ansibles_names(
        self, part: Located, scope: Mapping[str, Any], seen: tuple[str, ...] = ()
    ) -> None:
        """Behind `default` or `is defined`, a name that only Ansible has would change the result silently."""
        for name in missing_in(part.value):
            if name not in scope:
                place = f"{part.path}:{part.line}" if part.line else part.path
                message = f"{place}: '{name}' is always undefined here, though Ansible has it"
                self.warnings.setdefault(name, Finding("ansible-only", "warning", message, USE_ANSIBLE))
        for name in (_usage(part).names.keys() & scope.keys()) - set(seen) if len(seen) < 3 else ():
            for inner in part.with_value(scope[name]).templates():
                with contextlib.suppress(TemplateError):
                    self._warn_of_ansibles_names(inner, scope, (*seen, name))

    def _check_names(
        self, part: Located, scope: Mapping[str, Any], sure: bool, seen: tuple[str, ...] = ()
    ) -> None:
        if not seen:
            self._warn_of_ansibles_names(part, scope)
        used = _usage(part)
        sure = sure and not used.branches and not self._may_have_ended
        for name, line in used.names.items():
            if name in used.guarded or name in self._guarded or name in seen:
                continue
            if name in scope:
                for inner in part.with_value(scope[name]).templates() if len(seen) < 3 else ():
                    with contextlib.suppress(TemplateError):
                        self._check_names(inner, scope, sure, (*seen, name))
            elif sure or difflib.get_close_matches(name, scope.keys() - set(seen), 1, _TYPO_SIMILARITY):
                hint = (
                    suggestion(name, scope.keys() - set(seen))
                    or f"Define it, pass -e {name}=VALUE, or add '| default(...)'."
                )
                if name in FACT_VARIABLES:
                    hint = "It is a fact, and no play gathers facts."
                elif is_missing_variable(name):
                    hint = f"Ansible has it, and deploy does not. {USE_ANSIBLE}"
                cause = f"'{name}' is not defined anywhere" + (f", and '{seen[-1]}' uses it" if seen else "")
                raise PlaybookError(part.path, cause, hint, line=part.line or line)

    def _calls(self, state: PlayState, host: Host, task: Task, sure: bool) -> Iterator[TaskCall]:
        """The calls that the task may make on a board."""
        items = [loop_variables(task, later("item"), later("index"))] if task.loop else [{}]
        if task.loop:
            with _leniently(sure and not task.when):
                found = loop_items(task, self._scope(state, host, task))
                items = [as_data(loop_variables(task, item, index)) for index, item in enumerate(found)]
        scope, memo = self._scope(state, host, task), dict[str, Rendered]()
        # The list is the same at every item, and may be long.
        per_item = {name: entry for name, entry in task.keywords.items() if entry is not task.loop}
        for item in items:
            variables = Variables(scope, item, memo=memo)
            verdict = _will_run(task, variables, sure)
            if verdict is False:
                continue
            strict = sure and bool(verdict)
            for name, entry in (task.keywords if item is items[0] else per_item).items():
                with _leniently(strict and name != "name"):
                    entry.get(_KEYWORDS.get(name, texts), variables)
            _check_notify(state, task, variables)
            with _leniently(strict):
                yield state.call_for(host, task, variables)

    def _check_files(self, task: Task, call: TaskCall, names: Mapping[str, Any], sure: bool) -> None:
        action = task.action
        with task.source.locating_errors():
            try:
                if action.check_files:
                    action.check_files(call)
                if action.name == "template" and "src" in call.arguments:
                    self._check_names(template_file(call), {**TEMPLATE_VARIABLES, **names}, sure)
            except MissingFile:
                if not self._files_may_appear:
                    raise


def _usage(part: Located) -> Usage:
    """Find the variables that a template uses."""
    # Expressions, and template files, which have no line, keep Jinja's own meaning of a backslash.
    return usage(part.value, in_file=part.line is None or part.key in (*CONDITIONS, "when", "that", "var"))


def _templates(task: Task) -> Iterator[tuple[Located, bool]]:
    """Each template of a task, and whether running the task is sure to evaluate it."""
    arguments = [entry for name, entry in task.arguments.items() if name not in task.action.expressions]
    for entry in (*arguments, *task.environment, *task.keywords.values()):
        yield from ((template, entry.key != "name") for template in entry.templates())
    for entry in task.variables.values():
        yield from (
            (template, False) for template in entry.templates() if not entry.key.startswith("ansible_")
        )
    for conditions in (task.when, *task.conditions.values()):
        yield from (
            (condition.template, condition is conditions[0] and condition.source.key != "var")
            for condition in conditions
        )


def _will_run(task: Task, scope: Mapping[str, Any], strict: bool = False) -> bool | None:
    """Whether the task's `when` holds, or None if that is not known yet."""
    verdict: bool | None = True
    for condition in task.when:
        holds = None
        with _leniently(strict and bool(verdict)):
            holds = condition.holds(scope)
        if holds is False:
            return False
        verdict = verdict and holds
    return verdict


def _check_notify(state: PlayState, task: Task, variables: Variables) -> None:
    entry = task.keywords.get("notify")
    if entry is None or not any(entry.templates()):
        return
    with _leniently():
        known = {topic for handler in state.play.handlers for topic in topics(handler)}
        known |= {
            handler.keywords["name"].get(string, variables)
            for handler in state.play.handlers
            if "name" in handler.keywords
        }
        for name in set(entry.get(texts, variables)) - known:
            raise entry.error(f"there is no handler '{name}'", suggestion(name, known))


@contextlib.contextmanager
def _leniently(strict: bool = True) -> Iterator[None]:
    """Pass over what is not known yet, or not defined for this board; unless `strict`, over any fault."""
    try:
        yield
    except LaterError:
        pass
    except PlaybookError as fault:
        if strict and not isinstance(fault.__context__, UndefinedError):
            raise
