"""One board's step in a gated rollout, and its undo."""

from __future__ import annotations

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npufleet.board.agent import Hello, RebootedError, checked
from npufleet.board.command import Completed, as_argv, run_command
from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError, DeployError, LinkLostError, UnreachableError
from npufleet.inference.gates import Gates
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.operations.releases import store as releases
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import failure
from npufleet.results.releases import PushResult

HEALTH_TIMEOUT_S = 30.0
_HEALTH_PAUSE_S = 0.5


@dataclass(frozen=True)
class Application:
    """Shell lines that stop the user's application, start it, and say whether it is well."""

    stop: str | None = None
    start: str | None = None
    health: str | None = None
    health_timeout_s: float = HEALTH_TIMEOUT_S


@dataclass(frozen=True)
class Order:
    """What one board is to get. `inputs` is None where nothing is to be verified."""

    request: ModelRequest
    inputs: Sequence[Input] | None
    gates: Gates
    application: Application
    lock_timeout_s: float | None


@dataclass(frozen=True)
class Rollout:
    """What all the boards of one rollout share."""

    folder: RunFolder | None
    # Hears of every change to a result, so that the document is true wherever the rollout is cut short.
    publish: Callable[[PushResult], None]
    # Marks our switches on the boards, so that an undo never takes back someone else's.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    stopped: threading.Event = field(default_factory=threading.Event)


class Step:
    """Its result is `skipped` until it has passed or failed."""

    def __init__(self, rollout: Rollout, target: Target, order: Order) -> None:
        self.target = target
        self.result = PushResult(board=target.name, status="skipped", changed=False, rollout="not-started")
        # Set before the switch is asked for, since a lost link hides whether it happened.
        self.may_have_switched = False
        # It stopped answering once it had been given the new model to run.
        self.went_down = False
        self._rollout, self._order = rollout, order
        self._name, self._application = order.request.name, order.application
        self._exposed = self._had_none = self._undo_asked = False
        self._status_before_undo = self.result.status
        rollout.publish(self.result)

    def advance(self, batch: int) -> None:
        """Stage, verify, and only then switch."""
        if self._rollout.stopped.is_set():
            return
        self._note(batch=batch)
        self.target.connect()
        try:
            self._advance()
        except LinkLostError as loss:
            raise self.target.agent.explain_loss(loss) from None

    def fail(self, fault: DeployError) -> None:
        """Record why `advance` did not end. A failure, unlike a lost link, stops the whole rollout."""
        if isinstance(fault, RebootedError) and self._exposed:
            # A model that reboots the board must not go on to the next one.
            fault = BoardError(fault.message, fault.hint)
        self._note(**failure(fault))
        self._conclude()

    def doom(self) -> None:
        """Record that it is to be undone. Until it is, it may hold the new release."""
        self._status_before_undo = self.result.status
        self._note(
            rollout="not-undone", status="skipped" if self.result.status == "ok" else self.result.status
        )

    def undo(self, because: str) -> None:
        """Give the board back what it had, unless someone has pushed since."""
        try:
            self._undo(because)
        except LinkLostError:
            if self.result.rollout == "undone":
                raise
            # A connection that lay idle through the later batches may have died unnoticed.
            self._undo(because)

    def fail_undo(self, fault: DeployError) -> None:
        kind = UnreachableError if isinstance(fault, UnreachableError) else BoardError
        if self.result.rollout != "undone":
            if cause := self.result.error:
                self._add(Finding("before-undo", "error", cause.message, cause.hint))
            hint = f"Check `deploy status`, and use `deploy rollback {self._name}`."
            message = f"could not be undone, and may hold the new release: {fault.message}"
            self._note(**failure(kind(message, hint)))
        elif self.result.error:
            self._add(Finding("unwell", "error", f"after the undo, {fault.message}", fault.hint))
        else:
            self._note(**failure(kind(f"after the undo, {fault.message}", fault.hint)))

    def _advance(self) -> None:
        target, request, stopped = self.target, self._order.request, self._rollout.stopped
        route = releases.choose_route(target, request)
        if releases.is_current(target, request, route):
            self._adopt(releases.preview(target, request, route), rollout="unchanged")
            # Verifying needs the NPU, and an application that already has this release is left running.
            if self._order.inputs is not None and self._application.stop:
                message = "the release is current already, so it was not verified again"
                self._add(Finding("not-verified", "info", message))
            elif not self._verified():
                return
        else:
            release, staged = releases.stage(target, request, route)
            self._adopt(staged, rollout="not-started")
            if stopped.is_set():
                return
            # The lock comes first, so that the application is not kept down while we wait for it.
            with measuring_lock(target, self._order.lock_timeout_s), self._stopped(insist=True) as stopped_on:
                if stopped.is_set() or not self._verified() or stopped.is_set():
                    return
                self._switch(release, stopped_on)
        self._check_health()
        self._note(status="ok")

    def _switch(self, release: str, stopped_on: Hello) -> None:
        agent = self.target.agent
        if agent.hello is not stopped_on:
            # An upload reconnects by itself. By then the application is running again.
            raise LinkLostError("the link was cut during the verification", "Repeat the command.")
        self.may_have_switched = self._exposed = True
        self._note(changed=None, rollout="unknown")
        self._had_none = releases.activate(self.target, self._name, release, self._rollout.token) is None
        self._note(changed=True, rollout="switched")

    def _verified(self) -> bool:
        from npufleet.operations.verify.model import verify

        order, staged = self._order, self.result.backend
        if order.inputs is None:
            return True
        self._exposed = True
        found = verify(
            self.target, order.request, order.inputs, order.gates, self._rollout.folder, order.lock_timeout_s
        )
        self._note(verify=replace(found, simulated=self.target.simulated))
        self._add(*found.findings)
        if found.status != "ok":
            rebooted = any(finding.code == "board-rebooted" for finding in found.findings)
            self._note(status="failed" if rebooted else found.status, error=found.error)
            self._conclude()
            return False
        if staged and found.backend and found.backend.name != staged.name:
            raise BoardError(
                f"the release is built for {staged.name}, but the model ran only on {found.backend.name}",
                f"Push it with --backend {found.backend.name}.",
            )
        return True

    def _conclude(self) -> None:
        if self.result.status == "unreachable":
            self.went_down = self._exposed and not self.target.agent.connected
            return
        self._rollout.stopped.set()
        if self.result.rollout == "not-started":
            self._note(rollout="rejected")

    def _undo(self, because: str) -> None:
        agent, switch = self.target.agent, {"name": self._name, "token": self._rollout.token}
        self.target.connect()
        self.target.report("undoing")
        if checked(bool, agent.call("releases.undoable", **switch)):
            with self._stopped(insist=False):
                self._undo_asked = True
                if not checked(bool, agent.call("releases.undo", **switch)):
                    return self._leave_alone()
                self._undone(because)
        elif self._undo_asked:
            # Only the reply was lost.
            self._undone(because)
        else:
            return self._leave_alone()
        # An application that is left with no model cannot be expected to be well.
        if not self._had_none:
            self._check_health()

    def _undone(self, because: str) -> None:
        self._note(changed=False, rollout="undone")
        what = "the new release is removed again" if self._had_none else "the switch is undone"
        self._add(Finding("undone", "warning", f"{what}, since {because}"))

    def _leave_alone(self) -> None:
        status = self._status_before_undo
        if self.result.changed is None:
            self._note(changed=False, rollout="rejected" if status == "failed" else "not-started")
        else:
            self._add(Finding("superseded", "warning", "someone has pushed since, so nothing was undone"))
            self._note(rollout="superseded", status=status)

    @contextlib.contextmanager
    def _stopped(self, insist: bool) -> Iterator[Hello]:
        """The application is started again on every outcome. If the link is lost, the agent does that."""
        application, agent = self._application, self.target.agent
        stop, start = (as_argv(line) if line else None for line in (application.stop, application.start))
        stopped_on, timeout_s = agent.hello, self._order.request.timeout_s
        try:
            if stop:
                self.target.report("stopping the application")
            stopped = agent.call("application.stop", stop=stop, start=start, timeout_s=timeout_s)
            if stopped and insist:
                _require_success("stop", checked(Completed, stopped))
            yield stopped_on
        except Exception as fault:
            cause = agent.explain_loss(fault) if isinstance(fault, LinkLostError) else fault
            try:
                self._start(start, stopped_on)
            except BoardError as second:
                self._add(Finding("unwell", "error", second.message, second.hint))
            raise cause from None
        try:
            self._start(start, stopped_on)
        except BoardError as fault:
            if self.result.error is None:
                raise
            self._add(Finding("unwell", "error", fault.message, fault.hint))

    def _start(self, start: list[str] | None, stopped_on: Hello) -> None:
        agent = self.target.agent
        if not start or not agent.connected:
            return
        # An agent that lost its link has started the application itself, unless the board went down with it.
        if agent.hello is stopped_on or agent.hello.boot_id != stopped_on.boot_id:
            self.target.report("starting the application")
            started = agent.call("application.start", start=start, timeout_s=self._order.request.timeout_s)
            _require_success("start", checked(Completed, started))

    def _check_health(self) -> None:
        """An application takes a while to come up, so its check is repeated until the deadline."""
        application = self._application
        if not application.health:
            return
        self.target.report("checking the application")
        deadline = time.monotonic() + application.health_timeout_s
        while True:
            completed = run_command(self.target, application.health, application.health_timeout_s)
            if completed.rc == 0 or time.monotonic() + _HEALTH_PAUSE_S > deadline:
                return _require_success("health", completed)
            time.sleep(_HEALTH_PAUSE_S)

    def _adopt(self, found: PushResult, **changes: Any) -> None:
        self.result = replace(found, batch=self.result.batch, status="skipped", changed=False)
        self._note(**changes)

    def _note(self, **changes: Any) -> None:
        self.result = replace(self.result, simulated=self.target.simulated, **changes)
        self._rollout.publish(self.result)

    def _add(self, *findings: Finding) -> None:
        self._note(findings=tuple(dict.fromkeys((*self.result.findings, *findings))))


def _require_success(which: str, completed: Completed) -> None:
    if completed.rc != 0:
        how = "did not end in time" if completed.timed_out else f"exited with status {completed.rc}"
        last = (completed.stderr.strip() or completed.stdout.strip()).rpartition("\n")[2]
        hint = (
            "It must return, as `systemctl start` does."
            if completed.timed_out
            else "Try it with `deploy exec`."
        )
        raise BoardError(f"the {which} command {how}" + (f": {last}" if last else ""), hint)
