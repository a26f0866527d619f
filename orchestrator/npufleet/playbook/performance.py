"""A playbook from its file to its result."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from npufleet.errors import UsageError
from npufleet.fleet import Fleet
from npufleet.fleet.crew import Crew
from npufleet.playbook.audience import Audience
from npufleet.playbook.execution import Executor, PlayRecorder
from npufleet.playbook.preflight import check_playbook
from npufleet.playbook.reader import Reader
from npufleet.playbook.runner import Runner, halt
from npufleet.playbook.stage import Company, Host, Stage
from npufleet.playbook.structure import Options
from npufleet.playbook.variables import extra_variables
from npufleet.results.document import Run
from npufleet.results.folder import RunFolder
from npufleet.results.play import PlayResult, Recap
from npufleet.results.records import Problem


def perform(fleet: Fleet, path: str, options: Options, audience: Audience) -> Run[PlayResult]:
    """Run a playbook with a fleet's inventory and options; each play chooses its own boards.

    A UsageError means that no board was touched. Ctrl-C raises Interrupted.
    """
    with Crew(fleet) as crew:
        company = Company(crew, options, extra_variables(options.extra_vars))
        runners = _prepare(path, company)
        if options.syntax_check:
            return Run(command="play")
        folder = RunFolder.create(options.out, "play") if options.out else None
        asked = {"playbook": path, "check": options.check}
        recorder = PlayRecorder("play", PlayResult, [], folder, asked)
        try:
            _run(runners, audience, Executor(audience, recorder))
        except KeyboardInterrupt:
            # Recorded first, or the cut links would show as unreachable boards.
            for result in _results(company.hosts.values()):
                unfinished = result.status == "ok"
                recorder.add(
                    replace(result, status="skipped", error=Problem("interrupted")) if unfinished else result
                )
            crew.abort()
            raise recorder.interrupt() from None
        return recorder.finish(results=_results(company.hosts.values()))


def _prepare(path: str, company: Company) -> list[Runner]:
    try:
        plays = Reader(company.extra).plays(path)
        inventories = {
            it: company.crew.inventory.with_vars_folder(it) for it in {play.folder for play in plays}
        }
        runners = [Runner(Stage(play, company, inventories[play.folder])) for play in plays]
        check_playbook(runners, company.options)
        return runners
    except UsageError as fault:
        fault.message = company.secrets.hide_text(fault.message)
        fault.hint = fault.hint and company.secrets.hide_text(fault.hint)
        raise


def _run(runners: list[Runner], audience: Audience, executor: Executor) -> None:
    stop = None
    for runner in runners:
        if stop:
            halt(runner.stage.hosts, stop)
        else:
            stop = runner.run(audience, executor)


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
