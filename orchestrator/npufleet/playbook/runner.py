"""One play: its batches, blocks and handlers. Each task ends on all of a batch before the next starts."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from npufleet.errors import UsageError
from npufleet.operations.batches import in_batches
from npufleet.playbook import values
from npufleet.playbook.attempt import Attempt, failed
from npufleet.playbook.audience import Audience, Line
from npufleet.playbook.execution import Executor
from npufleet.playbook.reader import topics
from npufleet.playbook.stage import Host, Stage
from npufleet.playbook.structure import Block, Task
from npufleet.results.play import TaskRecord
from npufleet.results.records import Problem, Status
from npufleet.text.templates import Variables, as_data

Value = TypeVar("Value")


def halt(hosts: Sequence[Host], reason: str) -> None:
    """Record that the playbook stopped with work left for these boards."""
    for host in hosts:
        if host.status == "ok":
            host.status, host.error = "skipped", Problem(f"the playbook stopped, as {reason}")


class Runner:
    """Making one checks the play's own keywords."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        name = stage.play.keywords.get("name")
        self._name = ",".join(stage.keyword("hosts", values.texts, [])) if name is None else str(name.value)
        with contextlib.suppress(UsageError):
            self._name = stage.company.secrets.hide_text(stage.keyword("name", values.string, self._name))
        total = len(stage.hosts)
        self._sizes = stage.keyword("serial", lambda value: values.serial(value, total), [total])
        self._tolerated = stage.keyword("max_fail_percentage", values.percentage, 100.0)
        self._forces_handlers = stage.keyword("force_handlers", values.flag, False)
        self.gathers = stage.keyword("gather_facts", values.flag, True)
        self._batch: list[Host] = []
        self._ended: set[Host] = set()
        self._notified: dict[Task, set[Host]] = {handler: set() for handler in stage.play.handlers}
        self._stop: str | None = None
        # While above 0, tasks run although the playbook is stopping.
        self._tidying = 0

    def run(self, audience: Audience, executor: Executor) -> str | None:
        """Return why the whole playbook must stop, if it must."""
        self._audience, self._executor = audience, executor
        if not self.stage.hosts:
            audience.heading("PLAY", self._name)
            audience.note("skipping: no boards matched")
        for batch in in_batches(self.stage.hosts, self._sizes):
            self._batch = [host for host in batch if host.status == "ok" and host not in self._ended]
            if self._stop:
                halt(self._batch, self._stop)
            elif self._batch:
                audience.heading("PLAY", self._name)
                self._run_batch()
        return self._stop

    def _run_batch(self) -> None:
        play, hosts = self.stage.play, self._batch
        if self.gathers and "always" not in self.stage.options.skip_tags:
            hosts = self._task(play.gathering, hosts, rescuable=False)
        for section in play.sections:
            survivors = self._items(section, hosts, rescuable=False)
            if self._forces_handlers:
                with self._despite_stop():
                    self._flush(self._reachable(hosts), rescuable=False)
            hosts = [host for host in self._flush(survivors, rescuable=False) if host.status == "ok"]
        if not self._stop and all(host.status in ("failed", "unreachable") for host in self._batch):
            self._stop = "every board of a batch failed"

    def _items(self, items: Sequence[Task | Block], hosts: list[Host], rescuable: bool) -> list[Host]:
        """Return the hosts that came through."""
        for item in items:
            if isinstance(item, Block):
                hosts = self._block(item, hosts, rescuable)
            elif self.stage.options.selects(item.tags):
                hosts = self._task(item, hosts, rescuable)
        return hosts

    def _block(self, block: Block, hosts: list[Host], rescuable: bool) -> list[Host]:
        if self._stopping:
            return self._items(block.tasks, hosts, rescuable)
        through = self._items(block.tasks, hosts, rescuable or bool(block.rescue))
        if block.rescue:
            fallen = [host for host in self._reachable(hosts) if host not in through]
            through = through + self._items(block.rescue, fallen, rescuable)
        with self._despite_stop():
            tidied = self._items(block.always, self._reachable(hosts), rescuable)
        return [host for host in tidied if host in through]

    def _task(self, task: Task, hosts: list[Host], rescuable: bool, kind: str = "TASK") -> list[Host]:
        hosts = [host for host in hosts if host not in self._ended]
        if self._stopping or not hosts:
            halt(hosts, self._stop or "")
            return hosts
        self.stage.enter_batch(self._batch)
        variables = Variables(self.stage.raw(hosts[0].name, task))
        name = self._title(task, variables)
        self._audience.heading(kind, name)
        if task.action.name == "meta":
            return self._meta(task, name, hosts, rescuable)
        once = _lenient(task, "run_once", values.flag, variables, False)
        attempts = [
            Attempt(self.stage, host, task, self._audience) for host in (hosts[:1] if once else hosts)
        ]
        self._executor.run(self.stage, task, attempts, _lenient(task, "throttle", values.count, variables, 0))
        fallen = [it.host for it in attempts if not self._account(task, name, it, rescuable)]
        for attempt in attempts:
            for host in hosts if once else [attempt.host]:
                host.saved |= attempt.saved
                host.facts |= attempt.facts
        fatal = once or _lenient(task, "any_errors_fatal", values.flag, variables, False)
        return self._after(name, hosts, fallen, fatal, rescuable)

    def _after(
        self, name: str, hosts: list[Host], fallen: list[Host], fatal: bool, rescuable: bool
    ) -> list[Host]:
        failures = sum(host.status == "failed" for host in self._batch)
        if fallen and fatal and rescuable:
            return []
        if fallen and fatal:
            self._stop = self._stop or f"'{name}' failed on {fallen[0].name}"
        elif failures * 100 > self._tolerated * len(self._batch):
            share = f"{failures} of a batch of {len(self._batch)} failed"
            self._stop = self._stop or f"{share}, and max_fail_percentage is {self._tolerated:g}"
        return [host for host in hosts if host not in fallen]

    def _account(self, task: Task, name: str, attempt: Attempt, rescuable: bool) -> bool:
        """Count and record a task's outcome. Return whether the host goes on."""
        host, outcome = attempt.host, attempt.outcome
        keys: tuple[Status, ...] = ("unreachable", "failed", "skipped")
        status: Status = next((key for key in keys if outcome.get(key)), "ok")
        shown, changed = attempt.shown(outcome), bool(outcome.get("changed"))
        place = {"play": self._name, "task": name, "action": task.action.name, "where": str(task.source)}
        host.records.append(TaskRecord(**place, status=status, changed=changed, result=shown))
        if status == "skipped":
            host.counts["skipped"] += 1
        elif status == "ok" or attempt.ignored:
            host.counts.update(ok=1, changed=int(changed), ignored=int(attempt.ignored))
            for handler, waiting in self._notified.items() if status == "ok" else ():
                waiting |= {host} if self._names(handler, host) & set(attempt.notified) else set()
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
        return status in ("ok", "skipped") or attempt.ignored

    def _names(self, handler: Task, host: Host) -> set[str]:
        if "{" not in handler.plain("name"):
            return topics(handler)
        variables = Variables(self.stage.raw(host.name, handler))
        return topics(handler) | {_lenient(handler, "name", values.string, variables, "")}

    def _flush(self, hosts: list[Host], rescuable: bool) -> list[Host]:
        for handler, waiting in self._notified.items():
            due = [host for host in hosts if host in waiting]
            waiting.difference_update(due)
            through = self._task(handler, due, rescuable, "RUNNING HANDLER")
            hosts = [host for host in hosts if host not in due or host in through]
        return hosts

    def _meta(self, task: Task, name: str, hosts: list[Host], rescuable: bool) -> list[Host]:
        order, chosen, fallen = task.arguments["order"].value.strip(), [], []
        for host in hosts[:1] if order == "end_play" else hosts:
            attempt = Attempt(self.stage, host, task, self._audience)
            try:
                chosen += [host] if all(it.holds(attempt.variables()) for it in task.when) else []
            except UsageError as fault:
                attempt.outcome = failed(fault)
                self._audience.line(
                    Line(board=host.name, word="failed", result=attempt.shown(attempt.outcome))
                )
                self._account(task, name, attempt, rescuable)
                fallen.append(host)
        if order == "flush_handlers":
            through = self._flush(chosen, rescuable)
            fallen += [host for host in chosen if host not in through]
        elif order == "reset_connection":
            self.stage.crew.each(chosen, lambda host: self.stage.crew.hang_up(host.name))
        elif order != "noop" and chosen:
            self._ended.update(self.stage.hosts if order == "end_play" else chosen)
        return [host for host in hosts if host not in fallen]

    def _title(self, task: Task, variables: Variables) -> str:
        name = _lenient(task, "name", values.string, variables, task.plain("name"))
        return self.stage.company.secrets.hide_text(name or task.action.name)

    def _reachable(self, hosts: list[Host]) -> list[Host]:
        return [host for host in hosts if host.status != "unreachable" and host not in self._ended]

    @property
    def _stopping(self) -> bool:
        return self._stop is not None and not self._tidying

    @contextlib.contextmanager
    def _despite_stop(self) -> Iterator[None]:
        self._tidying += 1
        try:
            yield
        finally:
            self._tidying -= 1


def _lenient(
    task: Task, name: str, convert: Callable[[Any], Value], variables: Variables, default: Value
) -> Value:
    """A keyword that holds for the whole batch. If it is wrong, each Attempt says so."""
    with contextlib.suppress(UsageError):
        return task.keywords[name].get(convert, variables) if name in task.keywords else default
    return default
