"""Releases across a fleet: pushes, gated rollouts, drift and rollbacks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from npufleet.errors import UsageError
from npufleet.fleet.batches import Serial, batch_sizes
from npufleet.fleet.core import FleetCore
from npufleet.fleet.drift import with_drift
from npufleet.fleet.recorder import Recorder
from npufleet.inventory import Settings
from npufleet.operations import releases
from npufleet.operations.gates import GateOptions, Gates
from npufleet.operations.inputs import as_paths, find_inputs
from npufleet.operations.request import (
    ModelOptions,
    PathLike,
    check_positive,
    check_release_name,
    model_request,
)
from npufleet.operations.rollout import HEALTH_TIMEOUT_S, Application, Rollout, Step
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.releases import PushResult, StatusResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Releases(FleetCore):
    def push(
        self,
        model: PathLike,
        *,
        name: str | None = None,
        check: bool = False,
        serial: Serial | None = None,
        verify: PathLike | Iterable[PathLike] | None = None,
        require: str | None = None,
        min_delegated: float | str | None = None,
        max_latency_ms: float | None = None,
        min_speedup: float | None = None,
        stop: str | None = None,
        start: str | None = None,
        health: str | None = None,
        health_timeout_s: float | None = None,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[PushResult]:
        """Make a model file each board's current release of that name, by default the file's stem.

        `serial`, `verify`, a gate or an application command makes it a rollout, which undoes itself
        when a board fails. `check` only says what would change.
        """
        gates = GateOptions(
            require=require,
            min_delegated=min_delegated,
            max_latency_ms=max_latency_ms,
            min_speedup=min_speedup,
        )
        verified = verify is not None or any(limit is not None for limit in gates.values())
        gated = verified or serial is not None or any((stop, start, health))
        if gated and name is None:
            raise UsageError(
                "a rollout needs --name", "Give the name of the release that your application opens."
            )
        check_positive("the health timeout", health_timeout_s)
        request = model_request(Path(model), options, name)
        check_release_name(request.name)
        if not gated:
            work = releases.check if check else releases.push
            return self._simply("push", PushResult, out, lambda target: work(target, request))
        sizes = batch_sizes(serial, len(self._boards))
        paths = as_paths(verify or ())
        inputs, findings = find_inputs(paths) if paths else ([], [])
        application = Application(stop, start, health, health_timeout_s or HEALTH_TIMEOUT_S)
        plans = [
            (Gates.of(gates, target.settings, conclusive=True), _for_board(application, target.settings))
            for target in map(self._target, self._boards)
        ]
        recorder, targets = self._begin(
            "push", PushResult, out, keeps_files=verified and not check, findings=findings
        )
        if check:
            self._fan_out(recorder, targets, lambda target: releases.check(target, request))
            batches = [number for number, batch in enumerate(_cut(targets, sizes), 1) for _ in batch]
            return recorder.finish(
                results=[replace(it, batch=n) for it, n in zip(recorder.results, batches, strict=True)]
            )
        rollout = Rollout(request, inputs if verified else None, recorder.folder, lock_timeout_s)
        steps = {
            target.name: Step(rollout, target, *plan) for target, plan in zip(targets, plans, strict=True)
        }
        return self._roll_out(recorder, rollout, steps, sizes)

    def status(self, *, out: PathLike | None = None) -> Run[StatusResult]:
        """List each board's current releases, and say which boards have drifted from the rest."""
        recorder, targets = self._begin("status", StatusResult, out)
        self._fan_out(recorder, targets, releases.status)
        return recorder.finish(results=with_drift(recorder.results))

    def rollback(self, name: str, *, to: str | None = None, out: PathLike | None = None) -> Run[PushResult]:
        """Step back one release, or to the one whose model's SHA-256 starts with `to`."""
        check_release_name(name)
        if to is not None and not re.fullmatch(r"[0-9a-fA-F]{4,64}", to):
            raise UsageError(
                f"'{to}' is not a hash", "Give at least 4 digits of one that `deploy status` lists."
            )
        return self._simply(
            "rollback", PushResult, out, lambda target: releases.rollback(target, name, to and to.lower())
        )

    def _roll_out(
        self, recorder: Recorder[PushResult], rollout: Rollout, steps: dict[str, Step], sizes: list[int]
    ) -> Run[PushResult]:
        waiting = list(steps.values())
        number = 0
        while waiting and not rollout.stopped.is_set():
            batch, waiting, number = waiting[: sizes[0]], waiting[sizes[0] :], number + 1
            self._fan_out(
                recorder, [step.target for step in batch], lambda target: steps[target.name].advance()
            )
            recorded = {result.board: result for result in recorder.results}
            for step in batch:
                result = recorded[step.target.name]
                step.result = replace(result, batch=number, rollout=result.rollout or "not-started")
                # A board with no Python, say, fails before its step begins.
                if result.status == "failed":
                    rollout.stopped.set()
            # Where no board of a batch was reached, nothing has been tried, so the next is no larger.
            if any(step.result.status != "unreachable" for step in batch):
                sizes = sizes[1:] or sizes
        if rollout.stopped.is_set():
            failed = next(name for name, step in steps.items() if step.result.status == "failed")
            recorder.findings.append(
                Finding("rollout-stopped", "error", f"the rollout was stopped, since {failed} failed")
            )
            switched = [step for step in steps.values() if step.may_have_switched]
            self._each(recorder, switched, lambda step: step.undo(f"{failed} failed"))
        elif any(step.result.status == "unreachable" for step in steps.values()):
            hint = "Repeat the command to finish it."
            recorder.findings.append(
                Finding("rollout-unfinished", "warning", "some boards were not reached", hint)
            )
        return recorder.finish(results=[step.result for step in steps.values()])


def _for_board(application: Application, settings: Settings) -> Application:
    stop, start = application.stop or settings.stop, application.start or settings.start
    if stop and not start:
        raise UsageError(
            f"{settings.endpoint.name}: the application would be stopped and never started", "Add --start."
        )
    return replace(application, stop=stop, start=start, health=application.health or settings.health)


def _cut(items: Sequence[object], sizes: Sequence[int]) -> Iterator[Sequence[object]]:
    while items:
        yield items[: sizes[0]]
        items, sizes = items[sizes[0] :], sizes[1:] or sizes
