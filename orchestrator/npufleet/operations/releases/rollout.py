"""A gated rollout across boards: its batches, and the undo of them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from npufleet.board.target import Target
from npufleet.operations.base import Batches
from npufleet.operations.releases.step import BoardPush, RolloutContext, RolloutStep
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.releases import PushResult

# One board that goes down under the new model may be chance. More must not take the fleet with them.
_DOWN_TO_PAUSE = 2


class Rollout(Recorder[PushResult]):
    """Holds each board's step, and a document that is true wherever the rollout is cut short."""

    def __init__(
        self, pushes: Mapping[Target, BoardPush], folder: RunFolder | None, findings: Sequence[Finding]
    ) -> None:
        super().__init__("push", PushResult, [target.name for target in pushes], folder, None, findings)
        # Saving is slow in a large fleet, so it is done only around a stop or a switch, and after a step.
        self._context = RolloutContext(folder, lambda result: self.revise(result, save=_is_at_risk(result)))
        self.steps = {
            target.name: RolloutStep(self._context, target, push) for target, push in pushes.items()
        }

    def add(self, result: PushResult) -> None:
        self.revise(result, save=True)

    def batches(self, sizes: Sequence[int]) -> Batches:
        """Yield the boards to push to, batch by batch; after a failure, those to undo."""
        steps, stopped = list(self.steps.values()), self._context.stopped
        waiting, number = steps, 0
        try:
            while waiting and not stopped.is_set() and sum(step.went_down for step in steps) < _DOWN_TO_PAUSE:
                batch, waiting, number = waiting[: sizes[0]], waiting[sizes[0] :], number + 1
                for step in batch:
                    step.batch = number
                yield [step.target for step in batch]
                # Where no board of a batch was reached, nothing has been tried, so the next is no larger.
                if any(step.result.status != "unreachable" for step in batch):
                    sizes = sizes[1:] or sizes
        except GeneratorExit:
            # After Ctrl-C the boards' threads live on, and must not switch.
            stopped.set()
            raise
        if stopped.is_set():
            yield self._mark_for_undo(steps)
        elif any(step.result.status == "unreachable" for step in steps):
            self.findings.append(_unfinished(steps))

    def _mark_for_undo(self, steps: Sequence[RolloutStep]) -> list[Target]:
        because = next(f"{step.target.name} failed" for step in steps if step.failed)
        self.findings.append(Finding("rollout-stopped", "error", f"the rollout was stopped, since {because}"))
        switched = [step for step in steps if step.may_have_switched]
        for step in switched:
            step.mark_for_undo(because)
        return [step.target for step in switched]


def _is_at_risk(result: PushResult) -> bool:
    """Whether the board is about to be switched, or its application is down."""
    return result.changed is None or any(note.code == codes.APPLICATION_STOPPED for note in result.findings)


def _unfinished(steps: Sequence[RolloutStep]) -> Finding:
    down = [step.target.name for step in steps if step.went_down]
    if len(down) < _DOWN_TO_PAUSE:
        hint = "Repeat the command to finish it."
        return Finding("rollout-unfinished", "warning", "some boards were not reached", hint)
    message = f"the rollout went no further, since {', '.join(down)} stopped answering under the new model"
    return Finding("rollout-paused", "error", message, "Read their serial consoles before you repeat it.")
