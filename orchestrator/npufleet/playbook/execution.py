"""One task on all the boards of a batch."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.errors import DeployError
from npufleet.fleet.core import as_deploy_error
from npufleet.fleet.recorder import Recorder
from npufleet.playbook.action import Outcome, Step
from npufleet.playbook.attempt import Attempt, failed
from npufleet.playbook.audience import Audience
from npufleet.playbook.model_tasks import SHELL_LINES, VERIFYING
from npufleet.playbook.stage import Stage
from npufleet.playbook.structure import Task
from npufleet.results.document import Run
from npufleet.results.encoding import to_data
from npufleet.results.folder import RunFolder
from npufleet.results.play import PlayResult

_Steps = Generator[Step, Outcome, None]


class PlayRecorder(Recorder[PlayResult]):
    def claim_folder(self) -> None:
        """With no --out, a play has a folder only from its first task that leaves files."""
        if self.folder is None:
            self.folder = RunFolder.create(None, "play")
            self._run = replace(self._run, folder=self.folder.path)
            self.folder.save(self._snapshot(complete=False, exit_code=None))


class Executor:
    """Each use of a model task gets a numbered run folder within the play's."""

    def __init__(self, audience: Audience, recorder: PlayRecorder) -> None:
        self._audience = audience
        self._recorder = recorder
        self._numbers: Iterator[int] = itertools.count(1)

    def run(self, stage: Stage, task: Task, attempts: Sequence[Attempt], width: int | None) -> None:
        stage.forget()
        if task.action.together:
            self._together(stage, [attempt.steps() for attempt in attempts], width)
        else:
            stage.crew.each(attempts, _alone, width)

    def _together(self, stage: Stage, walkers: list[_Steps], width: int | None) -> None:
        outcomes: dict[_Steps, Outcome | None] = dict.fromkeys(walkers)
        while outcomes:
            steps = self._advance(stage, outcomes)
            groups: dict[str, list[_Steps]] = {}
            for walker, step in steps.items():
                groups.setdefault(repr((step.arguments, step.check)), []).append(walker)
            done: dict[str, Outcome] = {}
            for group in groups.values():
                chosen = [steps[walker] for walker in group]
                if any(it.get("failed") and "rollout" in it for it in done.values()):
                    stopped = DeployError("not started, since the rollout failed on other boards")
                    done |= {step.host.name: failed(stopped) for step in chosen}
                else:
                    done |= self._operate(chosen, width)
            outcomes = {walker: done[step.host.name] for walker, step in steps.items()}

    @staticmethod
    def _advance(stage: Stage, outcomes: dict[_Steps, Outcome | None]) -> dict[_Steps, Step]:
        """At once, since each board may wait out a delay first."""
        steps = {}

        def advance(walker: _Steps) -> None:
            with contextlib.suppress(StopIteration):
                outcome = outcomes[walker]
                steps[walker] = next(walker) if outcome is None else walker.send(outcome)

        stage.crew.each(list(outcomes), advance)
        return {walker: steps[walker] for walker in outcomes if walker in steps}

    def _operate(self, steps: list[Step], width: int | None) -> dict[str, Outcome]:
        first = steps[0]
        action = first.task.action
        assert action.together is not None
        if first.check and action.measures:
            return {step.host.name: {"skipped": True, "msg": "no model runs under --check"} for step in steps}
        try:
            with self._audience.busy():
                fleet = first.stage.crew.among([step.login for step in steps], width)
                run = action.together(fleet, first, self._out(first))
        except Exception as fault:
            return {step.host.name: failed(as_deploy_error(fault)) for step in steps}
        lines = " ".join(first.arguments.get(name, "") for name in SHELL_LINES)
        if "no_log" not in first.task.keywords and first.stage.company.secrets.hide_text(lines) == lines:
            self._audience.measured(run)
        return {step.host.name: _outcome(run, step) for step in steps}

    def _out(self, step: Step) -> Path | None:
        if step.task.action.measures or (step.arguments.keys() & VERIFYING and not step.check):
            self._recorder.claim_folder()
        folder = self._recorder.folder
        return folder.path / f"{next(self._numbers):02}-{step.task.action.name}" if folder else None


def _alone(attempt: Attempt) -> None:
    steps = attempt.steps()
    with contextlib.suppress(StopIteration):
        step = next(steps)
        while True:
            assert step.task.action.perform is not None
            try:
                outcome = step.task.action.perform(step)
            except Exception as fault:
                outcome = failed(as_deploy_error(fault))
            step = steps.send(outcome)


def _outcome(run: Run[Any], step: Step) -> Outcome:
    """The board's part of the command's JSON document, with what Ansible's tests look for."""
    results = [result for result in run.results if result.board == step.host.name]
    if not results:
        return failed(DeployError(run.error.message if run.error else "the operation gave no result"))
    for result in results:
        step.host.simulated = step.host.simulated if result.simulated is None else result.simulated
    plural = step.task.action.plural
    outcome: Outcome = {**to_data(results[0]), **({plural: to_data(results)} if plural else {})}
    outcome |= {"changed": bool(outcome.get("changed")), "folder": run.folder and str(run.folder.absolute())}
    worst = min(results, key=lambda result: ("unreachable", "failed", "ok", "skipped").index(result.status))
    # A board that a stopped rollout never reached does not have the model, so its play must not go on.
    problem = worst.error or run.error
    if (worst.status != "ok" and (worst.status != "skipped" or not run.ok)) or run.error:
        outcome["unreachable" if worst.status == "unreachable" else "failed"] = True
    elif worst.status == "skipped":
        outcome["skipped"] = True
    if problem:
        outcome |= {"msg": problem.message, **({"hint": problem.hint} if problem.hint else {})}
    return outcome
