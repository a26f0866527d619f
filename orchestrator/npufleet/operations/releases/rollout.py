"""A gated rollout: its batches, and the undo of them all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, cast

from npufleet.board.target import Target
from npufleet.errors import DeployError, UsageError
from npufleet.events import Event
from npufleet.fleet.core import FleetCore, as_deploy_error
from npufleet.inference.gates import GateOptions, Gates
from npufleet.inference.inputs import Input, as_paths, find_inputs
from npufleet.inference.request import (
    ModelOptions,
    ModelRequest,
    PathLike,
    check_positive,
    check_release_name,
    model_request,
)
from npufleet.inventory import Settings
from npufleet.operations.batches import Serial, batch_sizes, in_batches
from npufleet.operations.releases import store as releases
from npufleet.operations.releases.step import HEALTH_TIMEOUT_S, Application, Order, Rollout, Step
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.recorder import Recorder
from npufleet.results.releases import PushResult

# One board that goes down under the new model may be chance. More must not take the fleet with them.
_DOWN_TO_PAUSE = 2


@dataclass(frozen=True, kw_only=True)
class Push:
    """The arguments of `Fleet.push`. In a playbook each board may have its own."""

    model: PathLike
    name: str | None = None
    serial: Serial | None = None
    verify: PathLike | Iterable[PathLike] | None = None
    gates: GateOptions = field(default_factory=GateOptions)
    stop: str | None = None
    start: str | None = None
    health: str | None = None
    health_timeout_s: float | None = None
    lock_timeout_s: float | None = None
    options: ModelOptions = field(default_factory=ModelOptions)

    @classmethod
    def of(cls, **keywords: Any) -> Push:
        own = {it.name: keywords.pop(it.name) for it in fields(cls) if it.name in keywords}
        gates = {name: keywords.pop(name, None) for name in GateOptions.__annotations__}
        return cls(**own, gates=cast(GateOptions, gates), options=cast(ModelOptions, keywords))

    @property
    def verifies(self) -> bool:
        return self.verify is not None or any(limit is not None for limit in self.gates.values())

    @property
    def is_rollout(self) -> bool:
        return self.verifies or self.serial is not None or any((self.stop, self.start, self.health))

    def request(self) -> ModelRequest:
        check_positive("the health timeout", self.health_timeout_s)
        request = model_request(Path(self.model), self.options, self.name)
        check_release_name(request.name)
        return request


class Rollouts(FleetCore):
    def _roll_out(self, pushes: Mapping[str, Push], check: bool, out: PathLike | None) -> Run[PushResult]:
        """`pushes` holds each board's, by its name."""
        sizes, *others = (batch_sizes(it.serial, len(pushes)) for it in pushes.values())
        if any(other != sizes for other in others):
            raise UsageError("a rollout has one `serial`, and the boards differ in it", "Give all the same.")
        orders, findings = _orders(pushes, [self._target(board) for board in self._boards])
        keeps_files = not check and any(order.inputs is not None for order in orders.values())
        recorder, targets = self._begin("push", PushResult, out, keeps_files=keeps_files, findings=findings)
        if check:
            self._fan_out(
                recorder, targets, lambda target: releases.check(target, orders[target.name].request)
            )
            batches = enumerate(in_batches(recorder.results, sizes), 1)
            return recorder.finish(results=[replace(it, batch=n) for n, batch in batches for it in batch])
        # Saving takes longer the larger the fleet, so it is done only before a switch and after a step.
        rollout = Rollout(recorder.folder, lambda it: recorder.revise(it, save=it.changed is None))
        steps = [Step(rollout, target, orders[target.name]) for target in targets]
        try:
            self._advance_all(recorder, rollout, steps, sizes)
        except KeyboardInterrupt:
            rollout.stopped.set()
            raise
        if rollout.stopped.is_set():
            self._undo_all(recorder, steps)
        elif any(step.result.status == "unreachable" for step in steps):
            recorder.findings.append(_unfinished(steps))
        return recorder.finish()

    def _advance_all(
        self, recorder: Recorder[PushResult], rollout: Rollout, steps: list[Step], sizes: list[int]
    ) -> None:
        def advance(step: Step) -> None:
            self._attend(recorder, step, lambda: step.advance(number), step.fail)

        waiting, number = steps, 0
        while waiting and not rollout.stopped.is_set() and sum(it.went_down for it in steps) < _DOWN_TO_PAUSE:
            batch, waiting, number = waiting[: sizes[0]], waiting[sizes[0] :], number + 1
            self._each(recorder, batch, advance)
            # Where no board of a batch was reached, nothing has been tried, so the next is no larger.
            if any(step.result.status != "unreachable" for step in batch):
                sizes = sizes[1:] or sizes

    def _undo_all(self, recorder: Recorder[PushResult], steps: Sequence[Step]) -> None:
        because = next(f"{step.target.name} failed" for step in steps if step.result.status == "failed")
        recorder.findings.append(
            Finding("rollout-stopped", "error", f"the rollout was stopped, since {because}")
        )
        switched = [step for step in steps if step.may_have_switched]
        for step in switched:
            step.doom()
        self._each(
            recorder, switched, lambda it: self._attend(recorder, it, lambda: it.undo(because), it.fail_undo)
        )

    def _attend(
        self,
        recorder: Recorder[PushResult],
        step: Step,
        work: Callable[[], None],
        fail: Callable[[DeployError], None],
    ) -> None:
        try:
            work()
        except Exception as fault:
            fail(as_deploy_error(fault))
        recorder.revise(step.result, save=True)
        self._listener(Event("done", step.target.name, step.result.status))
        if not self._keep_open:
            step.target.agent.close()


def _orders(pushes: Mapping[str, Push], targets: Sequence[Target]) -> tuple[dict[str, Order], list[Finding]]:
    """Each model and each set of inputs is read once."""
    requests: dict[str, ModelRequest] = {}
    found: dict[str, list[Input]] = {}
    orders, findings = {}, list[Finding]()
    for target in targets:
        push, settings = pushes[target.name], target.settings
        if push.name is None:
            hint = "Give the name of the release that your application opens."
            raise UsageError("a rollout needs --name", hint)
        model, photos = repr((push.model, push.name, push.options, push.health_timeout_s)), repr(push.verify)
        if model not in requests:
            requests[model] = push.request()
        if photos not in found:
            paths = as_paths(push.verify or ())
            found[photos], noted = find_inputs(paths) if paths else ([], [])
            findings += noted
        gates = Gates.of(push.gates, settings, conclusive=True)
        inputs = found[photos] if push.verifies or gates != Gates(conclusive=True) else None
        application = _application(push, settings)
        orders[target.name] = Order(requests[model], inputs, gates, application, push.lock_timeout_s)
    return orders, findings


def _application(push: Push, settings: Settings) -> Application:
    stop, start = push.stop or settings.stop, push.start or settings.start
    if stop and not start:
        raise UsageError(
            f"{settings.endpoint.name}: the application would be stopped and never started", "Add --start."
        )
    return Application(stop, start, push.health or settings.health, push.health_timeout_s or HEALTH_TIMEOUT_S)


def _unfinished(steps: Sequence[Step]) -> Finding:
    down = [step.target.name for step in steps if step.went_down]
    if len(down) < _DOWN_TO_PAUSE:
        hint = "Repeat the command to finish it."
        return Finding("rollout-unfinished", "warning", "some boards were not reached", hint)
    message = f"the rollout went no further, since {', '.join(down)} stopped answering under the new model"
    return Finding("rollout-paused", "error", message, "Read their serial consoles before you repeat it.")
