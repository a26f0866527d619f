"""One board's step in a gated rollout, and its undo."""

from __future__ import annotations

import contextlib
import enum
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npufleet.board.agent import Hello, RebootedError, checked
from npufleet.board.lock import LOCK_TIMEOUT_S, measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError, DeployError, LinkLostError, UnreachableError, as_deploy_error
from npufleet.inference.candidates import Candidate
from npufleet.inference.choice import choose_by_facts
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.operations.gates import GateOptions
from npufleet.operations.releases import store
from npufleet.operations.releases.application import Application, ApplicationControl
from npufleet.operations.verify.source import SourceChecks
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import failure
from npufleet.results.releases import Origin, PushResult


@dataclass(frozen=True)
class BoardPush:
    """What one board is to get. `inputs` is None where nothing is to be verified."""

    request: ModelRequest
    inputs: Sequence[Input] | None
    gates: GateOptions
    application: Application
    lock_timeout_s: float | None
    origin: Origin


@dataclass(frozen=True)
class RolloutContext:
    """What all the boards of one rollout share."""

    folder: RunFolder | None
    # Hears of every change to a result, so that the document is true wherever the rollout is cut short.
    publish: Callable[[PushResult], None]
    # Marks our switches on the boards, so that an undo never takes back someone else's.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    stopped: threading.Event = field(default_factory=threading.Event)
    sources: SourceChecks = field(default_factory=SourceChecks)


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


def _attempt(act: Callable[[], None], fail: Callable[[DeployError], None]) -> None:
    try:
        act()
    except Exception as fault:
        fail(as_deploy_error(fault))


class RolloutStep:
    """One board's part of a rollout. Its result is `skipped` until it has passed or failed."""

    def __init__(self, rollout: RolloutContext, target: Target, push: BoardPush) -> None:
        self.target = target
        self._sent_before = target.sent_bytes
        self.result = PushResult(board=target.name, status="skipped", changed=False, rollout="not-started")
        self._state = _State.UNTOUCHED
        # What it held before our switch, once the board has said so.
        self._switched: store.Switched | None = None
        self.batch: int | None = None
        self._rollout, self._push = rollout, push
        self._name = push.request.name
        self._application = ApplicationControl(
            target,
            push.application,
            self._name,
            push.request.timeout_s,
            self._lock_patiently,
            self._note_application,
        )
        self._locks = contextlib.ExitStack()
        # Whether it is a reason for the rollout to stop, whatever its undo then makes of its status.
        self.failed = False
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
        with self._locks:
            if self._state is not _State.UNDO_DUE:
                _attempt(self._push_release, self._fail)
                if self.failed and self.may_have_switched:
                    # Under the same lock, so that no other rollout finds the failed release current.
                    self.mark_for_undo(f"{self.target.name} failed")
            if self._state is _State.UNDO_DUE:
                _attempt(self._undo, self._fail_undo)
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
        # A failed verification stays the cause, if the start fails after it.
        if self.result.error is None:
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
        self._adopt(store.preview(target, request, candidate), rollout="not-started")
        # The upload comes before the lock, and the lock before the stop, to keep each short.
        release = None if store.is_current(target, request, candidate) else self._stage(candidate)
        # If it is current now, the staging has mended it, and the application must load it afresh.
        mended = release is not None and store.is_current(target, request, candidate)
        if stopped.is_set():
            return
        self._lock(self._push.lock_timeout_s)
        if stopped.is_set():
            return
        # Another rollout may have switched the board, or undone that, while we waited.
        if store.is_current(target, request, candidate) and not mended:
            self._keep()
        else:
            release = release or self._stage(candidate)
            with self._application.stopped(insist=True) as stopped_on:
                if stopped.is_set() or not self._verified() or stopped.is_set():
                    return
                self._switch(release, stopped_on)
            self._application.check_health()
            self._note(status="ok")

    def _stage(self, candidate: Candidate) -> str:
        release, staged = store.stage(self.target, self._push.request, candidate, self._sent_before)
        self._adopt(staged, rollout="not-started")
        return release

    def _keep(self) -> None:
        """Go on with a board that has the release already."""
        self._note(rollout="unchanged")
        store.annotate(self.target, self._name, self._push.origin)
        if self._application.was_left_stopped():
            with self._application.stopped(insist=False):
                message = "an earlier rollout left the application stopped, so it is started now"
                self._add(Finding("application-restarted", "warning", message))
        # Verifying needs the NPU, and an application that already has this release is left running.
        if self._push.inputs is not None and self._push.application.stop:
            message = "the release is current already, so it was not verified again"
            self._add(Finding("not-verified", "info", message))
        elif not self._verified():
            return
        if self._push.application.health:
            try:
                self._application.check_health()
            except UnreachableError:
                raise
            except BoardError:
                self.target.agent.call("releases.note_health", name=self._name, well=False)
                raise
            self.target.agent.call("releases.note_health", name=self._name, well=True)
        self._note(status="ok")

    def _switch(self, release: str, stopped_on: Hello) -> None:
        agent = self.target.agent
        if agent.hello is not stopped_on:
            # An upload reconnects by itself. By then the application is running again.
            raise LinkLostError("the link was cut during the verification", "Repeat the command.")
        self._state = _State.SWITCHED
        self._note(changed=None, rollout="unknown")
        self._switched = store.activate(
            self.target, self._push.request, release, self._push.origin, self._rollout.token
        )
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
            sources=self._rollout.sources,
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
        self.failed = True
        self._rollout.stopped.set()
        if self.result.rollout == "not-started":
            self._note(rollout="rejected")

    def _undo_once(self) -> None:
        agent, token = self.target.agent, self._rollout.token
        self.target.connect()
        self._lock_patiently()
        self.target.report("undoing")
        if checked(bool, agent.call("releases.undoable", name=self._name, token=token)):
            with self._application.stopped(insist=False):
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
            self._application.check_health()

    @property
    def _was_first(self) -> bool:
        """Whether the board had no release of this name before ours."""
        return self._switched is not None and self._switched.previous is None

    def _undone(self) -> None:
        self._note(changed=False, rollout="undone")
        what = "the new release is removed again" if self._was_first else "the switch is undone"
        self._add(Finding("undone", "warning", f"{what}, since {self._because}"))

    def _leave_alone(self) -> None:
        self.target.agent.call("releases.withdraw", name=self._name, token=self._rollout.token)
        status = self._status_before_undo
        if self.result.changed is None:
            self._note(changed=False, rollout="rejected" if status == "failed" else "not-started")
        else:
            self._add(Finding("superseded", "warning", "someone has pushed since, so nothing was undone"))
            self._note(rollout="superseded", status=status)

    def _lock(self, timeout_s: float | None) -> None:
        """Hold the board against other rollouts and measurements, until this piece of work ends."""
        self._locks.enter_context(measuring_lock(self.target, timeout_s, for_rollout=True))

    def _lock_patiently(self) -> None:
        """A short --lock-timeout is no reason to leave a board half-way."""
        self._lock(max(self._push.lock_timeout_s or 0, LOCK_TIMEOUT_S))

    def _note_application(self, stopped: Finding | None) -> None:
        others = [finding for finding in self.result.findings if finding.code != codes.APPLICATION_STOPPED]
        self._note(findings=(*others, *filter(None, [stopped])))

    def _adopt(self, found: PushResult, **changes: Any) -> None:
        self.result = replace(found, batch=self.result.batch, status="skipped", changed=False)
        self._note(**changes)

    def _note(self, **changes: Any) -> None:
        self.result = replace(self.result, simulated=self.target.simulated, **changes)
        self._rollout.publish(self.result)

    def _add(self, *findings: Finding) -> None:
        self._note(findings=tuple(dict.fromkeys((*self.result.findings, *findings))))
