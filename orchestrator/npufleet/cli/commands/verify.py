"""`verify`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from npufleet.cli.display import display
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.split import split_lines
from npufleet.cli.tables import (
    alike,
    backend_cell,
    board_cell,
    board_list,
    milliseconds,
    right,
    show_line,
    show_prose,
    show_table,
    show_wrapped,
    simulated_times,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import console, text, wrapped
from npufleet.operations.verify import Verify
from npufleet.report.tables import DOUBT_MARK, doubts
from npufleet.results import codes
from npufleet.results.document import Run
from npufleet.results.records import Evidence, typical_ms
from npufleet.results.verification import Speed, VerifyResult, outcome_of
from npufleet.text.words import plural

_SHOWN_FAULTS = 4
_NPU_ANSWERS = {
    "proven": "Yes, proven by the hardware.",
    "delegated": "It was delegated to the NPU; no hardware signal confirms it.",
    "gpu": "No: the GPU did.",
    "cpu": "No: the CPU did.",
    "unknown": "Unknown.",
}
_AGREEMENT = {
    "match": ("Yes.", "green"),
    "doubtful": ("Roughly.", "yellow"),
    "mismatch": ("No.", "bold red"),
    "inconclusive": ("Inconclusive.", "yellow"),
}


@dataclass(frozen=True)
class _AnsweredQuestion:
    question: str
    words: str
    style: str
    evidence: tuple[str, ...]
    # Its evidence explains a failure, so boards whose evidence differs are shown apart.
    is_fault: bool = False


def show_verify(run: Run[VerifyResult]) -> None:
    rows = []
    for result in run.results:
        speed = result.speed or Speed()
        answer = (
            text(result.agreement.verdict, _AGREEMENT[result.agreement.verdict][1])
            if result.agreement
            else None
        )
        times = (
            milliseconds(typical_ms(result.timing)),
            milliseconds(speed.cpu_p50_ms),
            speed.speedup and f"{speed.speedup:.2f}x{DOUBT_MARK * bool(doubts(result))}",
        )
        rows.append(
            (
                board_cell(result),
                status_cell(result, "passed"),
                backend_cell(result.backend),
                verdict_cell(result.npu),
                answer,
                *times,
            )
        )
    doubted = any(doubts(result) for result in run.results)
    show_table(
        ["Board", "Gates", "Backend", "NPU", "Answer", *right("ms", "CPU ms", "Speed-up")],
        rows,
        simulated_times(result for result in run.results if result.timing),
        footnotes={"Speed-up": f"{DOUBT_MARK} marks a disturbed measurement." * doubted},
        spare=("CPU ms", "Backend"),
    )


def _show_answers(run: Run[VerifyResult]) -> None:
    """Boards with the same answers are shown as one, with the evidence that they share."""

    def likeness(result: VerifyResult) -> object:
        return [(one.question, one.words, one.is_fault and one.evidence) for one in _answers(result)]

    for group in alike((result for result in run.results if result.npu or result.agreement), likeness):
        show_wrapped(board_list(group))
        for first, *others in zip(*map(_answers, group), strict=True):
            show_line(text(wrapped(f"  {first.question} {first.words}", console().width), first.style))
            for line in first.evidence:
                if all(line in other.evidence for other in others):
                    show_prose(line, "dim", indent="    ")
        if len(group) > 1:
            show_line(text("  -v shows each board's evidence.", "dim"))
        show_line("")


def _answers(result: VerifyResult) -> Iterator[_AnsweredQuestion]:
    if npu := result.npu:
        ran = npu.verdict in ("proven", "delegated")
        words = _NPU_ANSWERS[npu.verdict].replace(
            "hardware", "simulated " * bool(result.simulated) + "hardware"
        )
        evidence = (*(item.message for item in npu.evidence), *split_lines(npu.split))
        yield _AnsweredQuestion("Did the NPU run it?", words, "green" if ran else "yellow", evidence, not ran)
    if agreement := result.agreement:
        evidence = evidence_lines(agreement.verdict, agreement.evidence)
        yield _AnsweredQuestion(
            "Is the answer right?", *_AGREEMENT[agreement.verdict], evidence, agreement.verdict != "match"
        )
    if conversion := result.conversion:
        evidence = evidence_lines(conversion.verdict, conversion.evidence)
        evidence += tuple(f"Side by side: {entry.picture}" for entry in conversion.differing if entry.picture)
        question = f"Does it answer as {conversion.source} does?"
        yield _AnsweredQuestion(
            question, *_AGREEMENT[outcome_of(conversion)], evidence, conversion.verdict != "match"
        )
    if result.speed:
        yield _AnsweredQuestion("Is it faster?", *_speed(result, result.speed))


def evidence_lines(verdict: str, evidence: Sequence[Evidence]) -> tuple[str, ...]:
    """A wrong answer fails many checks at once, and the first few tell enough. A doubt is a warning."""
    lines = tuple(item.message for item in evidence if item.code != codes.CONVERSION_DOUBTFUL)
    more = len(lines) - _SHOWN_FAULTS
    if verdict != "mismatch" or more < 2 or display().verbose:
        return lines
    return (*lines[:_SHOWN_FAULTS], f"-v and the report give {more} more.")


def _speed(result: VerifyResult, speed: Speed) -> tuple[str, str, tuple[str, ...]]:
    lines = []
    if result.backend and result.backend.accelerator != "cpu" and (latency := typical_ms(result.timing)):
        lines.append(f"{result.backend.name} takes {milliseconds(latency)} ms.")
    if speed.cpu_p50_ms:
        threads = f", on {plural(speed.cpu_threads, 'thread')}" if speed.cpu_threads else ""
        lines.append(f"The CPU takes {milliseconds(speed.cpu_p50_ms)} ms at best{threads}.")
    if speed.speedup is None:
        return "Nothing to compare.", "yellow", tuple(lines)
    lines.append(f"That is {speed.speedup:.2f} times the CPU's speed.")
    if result.simulated:
        lines.append("A simulated accelerator is only this computer's CPU, so expect no speed-up.")
    return ("Yes.", "green", tuple(lines)) if speed.speedup > 1 else ("No.", "yellow", tuple(lines))


command = OperationCommand(Verify, show_verify, _show_answers)
