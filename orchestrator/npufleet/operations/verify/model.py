"""Did the NPU run it, is the answer right, and is it faster? Three answers, each with its evidence."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from npufleet.board.agent import Agent
from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError, DeployError, UnreachableError
from npufleet.inference.agreement import compare
from npufleet.inference.answers import Answers
from npufleet.inference.evidence import confirm
from npufleet.inference.gates import Gates, gate_failure
from npufleet.inference.inputs import Input
from npufleet.inference.loaded_model import Trial
from npufleet.inference.request import ModelRequest
from npufleet.inventory import Inventory
from npufleet.local_paths import cache_folder
from npufleet.operations.run import fail_on_bad_inputs
from npufleet.platforms.plan import npu_wanted
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import Evidence, failure, typical_ms
from npufleet.results.verification import Agreement, Speed, VerifyResult
from npufleet.transport import Dialer

_WORTHWHILE_SPEEDUP = 1.2


def verify(
    target: Target,
    request: ModelRequest,
    inputs: Sequence[Input],
    gates: Gates,
    folder: RunFolder | None,
    lock_timeout_s: float | None = None,
) -> VerifyResult:
    wanted = npu_wanted(target.facts(), target.settings, request.wanted(target.settings))
    with measuring_lock(target, lock_timeout_s):
        # The CPU goes first, so that its result outlives a delegate that takes the board down.
        cpu, speed = _on_cpu(target, request, inputs, folder)
        tested = Answers(Trial(target, request, folder))
        with tested.trial as trial:
            trial.load()
            tested.collect(inputs)
            tested.measure()
            confirm(trial)
            fail_on_bad_inputs(tested.results)
    errors = _check_errors(trial)
    agreement = _agreement(cpu, tested, inputs, errors)
    if speed.cpu_p50_ms and (latency := typical_ms(tested.timing)) and trial.route.plan.accelerator != "cpu":
        speed = replace(speed, speedup=speed.cpu_p50_ms / latency)
    trial.findings += _findings(agreement, speed, tested)
    outcomes = (
        *gates.on_npu(trial.npu, wanted),
        *gates.on_answer(agreement.verdict, len(errors)),
        *gates.on_speed(tested.timing, speed),
    )
    result = VerifyResult(
        **trial.fields(),
        timing=tested.timing,
        inputs=tuple(tested.results),
        agreement=agreement,
        speed=speed,
        gates=outcomes,
    )
    error = _with_cpu_outcome(trial, cpu) if trial.error else gate_failure(result)
    return replace(result, **failure(error)) if error else result


def _on_cpu(
    target: Target, request: ModelRequest, inputs: Sequence[Input], folder: RunFolder | None
) -> tuple[Answers, Speed]:
    """The board's CPU's answers, and its speed at its best thread count."""
    cores = target.facts().cpus or 1
    # All cores are not always best: some SoCs mix fast ones with slow.
    counts = [cores, *(count for count in (4, 2, 1) if count < cores)]
    runs = [
        Answers(
            Trial(
                target, replace(request, backend="cpu", threads=count), None if index else folder, "cpu.log"
            ),
            ".cpu.jpg",
        )
        for index, count in enumerate(counts)
    ]
    for run in runs:
        with run.trial as trial:
            trial.load()
            if run is runs[0]:
                run.collect(inputs)
            run.measure()
        if isinstance(trial.error, UnreachableError):
            raise trial.error
        if trial.error:
            break
    timed = [(latency, run.trial.route.plan.threads) for run in runs if (latency := typical_ms(run.timing))]
    return runs[0], Speed(*min(timed)) if timed else Speed()


def _on_host(tested: Answers, inputs: Sequence[Input]) -> Answers:
    """The same worker, on this computer's CPU."""
    variables = {"ansible_connection": "local", "deploy_dir": str(cache_folder("store"))}
    (board,) = Inventory.from_mapping({"boards": {"host": variables}}).boards
    dialer = Dialer()
    host = Target(board, Agent(dialer, board.settings()), lambda event: None)
    request = replace(
        tested.trial.request, model=tested.trial.route.model, backend="cpu", threads=None, force=True
    )
    answers = Answers(Trial(host, request, None))
    tested.trial.target.report("running on this computer's CPU")
    try:
        with answers.trial as trial:
            if os.name != "posix":
                raise BoardError("a reference on this computer needs Linux or macOS")
            host.connect()
            trial.load()
            answers.collect(inputs)
    finally:
        host.agent.close()
        dialer.close()
    return answers


def _agreement(
    cpu: Answers, tested: Answers, inputs: Sequence[Input], errors: Sequence[Finding]
) -> Agreement:
    def inconclusive(code: str, message: str) -> Agreement:
        whose: Literal["board"] | None = "board" if cpu.answers else None
        return Agreement(
            verdict="inconclusive",
            reference=whose,
            evidence=(Evidence(code, message),),
            inputs=tuple(cpu.results),
        )

    if not tested.answers:
        return inconclusive("no-answer", "The backend gave no answer to compare.")
    route = tested.trial.route
    if route.model.source is None:
        return inconclusive(
            "no-source", "The model is compiled, and no CPU can run it. Name its original with --source."
        )
    # Where the board's CPU is what is being tested, it cannot be its own reference.
    on_board = bool(cpu.answers) and route.plan.accelerator != "cpu"
    reference = cpu if on_board else _on_host(tested, inputs)
    pairs = [
        (answer, tested.answers[name]) for name, answer in reference.answers.items() if name in tested.answers
    ]
    if not pairs:
        reason = reference.trial.error.message if reference.trial.error else "it read no input"
        return inconclusive("no-reference", f"No other CPU could run the model: {reason}.")
    agreement = compare(pairs, "board" if on_board else "host", tested.trial.request.conf)
    if errors and agreement.verdict == "match":
        equally = Evidence(
            "check-failed", f"The CPU agrees, but it can be equally wrong: {errors[0].message}"
        )
        agreement = replace(agreement, verdict="inconclusive", evidence=(equally, *agreement.evidence))
    return replace(agreement, inputs=tuple(reference.results))


def _check_errors(trial: Trial) -> list[Finding]:
    route = getattr(trial, "route", None)
    found = [*route.model.findings, *route.findings] if route else []
    return [finding for finding in found if finding.severity == "error"]


def _findings(agreement: Agreement, speed: Speed, tested: Answers) -> list[Finding]:
    found = []
    if agreement.verdict == "inconclusive" and tested.answers:
        hint = (
            "Give a photo of what the model detects."
            if agreement.evidence[0].code == "nothing-found"
            else None
        )
        found.append(
            Finding(
                "inconclusive",
                "warning",
                f"the answer is not verified: {agreement.evidence[0].message}",
                hint,
            )
        )
    if speed.speedup is not None and speed.speedup < _WORTHWHILE_SPEEDUP:
        how = "slower" if speed.speedup < 1 else "hardly faster"
        message = f"the accelerator is {how} than the CPU ({speed.speedup:.2f}x)"
        hint = "That does not disprove its use. See `deploy inspect`, or try a smaller input."
        found.append(
            Finding("slower-than-cpu" if speed.speedup < 1 else "little-speedup", "warning", message, hint)
        )
    return found


def _with_cpu_outcome(trial: Trial, cpu: Answers) -> DeployError | None:
    """Whether the CPU ran the model tells a fault of the delegate's from one of the model's."""
    error = trial.error
    if error is None or getattr(error, "code", None) not in ("crash", "hang"):
        return error
    if cpu.trial.error:
        return BoardError(
            f"{error.message}; the CPU run failed too", "Suspect the model: see `deploy inspect`."
        )
    hint = "Send the log to the vendor with `deploy doctor --bundle`."
    return BoardError(
        f"{error.message}; the CPU run passed", error.hint if getattr(error, "code", None) == "hang" else hint
    )
