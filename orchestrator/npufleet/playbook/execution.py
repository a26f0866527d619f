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
from npufleet.playbook.action import Outcome, Step
from npufleet.playbook.attempt import Attempt, failed
from npufleet.playbook.audience import Audience
from npufleet.playbook.model_tasks import SHELL_LINES, is_rollout, leaves_files, operate
from npufleet.playbook.stage import Stage
from npufleet.playbook.structure import Task
from npufleet.results.document import Run
from npufleet.results.encoding import to_data
from npufleet.results.folder import RunFolder
from npufleet.results.play import PlayResult
from npufleet.results.recorder import Recorder
from npufleet.results.records import Problem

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
            # A rollout must be able to undo all that it did, so it is never split by its arguments.
            whole = any(map(is_rollout, steps.values()))
            groups: dict[str, list[Step]] = {}
            for step in steps.values():
                groups.setdefault(repr((whole or step.arguments, step.check)), []).append(step)
            done: dict[str, Outcome] = {}
            for group in groups.values():
                done |= self._operate(group, width)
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
        if first.check and first.task.action.measures:
            return {step.host.name: {"skipped": True, "msg": "no model runs under --check"} for step in steps}
        secrets, out = first.stage.company.secrets, None
        lines = " ".join(_shell_lines(steps))
        is_secret = secrets.hide_text(lines) != lines
        try:
            out = self._out(steps)
            with self._audience.busy():
                run = operate(first.stage.crew.among([step.login for step in steps], width), steps, out)
        except Exception as fault:
            return {step.host.name: failed(as_deploy_error(fault)) for step in steps}
        finally:
            if is_secret and out:
                secrets.hide_in_run(out)
        if "no_log" not in first.task.keywords and not is_secret:
            self._audience.measured(run)
        return {step.host.name: _outcome(run, step) for step in steps}

    def _out(self, steps: Sequence[Step]) -> Path | None:
        if any(map(leaves_files, steps)):
            self._recorder.claim_folder()
        folder = self._recorder.folder
        return folder.path / f"{next(self._numbers):02}-{steps[0].task.action.name}" if folder else None


def _shell_lines(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        yield from (step.arguments.get(name, "") for name in SHELL_LINES)
        if is_rollout(step):
            settings = step.login.settings
            yield from filter(None, (settings.stop, settings.start, settings.health))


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
    stopped = (Problem(it.message, it.hint) for it in run.findings if it.severity == "error")
    problem = worst.error or run.error or (next(stopped, None) if worst.status == "skipped" else None)
    if (worst.status != "ok" and (worst.status != "skipped" or not run.ok)) or run.error:
        outcome["unreachable" if worst.status == "unreachable" else "failed"] = True
    elif worst.status == "skipped":
        outcome["skipped"] = True
    if problem:
        outcome |= {"msg": problem.message, **({"hint": problem.hint} if problem.hint else {})}
    return outcome
