"""One board's step in a gated rollout, and its undo."""

from __future__ import annotations

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from npufleet.board.agent import Hello, checked
from npufleet.errors import BoardError, UnreachableError
from npufleet.operations import releases
from npufleet.operations.command import Completed, as_argv, run_command
from npufleet.operations.gates import Gates
from npufleet.operations.inputs import Input
from npufleet.operations.locking import measuring_lock
from npufleet.operations.request import ModelRequest
from npufleet.operations.target import Target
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
class Rollout:
    """What all the boards of one rollout share. `inputs` is None where nothing is to be verified."""

    request: ModelRequest
    inputs: Sequence[Input] | None
    folder: RunFolder | None
    lock_timeout_s: float | None = None
    # Marks our switches on the boards, so that an undo never takes back someone else's.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    stopped: threading.Event = field(default_factory=threading.Event)


class Step:
    def __init__(self, rollout: Rollout, target: Target, gates: Gates, application: Application) -> None:
        self.target = target
        self.result = PushResult(board=target.name, status="skipped", changed=False, rollout="not-started")
        # Set before the switch is asked for, since a lost link hides whether it happened.
        self.may_have_switched = False
        self._rollout = rollout
        self._gates = gates
        self._application = application
        self._name = rollout.request.name

    def advance(self) -> PushResult:
        """Stage, verify, and only then switch. A failure, unlike a lost link, stops the whole rollout."""
        try:
            self._advance()
        except BoardError as fault:
            outcome = "unknown" if isinstance(fault, UnreachableError) else "rejected"
            self._note(
                **failure(fault),
                rollout=outcome if outcome == "rejected" or self.may_have_switched else "not-started",
            )
        if self.result.status == "failed":
            self._rollout.stopped.set()
        return self.result

    def undo(self, because: str) -> PushResult:
        """Give the board back what it had, unless someone has pushed since."""
        target, status = self.target, self.result.status
        try:
            target.connect()
            target.report("undoing")
            if not checked(
                bool, target.agent.call("releases.undoable", name=self._name, token=self._rollout.token)
            ):
                return self._left_alone()
            with self._application_stopped(insist=False):
                if not checked(
                    bool, target.agent.call("releases.undo", name=self._name, token=self._rollout.token)
                ):
                    return self._left_alone()
                self._note(changed=False, rollout="undone", status="skipped" if status == "ok" else status)
                self._add(Finding("undone", "warning", f"the previous release is back, since {because}"))
            self._check_health()
        except BoardError as fault:
            if self.result.rollout == "undone":
                problem = BoardError(f"the previous release is back, but {fault.message}", fault.hint)
                return (
                    self._note(**failure(problem))
                    if status == "ok"
                    else self._add(Finding("unwell", "error", problem.message))
                )
            hint = f"Once it answers, check `deploy status` and use `deploy rollback {self._name}`."
            self._note(
                **failure(
                    type(fault)(f"could not be undone, and may hold the new release: {fault.message}", hint)
                )
            )
            self._note(rollout="not-undone")
        return self.result

    def _advance(self) -> None:
        target, rollout = self.target, self._rollout
        route = releases.choose_route(target, rollout.request)
        if releases.is_current(target, rollout.request, route):
            self.result = replace(releases.preview(target, rollout.request, route), rollout="unchanged")
            # Verifying needs the NPU, and an application that already has this release is left running.
            if rollout.inputs is not None and self._application.stop:
                self._add(
                    Finding(
                        "not-verified", "info", "the release is current already, so it was not verified again"
                    )
                )
            elif not self._verified():
                return
            self._check_health()
            return
        release, staged = releases.stage(target, rollout.request, route)
        self.result = replace(staged, changed=False, status="skipped", rollout="not-started")
        if rollout.stopped.is_set():
            return
        # The lock comes first, so that the application is not kept down while we wait for it.
        with measuring_lock(target, rollout.lock_timeout_s), self._application_stopped(insist=True):
            if not self._verified() or rollout.stopped.is_set():
                return
            self.may_have_switched = True
            self._note(changed=None)
            target.agent.call("releases.activate", name=self._name, release=release, token=rollout.token)
            self._note(changed=True, status="ok", rollout="switched")
        self._check_health()

    def _verified(self) -> bool:
        from npufleet.operations.verify import verify

        rollout, staged = self._rollout, self.result.backend
        if rollout.inputs is None:
            return True
        found = verify(
            self.target, rollout.request, rollout.inputs, self._gates, rollout.folder, rollout.lock_timeout_s
        )
        self._note(verify=replace(found, simulated=self.target.simulated))
        self._add(*found.findings)
        if found.status != "ok":
            # A model that reboots the board must not go on to the next one.
            rebooted = any(finding.code == "board-rebooted" for finding in found.findings)
            lost = found.status == "unreachable" and not rebooted
            self._note(
                status="unreachable" if lost else "failed",
                error=found.error,
                rollout="not-started" if lost else "rejected",
            )
            return False
        if staged and found.backend and found.backend.name != staged.name:
            raise BoardError(
                f"the release is built for {staged.name}, but the model ran only on {found.backend.name}",
                f"Push it with --backend {found.backend.name}.",
            )
        return True

    @contextlib.contextmanager
    def _application_stopped(self, insist: bool) -> Iterator[None]:
        """It is started again on every outcome. If the link is lost, the agent does that by itself."""
        application, agent, timeout_s = self._application, self.target.agent, self._rollout.request.timeout_s
        stop, start = (as_argv(line) if line else None for line in (application.stop, application.start))
        stopped_on = agent.hello
        try:
            if stop:
                self.target.report("stopping the application")
            stopped = agent.call("application.stop", stop=stop, start=start, timeout_s=timeout_s)
            if stopped and insist:
                _require_success("stop", checked(Completed, stopped))
            yield
        except BoardError:
            with contextlib.suppress(BoardError):
                self._start(start, stopped_on)
            raise
        self._start(start, stopped_on)

    def _start(self, start: list[str] | None, stopped_on: Hello) -> None:
        agent = self.target.agent
        # An agent that lost its link has started the application itself, unless the board went down with it.
        if (
            not start
            or not agent.connected
            or (agent.hello is not stopped_on and agent.hello.boot_id == stopped_on.boot_id)
        ):
            return
        self.target.report("starting the application")
        started = agent.call("application.start", start=start, timeout_s=self._rollout.request.timeout_s)
        try:
            _require_success("start", checked(Completed, started))
        except BoardError as fault:
            if self.result.error is None:
                raise
            self._add(Finding("unwell", "error", fault.message, fault.hint))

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

    def _left_alone(self) -> PushResult:
        if self.result.changed is None:
            return self._note(changed=False, rollout="not-started")
        self._add(Finding("superseded", "warning", "someone has pushed since, so nothing was undone here"))
        return self._note(rollout="superseded")

    def _note(self, **changes: Any) -> PushResult:
        self.result = replace(self.result, **changes)
        return self.result

    def _add(self, *findings: Finding) -> PushResult:
        return self._note(findings=tuple(dict.fromkeys((*self.result.findings, *findings))))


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
