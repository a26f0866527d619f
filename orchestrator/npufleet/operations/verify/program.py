"""Did the NPU run the user's own program?"""

from __future__ import annotations

from dataclasses import replace

from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.inference.evidence import signal_findings, watch_command
from npufleet.operations.gates import GateOptions, gate_failure
from npufleet.platforms.logs import explain
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import failure
from npufleet.results.verification import VerifyResult

DURATION_S = 60.0


def verify_program(
    target: Target,
    command: str,
    gates: GateOptions,
    timeout_s: float,
    folder: RunFolder | None,
    lock_timeout_s: float | None,
) -> VerifyResult:
    """A program that is still running at `timeout_s` is stopped, which is no failure: many never end."""
    wanted = target.facts().npu is not None
    with measuring_lock(target, lock_timeout_s):
        target.report("running the command")
        completed, npu = watch_command(target, command, timeout_s)
    log = completed.output
    findings = [*explain(log), *signal_findings(target, npu)]
    if npu.signal is None and any(evidence.code == codes.COUNTER for evidence in npu.evidence):
        hint = "Have it infer in a loop for a few seconds: pausing it then shows whose work it is."
        findings.append(Finding("too-brief", "warning", "the NPU worked too seldom to say for whom", hint))
    if completed.timed_out:
        findings.append(Finding("command-stopped", "info", f"the program was stopped after {timeout_s:g} s"))
    outcomes = list(gates.npu_gates(npu, wanted))
    result = VerifyResult(
        board=target.name,
        npu=npu,
        findings=tuple(findings),
        log=folder.write(target.name, "runtime.log", log.encode(errors="replace")) if folder else None,
        gates=tuple(outcome.gate for outcome in outcomes),
        rc=completed.rc,
    )
    error = gate_failure(outcomes)
    if not completed.timed_out and (reason := completed.failure_with_last_line("the program")):
        error = BoardError(reason, "Its output is in the run's folder.")
    return replace(result, **failure(error)) if error else result
