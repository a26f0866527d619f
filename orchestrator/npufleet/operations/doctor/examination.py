"""One board's diagnosis, from the connection up. What cannot be checked is said to be skipped."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from npufleet.board.agent import checked
from npufleet.board.command import run_command
from npufleet.board.lock import BoardBusyError, measuring_lock
from npufleet.board.target import Target
from npufleet.errors import AgentError, BoardError, HostKeyError, LoginError, UnreachableError
from npufleet.operations.doctor import health
from npufleet.operations.doctor.model import try_model
from npufleet.operations.doctor.shell import shell_facts
from npufleet.platforms.identity import Probed
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.diagnosis import Check, DoctorResult
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import Npu, Problem, failure

TIMEOUT_S = 120.0
_LOCK_TIMEOUT_S = 20.0
_DMESG_TIMEOUT_S = 10.0
_WITHOUT_COMPILER = "Install it, or test the NPU with `deploy verify` and a model that is already compiled."


@dataclass
class Examination:
    """What was learnt of one board. `logs` holds texts for a bundle, by file name."""

    board: str
    checks: list[Check] = field(default_factory=list)
    facts: Facts | None = None
    npu: Npu | None = None
    logs: dict[str, str] = field(default_factory=dict)
    loss: UnreachableError | None = None

    def passed(self, *names: str) -> bool:
        return all(check.status in ("ok", "warning") for check in self.checks if check.name in names)

    def result(self) -> DoctorResult:
        result = DoctorResult(
            board=self.board,
            checks=tuple(self.checks),
            facts=self.facts,
            npu=self.npu,
            findings=tuple(self._untested()),
        )
        failed = [check for check in self.checks if check.status == "failed"]
        if self.loss:
            return replace(result, **failure(self.loss))
        if not failed:
            return result
        more = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
        return replace(result, status="failed", error=Problem(failed[0].message + more, failed[0].hint))

    def _untested(self) -> Iterator[Finding]:
        """A board can pass every check that was made without its NPU having run anything."""
        for check in self.checks:
            if (check.name, check.status) == ("npu-model", "skipped") and self.facts and self.facts.npu:
                yield Finding(
                    codes.NPU_UNTESTED, "warning", f"the NPU was not tested: {check.message}", check.hint
                )


def examine(target: Target, folder: RunFolder | None, timeout_s: float = TIMEOUT_S) -> Examination:
    """Check one board, which need not be connected yet."""
    found = Examination(target.name)
    try:
        if _start_agent(found, target):
            _read_board(found, target)
            _try_models(found, target, folder, timeout_s)
            _read_kernel_log(found, target)
    except UnreachableError as fault:
        found.loss = fault
        at_login = isinstance(fault, LoginError | HostKeyError)
        found.checks = [check for check in found.checks if check.name != "connection"]
        if at_login:
            found.checks.append(Check("connection", "ok", "an SSH server answers"))
        found.checks.append(Check("login" if at_login else "connection", "failed", fault.message, fault.hint))
        found.checks.append(Check("board", "skipped", "nothing more can be checked until that is mended"))
    except BoardError as fault:
        found.checks.append(Check("agent", "failed", fault.message, fault.hint))
    return found


def _start_agent(found: Examination, target: Target) -> bool:
    try:
        target.connect()
    except UnreachableError:
        raise
    except BoardError as fault:
        found.checks.append(_connected(target))
        found.checks.append(
            Check("python" if "Python" in fault.message else "agent", "failed", fault.message, fault.hint)
        )
        _read_by_shell(found, target)
        found.checks.append(
            Check("cpu-model", "skipped", "runtimes and models are checked once the agent starts")
        )
        return False
    found.checks.append(_connected(target))
    return True


def _connected(target: Target) -> Check:
    return Check("connection", "ok", "this computer" if target.settings.endpoint.local else "logged in")


def _read_by_shell(found: Examination, target: Target) -> None:
    target.report("reading facts by the shell")
    try:
        with contextlib.closing(target.agent.dial()) as transport:
            facts, target.simulated = shell_facts(transport, target.settings)
    except BoardError as fault:
        found.checks.append(Check("board", "skipped", fault.message))
        return
    found.facts = facts
    for check in [*health.npu_checks(facts, target.settings), *health.system_checks(facts)]:
        # The shell is the login's own: it sees neither into a container nor with sudo's rights.
        hidden = (target.settings.launcher or target.settings.become) and check.name in ("delegate", "device")
        blind = hidden and check.status == "failed"
        found.checks.append(Check(check.name, "skipped", "only the agent can tell") if blind else check)


def _read_board(found: Examination, target: Target) -> None:
    facts = target.facts(fresh=True)
    asked = {**health.health_questions(target.settings), "packages": []}
    asked_s = time.time()
    more = checked(Probed, target.agent.call("facts.gather", **asked))
    table = checked(
        dict[str, str | None], target.agent.call("facts.read", patterns=[health.INTERRUPTS], limit=1 << 18)
    )
    found.facts = facts = replace(
        facts,
        texts={**more.texts, **table},
        paths=more.paths,
        clock_offset_s=round(more.clock_s - asked_s, 1),
    )
    found.checks += [
        *health.python_checks(facts),
        *health.npu_checks(facts, target.settings),
        *health.system_checks(facts),
    ]


def _try_models(found: Examination, target: Target, folder: RunFolder | None, timeout_s: float) -> None:
    usable = [
        check.name for check in found.checks if check.name in ("tflite", "onnx") and check.status == "ok"
    ]
    specs = health.accelerator_specs(target.facts(), target.settings)
    wanted = {"cpu-model": "cpu"} | ({"npu-model": specs[0].accelerator or "npu"} if specs else {})
    blockers = [
        check.name
        for check in found.checks
        if check.name in ("delegate", "device", "compiler") and check.status != "ok"
    ]
    try:
        with measuring_lock(target, _LOCK_TIMEOUT_S):
            for name, backend in wanted.items():
                needs = ([] if usable else ["runtime"]) if backend == "cpu" else blockers
                if needs or not found.passed("numpy"):
                    need = (needs or ["numpy"])[0]
                    hint = _WITHOUT_COMPILER if need == "compiler" else None
                    found.checks.append(Check(name, "skipped", f"it needs a working {need}", hint))
                    continue
                outcome = try_model(
                    target, backend, folder, timeout_s, onnx=backend == "cpu" and usable == ["onnx"]
                )
                found.checks.append(outcome.check)
                found.logs[f"{name}.log"] = outcome.log
                found.npu = found.npu if backend == "cpu" else outcome.npu
    except BoardBusyError as fault:
        found.checks += [Check(name, "skipped", fault.message, "Repeat later.") for name in wanted]


def _read_kernel_log(found: Examination, target: Target) -> None:
    """Last, so that it holds what the driver said of our model."""
    lines = None
    with contextlib.suppress(AgentError):
        completed = run_command(target, ["dmesg"], _DMESG_TIMEOUT_S)
        if completed.rc == 0:
            lines = found.logs["kernel.log"] = health.kernel_lines(completed.stdout)
    found.checks.append(health.kernel_check(lines))
