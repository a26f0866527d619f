"""One task on all the boards of a batch."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.errors import DeployError, as_deploy_error
from npufleet.operations.base import Operation
from npufleet.playbook.action import TaskCall, TaskOutcome
from npufleet.playbook.listener import PlayListener
from npufleet.playbook.state import PlayState
from npufleet.playbook.structure import Task
from npufleet.playbook.task_run import TaskRun, failed
from npufleet.playbook.tasks.model import joined_operation, unresolved_operation
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.encoding import to_data
from npufleet.results.folder import RunFolder
from npufleet.results.play import PlayResult
from npufleet.results.recorder import Recorder
from npufleet.results.records import Problem

_Calls = Generator[TaskCall, TaskOutcome, None]


class PlayRecorder(Recorder[PlayResult]):
    def claim_folder(self) -> None:
        """Create the run folder if there is none. Without --out, this waits for a task that leaves files."""
        if self.folder is None:
            self.folder = RunFolder.create(None, "play")
            self._run = replace(self._run, folder=self.folder.path)
            self.folder.save(self._snapshot(complete=False, exit_code=None))


class TaskExecutor:
    """Carries out a task's calls. Each use of a model task gets a numbered folder within the play's."""

    def __init__(self, listener: PlayListener, recorder: PlayRecorder) -> None:
        self._listener = listener
        self._recorder = recorder
        self._numbers: Iterator[int] = itertools.count(1)

    def run(self, state: PlayState, task: Task, task_runs: Sequence[TaskRun], width: int | None) -> None:
        state.start_task()
        if task.action.operation:
            self._run_on_fleet(state, task, [task_run.calls() for task_run in task_runs], width)
        else:
            state.connections.each(task_runs, _run_on_board, width)

    def _run_on_fleet(
        self, state: PlayState, task: Task, generators: list[_Calls], width: int | None
    ) -> None:
        outcomes: dict[_Calls, TaskOutcome | None] = dict.fromkeys(generators)
        while outcomes:
            calls = self._advance(state, outcomes)
            # A rollout must be able to undo all that it did, so it is never split by its arguments.
            whole = any(unresolved_operation(call).indivisible for call in calls.values())
            groups: dict[str, list[TaskCall]] = {}
            for call in calls.values():
                groups.setdefault(repr((whole or call.arguments, call.check)), []).append(call)
            done: dict[str, TaskOutcome] = {}
            for group in groups.values():
                done |= self._operate(state, task, group, width)
            outcomes = {generator: done[call.host.name] for generator, call in calls.items()}

    @staticmethod
    def _advance(state: PlayState, outcomes: dict[_Calls, TaskOutcome | None]) -> dict[_Calls, TaskCall]:
        """Get each board's next call, in parallel, since each may wait out a delay first."""
        calls = {}

        def advance(generator: _Calls) -> None:
            with contextlib.suppress(StopIteration):
                outcome = outcomes[generator]
                calls[generator] = next(generator) if outcome is None else generator.send(outcome)

        state.connections.each(list(outcomes), advance)
        return {generator: calls[generator] for generator in outcomes if generator in calls}

    def _operate(
        self, state: PlayState, task: Task, calls: list[TaskCall], width: int | None
    ) -> dict[str, TaskOutcome]:
        first = calls[0]
        if first.check and unresolved_operation(first).measures:
            return {call.host.name: {"skipped": True, "msg": "no model runs under --check"} for call in calls}
        boards = [call.login.board for call in calls]
        executor = replace(state.playbook.executor, boards=boards, become=False, throttle=width)
        try:
            operation = joined_operation(calls)
            out = self._out(operation, calls)
            with self._listener.busy():
                run = executor.execute(operation, out)
        except Exception as fault:
            return {call.host.name: failed(as_deploy_error(fault)) for call in calls}
        if "no_log" not in task.keywords:
            self._listener.measured(run)
        return {call.host.name: _outcome(run, call, operation.has_cells) for call in calls}

    def _out(self, operation: Operation[Any], calls: Sequence[TaskCall]) -> Path | None:
        if any(operation.leaves_files(call.login.settings) for call in calls):
            self._recorder.claim_folder()
        folder = self._recorder.folder
        return folder.path / f"{next(self._numbers):02}-{calls[0].action.name}" if folder else None


def _run_on_board(task_run: TaskRun) -> None:
    calls = task_run.calls()
    with contextlib.suppress(StopIteration):
        call = next(calls)
        while True:
            assert call.action.on_board is not None
            try:
                outcome = call.action.on_board(call)
            except Exception as fault:
                outcome = failed(as_deploy_error(fault))
            call = calls.send(outcome)


def _outcome(run: Run[Any], call: TaskCall, has_cells: bool) -> TaskOutcome:
    """The board's part of the command's JSON document, with what Ansible's tests look for."""
    results = [result for result in run.results if result.board == call.host.name]
    # Work that is done once on this computer counts for every board.
    results = results or [result for result in run.results if result.board is None]
    if not results:
        return failed(DeployError(run.error.message if run.error else "the operation gave no result"))
    for result in results:
        call.host.simulated = call.host.simulated if result.simulated is None else result.simulated
    outcome: TaskOutcome = {**to_data(results[0]), **({"cells": to_data(results)} if has_cells else {})}
    outcome |= {"changed": bool(outcome.get("changed")), "folder": run.folder and str(run.folder.absolute())}
    worst = min(results, key=lambda result: ("unreachable", "failed", "ok", "skipped").index(result.status))
    # A board that a stopped rollout never reached does not have the model, so its play must not go on.
    stopped = (
        Problem(finding.message, finding.hint) for finding in run.findings if finding.severity == "error"
    )
    problem = worst.error or run.error or (next(stopped, None) if worst.status == "skipped" else None)
    if (worst.status != "ok" and (worst.status != "skipped" or not run.ok)) or run.error:
        outcome["unreachable" if worst.status == "unreachable" else "failed"] = True
    elif worst.status == "skipped":
        outcome["skipped"] = True
    if problem:
        advice = (finding.hint for finding in worst.findings if finding.code == codes.TRY_BISECT)
        hint = " ".join(filter(None, (problem.hint, next(advice, None))))
        outcome |= {"msg": problem.message, **({"hint": hint} if hint else {})}
    return outcome
