"""Reads a playbook, checks it, runs its plays and records the result."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from npufleet.errors import UsageError
from npufleet.execution.executor import Executor
from npufleet.operations.parsers import PathLike
from npufleet.operations.system.fetch import board_folders
from npufleet.playbook.executor import PlayRecorder, TaskExecutor
from npufleet.playbook.host import Host
from npufleet.playbook.listener import PlayListener
from npufleet.playbook.options import PlayOptions
from npufleet.playbook.preflight import check_playbook
from npufleet.playbook.reader import PlaybookReader
from npufleet.playbook.runner import PlayRunner, mark_stopped
from npufleet.playbook.state import PlaybookState, PlayState
from npufleet.playbook.variables import extra_variables
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.play import PlayResult, Recap
from npufleet.results.records import Problem


def run_playbook(
    executor: Executor,
    options: PlayOptions,
    out: PathLike | None = None,
    listener: PlayListener | None = None,
) -> Run[PlayResult]:
    """Run a playbook with an executor's inventory and connections; each play chooses its own boards.

    A UsageError means that no board was touched. Ctrl-C raises Interrupted.
    Without a listener, nothing is shown.
    """
    listener, path = listener or PlayListener(), os.fspath(options.playbook)
    with executor.connections.kept_open():
        playbook = PlaybookState(executor, options, extra_variables(options.extra_vars))
        runners, warnings = _prepare(path, playbook)
        if options.syntax_check:
            return Run(command="play", findings=tuple(warnings))
        folder = RunFolder.create(out, "play") if out else None
        asked = {"playbook": path, "check": options.check}
        recorder = PlayRecorder("play", PlayResult, [], folder, asked, warnings)
        recorder.tag(executor.tags)
        with executor.interruptible(recorder):
            try:
                _run(runners, listener, TaskExecutor(listener, recorder))
                recorder.findings += executor.connections.identity_warnings()
                return recorder.finish(results=_results(playbook.hosts.values()))
            except KeyboardInterrupt:
                for result in _results(playbook.hosts.values()):
                    unfinished = replace(result, status="skipped", error=Problem("interrupted"))
                    recorder.revise(unfinished if result.status == "ok" else result, save=False)
                raise


def _prepare(path: str, playbook: PlaybookState) -> tuple[list[PlayRunner], list[Finding]]:
    inventory = playbook.executor.inventory
    assert inventory
    try:
        plays = PlaybookReader(playbook.extra).plays(path)
        inventories = {
            folder: inventory.with_vars_folder(folder) for folder in {play.folder for play in plays}
        }
        runners = [PlayRunner(PlayState(play, playbook, inventories[play.folder])) for play in plays]
        names = [*(board.name for board in inventory.boards), *playbook.hosts]
        folders = board_folders(names)
        for host in playbook.hosts.values():
            host.folder_name = folders[host.name]
        return runners, check_playbook(runners, playbook.options)
    except UsageError as fault:
        fault.message = playbook.secrets.hide_text(fault.message)
        fault.hint = fault.hint and playbook.secrets.hide_text(fault.hint)
        raise


def _run(runners: list[PlayRunner], listener: PlayListener, executor: TaskExecutor) -> None:
    stop = None
    for runner in runners:
        if stop:
            mark_stopped(runner.state.hosts, stop)
        else:
            stop = runner.run(listener, executor)


def _results(hosts: Iterable[Host]) -> list[PlayResult]:
    return [
        PlayResult(
            board=host.name,
            status=host.status,
            error=host.error,
            simulated=host.simulated,
            changed=host.counts["changed"] > 0,
            recap=Recap(**host.counts),
            tasks=tuple(host.records),
        )
        for host in hosts
    ]
