"""One task on one board: its loop, its conditions and its retries.

`TaskRun.calls` is a generator, which yields each TaskCall and is sent its outcome. A model task's
calls can thus be gathered from all the boards, and carried out as one operation.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Generator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from npufleet.errors import DeployError, UnreachableError, UsageError
from npufleet.inventory.redaction import rendered_secrets
from npufleet.playbook import values
from npufleet.playbook.action import TaskCall, TaskOutcome
from npufleet.playbook.host import Host
from npufleet.playbook.listener import PlayListener, TaskLine
from npufleet.playbook.located import Condition
from npufleet.playbook.state import PlayState
from npufleet.playbook.structure import Task
from npufleet.text.templates import Rendered, Variables, as_data

Value = TypeVar("Value")
_Calls = Generator[TaskCall, TaskOutcome, TaskOutcome]

_RETRIES = 3
_DELAY_S = 5.0
_KEPT_UNDER_NO_LOG = ("changed", "failed", "skipped", "unreachable")


def failed(error: DeployError) -> TaskOutcome:
    kind = "unreachable" if isinstance(error, UnreachableError) else "failed"
    return {
        "changed": False,
        kind: True,
        "msg": error.message,
        **({"hint": error.hint} if error.hint else {}),
    }


def _status_of(outcome: TaskOutcome) -> str:
    words = {"unreachable": "unreachable", "failed": "failed", "skipped": "skipping", "changed": "changed"}
    return next((status for key, status in words.items() if outcome.get(key)), "ok")


def loop_items(task: Task, variables: Mapping[str, Any]) -> list[Any]:
    assert task.loop is not None
    if task.loop.key == "loop":
        return task.loop.get(values.as_list, variables)
    given = task.loop.get(lambda value: value if isinstance(value, list) else [value], variables)
    return [item for entry in given for item in (entry if isinstance(entry, list) else [entry])]


def loop_variables(task: Task, item: Any, index: Any) -> dict[str, Any]:
    index_name = task.plain("index_var")
    return {task.plain("loop_var", "item"): item, **({index_name: index} if index_name else {})}


class TaskRun:
    """Runs one task on one board.

    Once `calls` has ended, `outcome` is the task's result, and `saved` and `facts` are the variables it set.
    """

    def __init__(self, state: PlayState, host: Host, task: Task, listener: PlayListener) -> None:
        self.host = host
        self.outcome: TaskOutcome = {}
        self.item_outcomes: list[TaskOutcome] = []
        self.saved: dict[str, Any] = {}
        self.facts: dict[str, Any] = {}
        self.notified: list[str] = []
        self.ignored = False
        self._state, self._task, self._listener = state, task, listener
        self._sleep = state.connections.workers.sleep
        self._memo: dict[str, Rendered] = {}
        self._item: dict[str, Any] = {}
        self._delegate: str | None = None
        self._quiet = False
        # Until it is known to be false.
        self._no_log = "no_log" in task.keywords

    def calls(self) -> Generator[TaskCall, TaskOutcome, None]:
        task = self._task
        try:
            outcome = yield from (self._once() if task.loop is None else self._loop())
            ignoring = "ignore_unreachable" if outcome.get("unreachable") else "ignore_errors"
            if outcome.get("failed") or outcome.get("unreachable"):
                self.ignored = self._keyword(ignoring, values.flag, False)
        except UsageError as fault:
            outcome = failed(fault)
        self.outcome = self._register(outcome)
        if not outcome.get("results") or task.loop is None or self.ignored:
            self._report(outcome)

    def shown(self, outcome: TaskOutcome) -> dict[str, Any]:
        if self._no_log:
            kept = {key: outcome[key] for key in _KEPT_UNDER_NO_LOG if key in outcome}
            return {**kept, "msg": "hidden by no_log"}
        if self._task.action.name == "setup" and "ansible_facts" in outcome:
            # A login's environment is where secrets are kept.
            outcome = {**outcome, "ansible_facts": {**outcome["ansible_facts"], "env": None}}
        return dict(self._state.playbook.secrets.hide(outcome))

    def variables(self) -> Variables:
        raw = self._state.raw_variables(self.host.name, self._task, self.saved, self._item)
        return Variables(raw, memo=self._memo)

    def _keyword(self, name: str, convert: Callable[[Any], Value], default: Value) -> Value:
        keywords = self._task.keywords
        return keywords[name].get(convert, self.variables()) if name in keywords else default

    def _loop(self) -> _Calls:
        task = self._task
        try:
            items = loop_items(task, self.variables())
        except UsageError:
            # `when: names is defined` guards `loop: "{{ names }}"`.
            if unmet := self._unmet(task.when):
                return _skipped(unmet)
            raise
        results = self.item_outcomes
        for index, item in enumerate(items):
            self._item = as_data(loop_variables(task, item, index))
            self._sleep(self._keyword("pause", values.seconds, 0.0) if index else 0)
            outcome = self._register((yield from self._once()))
            results.append({**outcome, **self._item, "ansible_loop_var": task.plain("loop_var", "item")})
            self._report(outcome, self._keyword("label", values.anything, item))
            if outcome.get("unreachable"):
                break
        return _summary(results)

    def _once(self) -> _Calls:
        try:
            if unmet := self._unmet(self._task.when):
                return _skipped(unmet)
            self._no_log = self._keyword("no_log", values.flag, False)
            # The runner has read these for the whole batch, and leaves their faults to be reported here.
            for name in ("run_once", "any_errors_fatal"):
                self._keyword(name, values.flag, False)
            self._keyword("throttle", values.count, 0)
            outcome = yield from self._until()
            if outcome.get("changed") and not outcome.get("failed"):
                self.notified += self._keyword("notify", values.texts, [])
            return outcome
        except UsageError as fault:
            return failed(fault)

    def _until(self) -> _Calls:
        task, call = self._task, self._call()
        repeats = "until" in task.conditions or "retries" in task.keywords
        retries = self._keyword("retries", values.count, _RETRIES) if repeats else 0
        for number in range(1, retries + 2):
            outcome = {
                "changed": False,
                "failed": False,
                **(yield call),
                **({"attempts": number} if repeats else {}),
            }
            if outcome.get("unreachable") or outcome.get("skipped"):
                return outcome
            self._evaluate(outcome)
            if not repeats or not (
                self._unmet(task.conditions["until"]) if "until" in task.conditions else outcome["failed"]
            ):
                return outcome
            if number <= retries:
                self._report({"msg": f"{retries - number + 1} retries left"}, status="retrying")
                self._sleep(self._keyword("delay", values.seconds, _DELAY_S))
        message = outcome.get("msg") if outcome["failed"] else f"`until` did not hold in {retries + 1} tries"
        return {**outcome, "attempts": retries, "failed": True, "msg": message}

    def _call(self) -> TaskCall:
        task, variables = self._task, self.variables()
        call = self._state.call_for(self.host, task, variables)
        self._delegate = call.login.board.name if "delegate_to" in task.keywords else None
        self._quiet = task.action.name == "assert" and call.arguments.get("quiet", False)
        scopes = task.environment if task.action.free_form == "cmd" else ()
        return replace(
            call,
            check=self._keyword("check_mode", values.flag, self._state.options.check),
            environment={
                name: value
                for scope in scopes
                for name, value in scope.get(values.environment, variables).items()
            },
            timeout_s=self._keyword("timeout", values.seconds, 0.0) or None,
        )

    def _evaluate(self, outcome: TaskOutcome) -> None:
        outcome.setdefault("failed", False)
        if self._task.action.name == "set_fact":
            given = as_data(outcome.get("ansible_facts", {}))
            self.saved |= given
            self._state.playbook.secrets.add(*rendered_secrets(given, Variables(given)))
        elif self._task.action.name == "setup" and "ansible_facts" in outcome:
            found = as_data(outcome["ansible_facts"])
            self.facts = {
                "ansible_facts": found,
                **{f"ansible_{name}": value for name, value in found.items()},
            }
        self._register(outcome)
        for key in ("changed", "failed"):
            if conditions := self._task.conditions.get(f"{key}_when"):
                outcome[key] = self._unmet(conditions) is None
                if key == "failed":
                    outcome["failed_when_result"] = outcome[key]
                if key == "failed" and outcome[key] and not outcome.get("msg"):
                    outcome["msg"] = "failed_when holds: " + " and ".join(
                        condition.expression for condition in conditions
                    )
                self._register(outcome)

    def _unmet(self, conditions: tuple[Condition, ...]) -> Condition | None:
        variables = self.variables() if conditions else {}
        return next((condition for condition in conditions if not condition.holds(variables)), None)

    def _register(self, outcome: TaskOutcome) -> TaskOutcome:
        if name := self._task.plain("register"):
            self.saved[name] = as_data(outcome)
        return outcome

    def _report(self, outcome: TaskOutcome, *item: Any, status: str | None = None) -> None:
        label = self._state.playbook.secrets.hide(item[0]) if item and not self._no_log else "..."
        line = TaskLine(
            board=self.host.name,
            status=status or _status_of(outcome),
            result=self.shown(outcome),
            simulated=self.host.simulated,
            delegate=self._delegate,
            item=(label if isinstance(label, str) else json.dumps(label, ensure_ascii=False))
            if item
            else None,
            always_shown=self._task.action.always_shown and not self._quiet,
            ignored=self.ignored,
        )
        self._listener.line(line)


def _skipped(condition: Condition) -> TaskOutcome:
    reason = {"skip_reason": "Conditional result was False", "false_condition": condition.expression}
    return {"changed": False, "failed": False, "skipped": True, **reason}


def _summary(results: list[TaskOutcome]) -> TaskOutcome:
    outcome: TaskOutcome = {
        "changed": any(result.get("changed") for result in results),
        "skipped": all(result.get("skipped") for result in results),
        "results": results,
        "msg": "All items completed" if results else "No items in the list",
    }
    for key in ("failed", "unreachable"):
        if first := next((result for result in results if result.get(key)), None):
            outcome |= {key: True, "msg": f"One or more items failed: {first.get('msg')}"}
    return outcome
