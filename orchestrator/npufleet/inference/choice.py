"""Which backend runs a model: the one place that decides, and that says why better ones were passed over."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.inference.bisect_line import bisect_advice
from npufleet.inference.candidates import Candidate, candidates
from npufleet.inference.compilation import NOTHING_COMPILED
from npufleet.inference.request import ModelRequest
from npufleet.platforms.availability import board_backends, runtime_obstacle, soc_of
from npufleet.platforms.catalogue import BackendSpec
from npufleet.platforms.plan import AUTO, Plan, answers_to
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding, Severity

Chosen = TypeVar("Chosen")


class RefusedError(BoardError):
    """No backend took the model. `refusals` has the reason of each."""

    def __init__(self, message: str, hint: str | None, refusals: Sequence[Finding]) -> None:
        super().__init__(message, hint)
        self.refusals = refusals


def choose(
    target: Target,
    request: ModelRequest,
    attempt: Callable[[Candidate], Chosen | Finding],
    findings: list[Finding],
    *,
    to_run: bool = True,
) -> Chosen:
    """Give what `attempt` makes of the first candidate that it does not refuse, or raise BoardError.

    Either way, the reasons for passing over candidates are added to `findings`.
    """
    refusals: list[Finding] = []
    for candidate in candidates(target, request, to_run=to_run):
        if isinstance(candidate, Finding):
            refusals.append(candidate)
        elif isinstance(outcome := attempt(candidate), Finding):
            refusals.append(outcome)
        else:
            findings += _fallback_findings(target, request, candidate.plan, refusals)
            findings += _bisect_findings(target, request, refusals)
            return outcome
    findings += [finding for finding in refusals if finding.severity == "error"]
    findings += _bisect_findings(target, request, refusals)
    raise _all_refused(refusals)


def _bisect_findings(target: Target, request: ModelRequest, refusals: Sequence[Finding]) -> list[Finding]:
    refused = any(
        finding.code in ("compile-failed", "backend-failed")
        and not finding.message.endswith(NOTHING_COMPILED)
        for finding in refusals
    )
    on_cpu = request.wanted(target.settings) == "cpu" or not target.facts().soc
    return bisect_advice(target.name, request, request.backend) if refused and not on_cpu else []


def choose_by_facts(target: Target, request: ModelRequest) -> Candidate:
    """Choose without loading anything, so that the NPU stays with the user's application."""
    findings: list[Finding] = []
    chosen: Candidate = choose(target, request, lambda candidate: candidate, findings, to_run=False)
    facts = target.facts()
    for spec in board_backends(facts, target.settings):
        is_chosen = (spec.id, spec.format) == (chosen.plan.backend, chosen.model.file.format)
        if is_chosen and (lack := runtime_obstacle(spec, facts)):
            findings.append(
                Finding(codes.NO_RUNTIME, "warning", f"deploy cannot run it here: {lack[0]}", lack[1])
            )
    return replace(chosen, findings=(*chosen.findings, *findings))


def first_choice(
    specs: Sequence[BackendSpec], facts: Facts, wanted: str, kind: str
) -> tuple[BackendSpec | None, list[Finding]]:
    """Forecast what `choose` would try first. An accelerator that the board cannot use yet still counts."""
    fitting = [spec for spec in specs if answers_to(spec, wanted, soc_of(facts).on_request)]
    who = f"The {facts.soc_name}" if facts.soc_name else "This board"
    if not fitting:
        message = f"{who} has no '{wanted}' backend for .{kind} files."
        hint = f"For this file it has: {', '.join(spec.id for spec in specs)}."
        return None, [Finding(codes.BACKEND_UNAVAILABLE, "error", message, hint)]
    lacks = {
        offer.name: offer
        for offer in facts.backends
        if offer.format == fitting[0].format and not offer.available
    }
    accelerated = [spec for spec in fitting if spec.accelerator != "cpu"]
    usable = [spec for spec in accelerated if spec.id not in lacks]
    # That a machine with no known SoC lacks a GPU is no news.
    expected = [spec for spec in accelerated if facts.soc or wanted != AUTO or spec.accelerator is None]
    spec = (usable or expected or fitting[-1:])[0]
    if lack := lacks.get(spec.id):
        severity: Severity = "warning" if wanted == AUTO and "cpu" not in lacks else "error"
        message = f"The backend {spec.id} is out: {lack.reason}."
        return spec, [Finding(codes.BACKEND_UNAVAILABLE, severity, message, lack.hint)]
    if wanted == AUTO and facts.npu and spec.accelerator in ("cpu", "gpu"):
        message = (
            f"{who} has no NPU backend for .{kind} files, so the {spec.accelerator.upper()} will run it."
        )
        return spec, [Finding(codes.NPU_NOT_USED, "warning", message, "Export it as full-integer TFLite.")]
    return spec, []


def _all_refused(refusals: Sequence[Finding]) -> BoardError:
    """Join the refusals into one error, in which what the board merely lacks comes last."""
    ranked = sorted(refusals, key=lambda finding: finding.code == codes.BACKEND_UNAVAILABLE)
    messages = dict.fromkeys(finding.message.removesuffix(".") for finding in ranked)
    return RefusedError("; ".join(messages), ranked[0].hint, ranked)


def _fallback_findings(
    target: Target, request: ModelRequest, plan: Plan, refusals: Sequence[Finding]
) -> list[Finding]:
    """Say why `auto` passed over better candidates. It is a warning where that left an NPU unused."""
    facts, distinct = target.facts(), dict.fromkeys(refusals)
    if request.wanted(target.settings) == AUTO and facts.npu and plan.accelerator in ("cpu", "gpu"):
        why = _all_refused(refusals) if refusals else BoardError("the release was pushed for that backend")
        message = f"using the {plan.accelerator.upper()}, not the NPU ({facts.npu}): {why.message}"
        # A failed check keeps its own code and fix. It is no error of the candidate that was taken.
        checks = [replace(check, severity="warning") for check in distinct if check.severity == "error"]
        hint = None if any(check.hint == why.hint for check in checks) else why.hint
        return [Finding(codes.NPU_NOT_USED, "warning", message, hint), *checks]
    # That a machine with no known SoC lacks an accelerator is no news, unless the user named one.
    named = target.settings.delegate or target.settings.provider
    severity: Severity = "info" if plan.accelerator == "npu" and not named else "warning"
    return [
        replace(finding, severity=severity)
        for finding in distinct
        if facts.soc or named or finding.code != codes.BACKEND_UNAVAILABLE
    ]
