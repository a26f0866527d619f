"""One board's step in a gated rollout, and its undo."""

from __future__ import annotations

import contextlib
import enum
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
from npufleet.errors import BoardError, DeployError, LinkLostError, UnreachableError, as_deploy_error
from npufleet.inference.choice import choose_by_facts
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.operations.gates import GateOptions
from npufleet.operations.releases import store
from npufleet.results import codes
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
class BoardPush:
    """What one board is to get. `inputs` is None where nothing is to be verified."""

    request: ModelRequest
    inputs: Sequence[Input] | None
    gates: GateOptions
    application: Application
    lock_timeout_s: float | None


@dataclass(frozen=True)
class RolloutContext:
    """What all the boards of one rollout share."""

    folder: RunFolder | None
    # Hears of every change to a result, so that the document is true wherever the rollout is cut short.
    publish: Callable[[PushResult], None]
    # Marks our switches on the boards, so that an undo never takes back someone else's.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    stopped: threading.Event = field(default_factory=threading.Event)


class _State(enum.Enum):
    """How far one board has come. Each state can follow only those above it."""

    # It has not run the new model, and does not have it as its release.
    UNTOUCHED = enum.auto()
    # It has been given the new model to run, for its verification.
    TRIED = enum.auto()
    DOWN_WHILE_TRIED = enum.auto()
    # The switch has been asked for. A lost link hides whether it happened.
    SWITCHED = enum.auto()
    DOWN_AFTER_SWITCH = enum.auto()
    UNDO_DUE = enum.auto()
    # The undo has been asked for, and its reply may have been lost.
    UNDO_ASKED = enum.auto()


_GOING_DOWN = {_State.TRIED: _State.DOWN_WHILE_TRIED, _State.SWITCHED: _State.DOWN_AFTER_SWITCH}


class RolloutStep:
    """One board's part of a rollout. Its result is `skipped` until it has passed or failed."""

    def __init__(self, rollout: RolloutContext, target: Target, push: BoardPush) -> None:
        self.target = target
        self.result = PushResult(board=target.name, status="skipped", changed=False, rollout="not-started")
        self._state = _State.UNTOUCHED
        # What it held before our switch, once the board has said so.
        self._switched: store.Switched | None = None
        self.batch: int | None = None
        self._rollout, self._push = rollout, push
        self._name, self._application = push.request.name, push.application
        self._because, self._status_before_undo = "", self.result.status
        rollout.publish(self.result)

    @property
    def may_have_switched(self) -> bool:
        return self._state in (_State.SWITCHED, _State.DOWN_AFTER_SWITCH)

    @property
    def went_down(self) -> bool:
        """Whether it stopped answering once it had been given the new model."""
        return self._state in _GOING_DOWN.values()

    def mark_for_undo(self, because: str) -> None:
        """Make the undo its next work. Until that is done, it may hold the new release."""
        self._state, self._because, self._status_before_undo = _State.UNDO_DUE, because, self.result.status
        self._note(
            rollout="not-undone", status="skipped" if self.result.status == "ok" else self.result.status
        )

    def work(self) -> PushResult:
        """Push, or undo the push if that is due. A failure goes into the result."""
        act, fail = (
            (self._undo, self._fail_undo)
            if self._state is _State.UNDO_DUE
            else (self._push_release, self._fail)
        )
        try:
            act()
        except Exception as fault:
            fail(as_deploy_error(fault))
        return self.result

    def _push_release(self) -> None:
        if self._rollout.stopped.is_set():
            return
        self._note(batch=self.batch)
        self.target.connect()
        try:
            self._advance()
        except LinkLostError as loss:
            raise self.target.agent.explain_loss(loss) from None

    def _fail(self, fault: DeployError) -> None:
        """Record why the push did not end. A failure, unlike a lost link, stops the whole rollout."""
        if isinstance(fault, RebootedError) and self._state is not _State.UNTOUCHED:
            # A model that reboots the board must not go on to the next one.
            fault = BoardError(fault.message, fault.hint)
        self._note(**failure(fault))
        self._conclude()

    def _undo(self) -> None:
        """Give the board back what it had, unless someone has pushed since."""
        try:
            self._undo_once()
        except LinkLostError:
            if self.result.rollout == "undone":
                raise
            # A connection that lay idle through the later batches may have died unnoticed.
            self._undo_once()

    def _fail_undo(self, fault: DeployError) -> None:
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
        """Stage, verify, and only then switch."""
        target, request, stopped = self.target, self._push.request, self._rollout.stopped
        candidate = choose_by_facts(target, request)
        if store.is_current(target, request, candidate):
            self._adopt(store.preview(target, request, candidate), rollout="unchanged")
            # Verifying needs the NPU, and an application that already has this release is left running.
            if self._push.inputs is not None and self._application.stop:
                message = "the release is current already, so it was not verified again"
                self._add(Finding("not-verified", "info", message))
            elif not self._verified():
                return
        else:
            release, staged = store.stage(target, request, candidate)
            self._adopt(staged, rollout="not-started")
            if stopped.is_set():
                return
            # The lock comes first, so that the application is not kept down while we wait for it.
            with measuring_lock(target, self._push.lock_timeout_s), self._stopped(insist=True) as stopped_on:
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
        self._state = _State.SWITCHED
        self._note(changed=None, rollout="unknown")
        self._switched = store.activate(self.target, self._name, release, self._rollout.token)
        self._note(changed=True, rollout="switched")

    def _verified(self) -> bool:
        from npufleet.operations.verify.model import verify_model

        push, staged = self._push, self.result.backend
        if push.inputs is None:
            return True
        self._state = _State.TRIED
        found = verify_model(
            self.target,
            push.request,
            push.inputs,
            push.gates,
            self._rollout.folder,
            push.lock_timeout_s,
            conclusive=True,
        )
        self._note(verify=replace(found, simulated=self.target.simulated))
        self._add(*found.findings)
        if found.status != "ok":
            rebooted = any(finding.code == codes.BOARD_REBOOTED for finding in found.findings)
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
            if not self.target.agent.connected:
                self._state = _GOING_DOWN.get(self._state, self._state)
            return
        self._rollout.stopped.set()
        if self.result.rollout == "not-started":
            self._note(rollout="rejected")

    def _undo_once(self) -> None:
        agent, token = self.target.agent, self._rollout.token
        self.target.connect()
        self.target.report("undoing")
        if checked(bool, agent.call("releases.undoable", name=self._name, token=token)):
            with self._stopped(insist=False):
                self._state = _State.UNDO_ASKED
                if not checked(bool, agent.call("releases.undo", name=self._name, token=token)):
                    return self._leave_alone()
                self._undone()
        elif self._state is _State.UNDO_ASKED:
            # Only the reply was lost.
            self._undone()
        else:
            return self._leave_alone()
        # An application that is left with no model cannot be expected to be well.
        if not self._was_first:
            self._check_health()

    @property
    def _was_first(self) -> bool:
        """Whether the board had no release of this name before ours."""
        return self._switched is not None and self._switched.previous is None

    def _undone(self) -> None:
        self._note(changed=False, rollout="undone")
        what = "the new release is removed again" if self._was_first else "the switch is undone"
        self._add(Finding("undone", "warning", f"{what}, since {self._because}"))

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
        stopped_on, timeout_s = agent.hello, self._push.request.timeout_s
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
            started = agent.call("application.start", start=start, timeout_s=self._push.request.timeout_s)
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
    if reason := completed.failure_with_last_line(f"the {which} command"):
        returning = "It must return, as `systemctl start` does."
        raise BoardError(reason, returning if completed.timed_out else "Try it with `deploy exec`.")
