"""Verifies a model on one board: three answers, each with its evidence."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import AgentError, BoardError, DeployError, UnreachableError
from npufleet.inference.agreement import compare
from npufleet.inference.agreement.repeats import with_repeats
from npufleet.inference.answers import Answers, answers_on_host
from npufleet.inference.candidates import Candidate, candidates
from npufleet.inference.evidence import confirm
from npufleet.inference.feeding import fail_on_bad_inputs
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder
from npufleet.operations.gates import GateOptions, answer_gates, gate_failure
from npufleet.operations.verify.slowness import likely_causes
from npufleet.operations.verify.source import SourceChecks, conversion_findings, with_conversion
from npufleet.platforms.plan import npu_wanted
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import Evidence, typical_ms
from npufleet.results.verification import Agreement, Speed, VerifyResult

_WORTHWHILE_SPEEDUP = 1.2


@dataclass(frozen=True)
class _Pass:
    """The model's answers on one backend, and what was learnt while it ran."""

    builder: ResultBuilder
    answers: Answers


def verify_model(
    target: Target,
    request: ModelRequest,
    inputs: Sequence[Input],
    gates: GateOptions,
    folder: RunFolder | None,
    lock_timeout_s: float | None = None,
    *,
    conclusive: bool = False,
    sources: SourceChecks | None = None,
) -> VerifyResult:
    """With `conclusive`, an answer that could not be verified fails too."""
    wanted = npu_wanted(target.facts(), target.settings, request.wanted(target.settings))
    builder, tested = ResultBuilder(target, request, folder), Answers(folder)
    builder.publish(
        lambda: VerifyResult(board=target.name, timing=tested.timing, inputs=tuple(tested.results))
    )
    with measuring_lock(target, lock_timeout_s):
        only_cpu = not wanted and _starts_on_cpu(target, request)
        # The CPU goes first, so that its result outlives a delegate that takes the board down.
        cpu, speed = (
            (_Pass(builder, tested), Speed()) if only_cpu else _on_cpu(target, request, inputs, folder)
        )
        with builder.recording(), builder.load() as model:
            tested.collect(model, inputs)
            tested.measure(model)
            if only_cpu:
                speed = Speed(typical_ms(tested.timing), model.candidate.plan.threads)
            if model.candidate.plan.accelerator == "cpu":
                tested.check_repeats(model)
            else:
                confirm(model, lambda: tested.check_repeats(model))
            fail_on_bad_inputs(tested.results)
    candidate = builder.observed.candidate
    errors = [check for check in (candidate.all_findings if candidate else ()) if check.severity == "error"]
    agreement = _agreement(cpu, _Pass(builder, tested), inputs, errors)
    stateful = bool(candidate and candidate.model.layout.get("stateful"))
    agreement = with_repeats(agreement, tested.repeats, cpu.answers.repeats, stateful=stateful)
    if agreement.verdict == "mismatch":
        builder.advise_bisect(next((part.input for part in agreement.parts if part.state != "agrees"), None))
    conversion = (sources or SourceChecks()).check(builder, inputs) if tested.answers else None
    agreement = with_conversion(agreement, conversion)
    builder.note(*conversion_findings(conversion, candidate.origin if candidate else None))
    latency_ms = typical_ms(tested.timing)
    if speed.cpu_p50_ms and latency_ms and candidate and candidate.plan.accelerator != "cpu":
        speed = replace(speed, speedup=speed.cpu_p50_ms / latency_ms)
    causes = likely_causes(
        builder.observed.npu, candidate.model.source if candidate else None, speed.cpu_p50_ms
    )
    builder.note(*_findings(agreement, speed, tested, causes))
    outcomes = [
        *gates.npu_gates(builder.observed.npu, wanted),
        *answer_gates(agreement, len(errors), conclusive, candidate.plan if candidate else None),
        *gates.speed_gates(tested.timing, speed),
    ]
    if builder.error and not only_cpu:
        builder.error = _with_cpu_outcome(builder.error, cpu)
    builder.error = builder.error or gate_failure(outcomes)
    return builder.complete(
        VerifyResult(
            board=target.name,
            timing=tested.timing,
            inputs=tuple(tested.results),
            agreement=agreement,
            conversion=conversion,
            speed=speed,
            gates=tuple(outcome.gate for outcome in outcomes),
        )
    )


def _on_cpu(
    target: Target, request: ModelRequest, inputs: Sequence[Input], folder: RunFolder | None
) -> tuple[_Pass, Speed]:
    """Get the answers of the board's CPU, and its speed at its best thread count."""
    cores = target.facts().cpus or 1
    passes, timed = list[_Pass](), []
    # All cores are not always best: some SoCs mix fast ones with slow.
    for threads in (cores, *(count for count in (4, 2, 1) if count < cores)):
        on_cpu, own_folder = replace(request, backend="cpu", threads=threads), None if passes else folder
        builder, answers = (
            ResultBuilder(target, on_cpu, own_folder, "cpu.log"),
            Answers(own_folder, ".cpu.jpg"),
        )
        with builder.recording(), builder.load() as model:
            if not passes:
                answers.collect(model, inputs)
                answers.add_nudged(model)
                answers.add_swapped(model)
            answers.measure(model)
            answers.check_repeats(model)
            if latency_ms := typical_ms(answers.timing):
                timed.append((latency_ms, model.candidate.plan.threads))
        passes.append(_Pass(builder, answers))
        if isinstance(builder.error, UnreachableError):
            raise builder.error
        if builder.error:
            break
    return passes[0], Speed(*min(timed)) if timed else Speed()


def _starts_on_cpu(target: Target, request: ModelRequest) -> bool:
    """Say whether the CPU is what will be tested, so that it need not be timed as its own reference."""
    try:
        first = next((each for each in candidates(target, request) if isinstance(each, Candidate)), None)
    except UnreachableError:
        raise
    except DeployError:
        # The load meets the same error, and records it.
        return False
    return first is not None and first.plan.accelerator == "cpu"


def _agreement(cpu: _Pass, tested: _Pass, inputs: Sequence[Input], errors: Sequence[Finding]) -> Agreement:
    def inconclusive(code: str, message: str) -> Agreement:
        return Agreement(
            verdict="inconclusive",
            reference="board" if cpu.answers.answers else None,
            evidence=(Evidence(code, message),),
            inputs=tuple(cpu.answers.results),
        )

    candidate, request, got = (
        tested.builder.observed.candidate,
        tested.builder.request,
        tested.answers.answers,
    )
    if not got or candidate is None:
        return inconclusive("no-answer", "The backend gave no answer to compare.")
    if candidate.model.source is None:
        return inconclusive(
            "no-source", "The model is compiled, and no CPU can run it. Name its original with --source."
        )
    # Where the board's CPU is what is being tested, it cannot be its own reference.
    on_board = bool(cpu.answers.answers) and candidate.plan.accelerator != "cpu"
    reference, error = cpu.answers, None
    if not on_board:
        tested.builder.target.report("running on this computer's CPU")
        reference, error = answers_on_host(
            replace(request, model=candidate.model), inputs, nudge=True, swap=True
        )
        if folder := tested.builder.folder:
            reference.save_pictures(folder, tested.builder.target.name, ".cpu.jpg")
    pairs = [(answer, got[name]) for name, answer in reference.answers.items() if name in got]
    if not pairs:
        reason = error.message if error else "it read no input"
        return inconclusive("no-reference", f"No other CPU could run the model: {reason}.")
    agreement = compare(pairs, "board" if on_board else "host")
    if errors and agreement.verdict == "match":
        equally = Evidence(
            "check-failed", f"The CPU agrees, but it can be equally wrong: {errors[0].message}"
        )
        agreement = replace(agreement, verdict="inconclusive", evidence=(equally, *agreement.evidence))
    return replace(agreement, inputs=tuple(reference.results))


def _findings(agreement: Agreement, speed: Speed, tested: Answers, causes: Sequence[str]) -> list[Finding]:
    found = []
    if agreement.verdict == "inconclusive" and tested.answers:
        hint = (
            "Give a photo of what the model detects."
            if agreement.evidence[0].code == codes.NOTHING_FOUND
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
        why = f"Likely causes: {'; '.join(causes)}." if causes else "`deploy bench --profile` times its ops."
        hint = f"That does not disprove its use. {why}"
        found.append(
            Finding("slower-than-cpu" if speed.speedup < 1 else "little-speedup", "warning", message, hint)
        )
    return found


def _with_cpu_outcome(error: DeployError, cpu: _Pass) -> DeployError:
    """Add whether the CPU ran the model, which tells a fault of the delegate's from one of the model's."""
    if not isinstance(error, AgentError) or error.code not in ("crash", "hang"):
        return error
    if cpu.builder.error:
        return BoardError(
            f"{error.message}; the CPU run failed too", "Suspect the model: see `deploy inspect`."
        )
    hint = "Send the log to the vendor with `deploy doctor --bundle`."
    return BoardError(f"{error.message}; the CPU run passed", error.hint if error.code == "hang" else hint)
