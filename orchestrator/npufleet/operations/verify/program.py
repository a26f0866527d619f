"""Did the NPU run the user's own program?"""

from __future__ import annotations

from dataclasses import replace

from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.inference.evidence import signal_findings, watch_command
from npufleet.inference.gates import Gates, gate_failure
from npufleet.platforms.logs import explain
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import failure
from npufleet.results.verification import VerifyResult

DURATION_S = 60.0


def verify_command(
    target: Target,
    command: str,
    gates: Gates,
    timeout_s: float,
    folder: RunFolder | None,
    lock_timeout_s: float | None,
) -> VerifyResult:
    """A program that is still running at `timeout_s` is stopped, which is no failure: many never end."""
    wanted = target.facts().npu is not None
    with measuring_lock(target, lock_timeout_s):
        target.report("running the command")
        completed, npu = watch_command(target, command, timeout_s)
    log = completed.stdout + completed.stderr
    findings = [*explain(log), *signal_findings(target, npu)]
    if npu.signal is None and any(evidence.code == "counter" for evidence in npu.evidence):
        hint = "Have it infer in a loop for a few seconds: pausing it then shows whose work it is."
        findings.append(Finding("too-brief", "warning", "the NPU worked too seldom to say for whom", hint))
    if completed.timed_out:
        findings.append(Finding("command-stopped", "info", f"the program was stopped after {timeout_s:g} s"))
    result = VerifyResult(
        board=target.name,
        npu=npu,
        findings=tuple(findings),
        log=folder.write(target.name, "runtime.log", log.encode(errors="replace")) if folder else None,
        gates=tuple(gates.on_npu(npu, wanted)),
        rc=completed.rc,
    )
    error = gate_failure(result)
    if completed.rc and not completed.timed_out:
        last = completed.stderr.strip().rpartition("\n")[2]
        error = BoardError(
            f"the program exited with status {completed.rc}" + (f": {last}" if last else ""),
            "Its output is in the run's folder.",
        )
    return replace(result, **failure(error)) if error else result
