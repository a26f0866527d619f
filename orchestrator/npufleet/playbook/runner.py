"""One play: its batches, blocks and handlers. Each task ends on all of a batch before the next starts."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from npufleet.errors import UsageError
from npufleet.operations.batches import in_batches
from npufleet.playbook import values
from npufleet.playbook.executor import TaskExecutor
from npufleet.playbook.host import Host
from npufleet.playbook.listener import PlayListener, TaskLine
from npufleet.playbook.reader import topics
from npufleet.playbook.state import PlayState
from npufleet.playbook.structure import Block, Task
from npufleet.playbook.task_run import TaskRun, failed
from npufleet.results.document import Interrupted
from npufleet.results.encoding import to_data
from npufleet.results.play import TaskRecord
from npufleet.results.records import Problem, Status
from npufleet.text.templates import Variables, as_data

Value = TypeVar("Value")


def mark_stopped(hosts: Sequence[Host], reason: str) -> None:
    """Record that the playbook stopped with work left for these boards."""
    for host in hosts:
        if host.status == "ok":
            host.status, host.error = "skipped", Problem(f"the playbook stopped, as {reason}")


class PlayRunner:
    """Runs one play. The constructor checks the play's own keywords."""

    def __init__(self, state: PlayState) -> None:
        self.state = state
        name = state.play.keywords.get("name")
        self._name = ",".join(state.keyword("hosts", values.texts, [])) if name is None else str(name.value)
        with contextlib.suppress(UsageError):
            self._name = state.playbook.secrets.hide_text(state.keyword("name", values.string, self._name))
        total = len(state.hosts)
        self._sizes = state.keyword("serial", lambda value: values.serial(value, total), [total])
        self._tolerated = state.keyword("max_fail_percentage", values.percentage, 100.0)
        self._forces_handlers = state.keyword("force_handlers", values.flag, False)
        self.gathers = state.keyword("gather_facts", values.flag, True)
        self._batch: list[Host] = []
        self._ended: set[Host] = set()
        self._notified: dict[Task, set[Host]] = {handler: set() for handler in state.play.handlers}
        self._stop: str | None = None
        # While above 0, tasks run although the playbook is stopping.
        self._cleanup_depth = 0

    def run(self, listener: PlayListener, executor: TaskExecutor) -> str | None:
        """Run the play, and return why the whole playbook must stop, if it must."""
        self._listener, self._executor = listener, executor
        if not self.state.hosts:
            listener.heading("PLAY", self._name)
            listener.note("skipping: no boards matched")
        for batch in in_batches(self.state.hosts, self._sizes):
            self._batch = [host for host in batch if host.status == "ok" and host not in self._ended]
            if self._stop:
                mark_stopped(self._batch, self._stop)
            elif self._batch:
                listener.heading("PLAY", self._name)
                self._run_batch()
        return self._stop

    def _run_batch(self) -> None:
        play, hosts = self.state.play, self._batch
        if self.gathers and "always" not in self.state.options.skip_tags:
            hosts = self._task(play.gathering, hosts, rescuable=False)
        for section in play.sections:
            survivors = self._items(section, hosts, rescuable=False)
            if self._forces_handlers:
                with self._despite_stop():
                    self._run_handlers(self._reachable(hosts), rescuable=False)
            hosts = [host for host in self._run_handlers(survivors, rescuable=False) if host.status == "ok"]
        if not self._stop and all(host.status in ("failed", "unreachable") for host in self._batch):
            self._stop = "every board of a batch failed"

    def _items(self, items: Sequence[Task | Block], hosts: list[Host], rescuable: bool) -> list[Host]:
        """Run tasks and blocks in order, and return the hosts that did not fail."""
        for item in items:
            if isinstance(item, Block):
                hosts = self._block(item, hosts, rescuable)
            elif self.state.options.selects(item.tags):
                hosts = self._task(item, hosts, rescuable)
        return hosts

    def _block(self, block: Block, hosts: list[Host], rescuable: bool) -> list[Host]:
        if self._stopping:
            return self._items(block.tasks, hosts, rescuable)
        passed = self._items(block.tasks, hosts, rescuable or bool(block.rescue))
        if block.rescue:
            failed_hosts = [host for host in self._reachable(hosts) if host not in passed]
            passed = passed + self._items(block.rescue, failed_hosts, rescuable)
        with self._despite_stop():
            cleaned_up = self._items(block.always, self._reachable(hosts), rescuable)
        return [host for host in cleaned_up if host in passed]

    def _task(self, task: Task, hosts: list[Host], rescuable: bool, kind: str = "TASK") -> list[Host]:
        hosts = [host for host in hosts if host not in self._ended]
        if self._stopping or not hosts:
            mark_stopped(hosts, self._stop or "")
            return hosts
        self.state.enter_batch(self._batch)
        variables = Variables(self.state.raw_variables(hosts[0].name, task))
        name = self._title(task, variables)
        self._listener.heading(kind, name)
        if task.action.name == "meta":
            return self._meta(task, name, hosts, rescuable)
        once = _batch_keyword(task, "run_once", values.flag, variables, False)
        task_runs = [
            TaskRun(self.state, host, task, self._listener) for host in (hosts[:1] if once else hosts)
        ]
        width = _batch_keyword(task, "throttle", values.count, variables, 0)
        try:
            self._executor.run(self.state, task, task_runs, width)
        except KeyboardInterrupt as interruption:
            self._record_interrupted(task, name, task_runs, interruption, rescuable)
            raise
        failed_hosts = [
            task_run.host for task_run in task_runs if not self._record(task, name, task_run, rescuable)
        ]
        for task_run in task_runs:
            for host in hosts if once else [task_run.host]:
                host.saved |= task_run.saved
                host.facts |= task_run.facts
        fatal = once or _batch_keyword(task, "any_errors_fatal", values.flag, variables, False)
        return self._apply_failure_limits(name, hosts, failed_hosts, fatal, rescuable)

    def _apply_failure_limits(
        self, name: str, hosts: list[Host], failed_hosts: list[Host], fatal: bool, rescuable: bool
    ) -> list[Host]:
        failures = sum(host.status == "failed" for host in self._batch)
        if failed_hosts and fatal and rescuable:
            return []
        if failed_hosts and fatal:
            self._stop = self._stop or f"'{name}' failed on {failed_hosts[0].name}"
        elif failures * 100 > self._tolerated * len(self._batch):
            share = f"{failures} of a batch of {len(self._batch)} failed"
            self._stop = self._stop or f"{share}, and max_fail_percentage is {self._tolerated:g}"
        return [host for host in hosts if host not in failed_hosts]

    def _record(self, task: Task, name: str, task_run: TaskRun, rescuable: bool) -> bool:
        """Count and record a task's outcome. Return whether the host goes on."""
        host, outcome = task_run.host, task_run.outcome
        keys: tuple[Status, ...] = ("unreachable", "failed", "skipped")
        status: Status = next((key for key in keys if outcome.get(key)), "ok")
        shown, changed = task_run.shown(outcome), bool(outcome.get("changed"))
        host.records.append(
            TaskRecord(**self._place(task, name), status=status, changed=changed, result=shown)
        )
        if status == "skipped":
            host.counts["skipped"] += 1
        elif status == "ok" or task_run.ignored:
            host.counts.update(ok=1, changed=int(changed), ignored=int(task_run.ignored))
            for handler, waiting in self._notified.items() if status == "ok" else ():
                waiting |= {host} if self._names(handler, host) & set(task_run.notified) else set()
        elif status == "failed" and rescuable:
            host.counts["rescued"] += 1
            cause = {
                "ansible_failed_task": {"name": name, "action": task.action.name},
                "ansible_failed_result": outcome,
            }
            host.saved |= as_data(cause)
        else:
            host.counts[status] += 1
            if host.status != "failed" or status == "unreachable":
                host.status, host.error = status, Problem(f"{name}: {shown.get('msg')}", shown.get("hint"))
        return status in ("ok", "skipped") or task_run.ignored

    def _record_interrupted(
        self,
        task: Task,
        name: str,
        task_runs: list[TaskRun],
        interruption: KeyboardInterrupt,
        rescuable: bool,
    ) -> None:
        """Record the task where it has ended, and elsewhere its items and its model's results so far."""
        cut_short = interruption.run.results if isinstance(interruption, Interrupted) else ()
        for task_run in task_runs:
            if task_run.outcome:
                self._record(task, name, task_run, rescuable)
                continue
            own = [to_data(result) for result in cut_short if result.board == task_run.host.name]
            outcome = {**(own[0] if own else {}), "msg": "interrupted"}
            if own and task.action.operation and task.action.operation.has_cells:
                outcome["cells"] = own
            if items := list(task_run.item_outcomes):
                outcome["results"] = items
            changed = any(each.get("changed") for each in (*own, *items))
            task_run.host.counts.update(changed=int(changed))
            task_run.host.records.append(
                TaskRecord(
                    **self._place(task, name),
                    status="skipped",
                    changed=changed,
                    result=task_run.shown(outcome),
                )
            )

    def _place(self, task: Task, name: str) -> dict[str, str]:
        return {"play": self._name, "task": name, "action": task.action.name, "where": str(task.source)}

    def _names(self, handler: Task, host: Host) -> set[str]:
        if "{" not in handler.plain("name"):
            return topics(handler)
        variables = Variables(self.state.raw_variables(host.name, handler))
        return topics(handler) | {_batch_keyword(handler, "name", values.string, variables, "")}

    def _run_handlers(self, hosts: list[Host], rescuable: bool) -> list[Host]:
        for handler, waiting in self._notified.items():
            due = [host for host in hosts if host in waiting]
            waiting.difference_update(due)
            passed = self._task(handler, due, rescuable, "RUNNING HANDLER")
            hosts = [host for host in hosts if host not in due or host in passed]
        return hosts

    def _meta(self, task: Task, name: str, hosts: list[Host], rescuable: bool) -> list[Host]:
        order, chosen, failed_hosts = task.arguments["order"].value.strip(), [], []
        for host in hosts[:1] if order == "end_play" else hosts:
            task_run = TaskRun(self.state, host, task, self._listener)
            try:
                chosen += (
                    [host] if all(condition.holds(task_run.variables()) for condition in task.when) else []
                )
            except UsageError as fault:
                task_run.outcome = failed(fault)
                self._listener.line(
                    TaskLine(board=host.name, status="failed", result=task_run.shown(task_run.outcome))
                )
                self._record(task, name, task_run, rescuable)
                failed_hosts.append(host)
        if order == "flush_handlers":
            passed = self._run_handlers(chosen, rescuable)
            failed_hosts += [host for host in chosen if host not in passed]
        elif order == "reset_connection":
            self.state.connections.each(chosen, lambda host: self.state.connections.disconnect(host.name))
        elif order != "noop" and chosen:
            self._ended.update(self.state.hosts if order == "end_play" else chosen)
        return [host for host in hosts if host not in failed_hosts]

    def _title(self, task: Task, variables: Variables) -> str:
        name = _batch_keyword(task, "name", values.string, variables, task.plain("name"))
        return self.state.playbook.secrets.hide_text(name or task.action.name)

    def _reachable(self, hosts: list[Host]) -> list[Host]:
        return [host for host in hosts if host.status != "unreachable" and host not in self._ended]

    @property
    def _stopping(self) -> bool:
        return self._stop is not None and not self._cleanup_depth

    @contextlib.contextmanager
    def _despite_stop(self) -> Iterator[None]:
        self._cleanup_depth += 1
        try:
            yield
        finally:
            self._cleanup_depth -= 1


def _batch_keyword(
    task: Task, name: str, convert: Callable[[Any], Value], variables: Variables, default: Value
) -> Value:
    """Read a keyword that holds for the whole batch. If it is wrong, each TaskRun says so."""
    with contextlib.suppress(UsageError):
        return task.keywords[name].get(convert, variables) if name in task.keywords else default
    return default
