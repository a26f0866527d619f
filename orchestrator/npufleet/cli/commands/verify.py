"""`verify`."""

from __future__ import annotations

from collections.abc import Iterable

from rich.padding import Padding
from rich.text import Text

from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    right,
    show_line,
    show_table,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import console, text
from npufleet.operations.verify import Verify
from npufleet.results.document import Run
from npufleet.results.records import typical_ms
from npufleet.results.verification import Speed, VerifyResult

_NPU_ANSWERS = {
    "proven": "Yes, proven by the hardware.",
    "delegated": "It was delegated to the NPU; no hardware signal confirms it.",
    "gpu": "No: the GPU did.",
    "cpu": "No: the CPU did.",
    "unknown": "Unknown.",
}
_AGREEMENT = {
    "match": ("Yes.", "green"),
    "mismatch": ("No.", "bold red"),
    "inconclusive": ("Inconclusive.", "yellow"),
}
# In a larger fleet, only the boards that failed are shown in full.
_DETAILED_BOARDS = 6


def show_verify(run: Run[VerifyResult]) -> None:
    for result in run.results:
        if (result.npu or result.agreement) and (
            len(run.results) <= _DETAILED_BOARDS or result.status != "ok"
        ):
            _show_answers(result)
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
            speed.speedup and f"{speed.speedup:.2f}x",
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
    caption = (
        "A simulated board's times are this computer's."
        if any(result.simulated for result in run.results)
        else None
    )
    show_table(
        ["Board", "Gates", "Backend", "NPU", "Answer", *right("ms", "CPU ms", "Speed-up")], rows, caption
    )


def _show_answers(result: VerifyResult) -> None:
    show_line(board_cell(result))
    if result.npu:
        style = "green" if result.npu.verdict in ("proven", "delegated") else "yellow"
        hardware = "simulated hardware" if result.simulated else "hardware"
        _answer(
            "Did the NPU run it?",
            text(_NPU_ANSWERS[result.npu.verdict].replace("hardware", hardware), style),
            (item.message for item in result.npu.evidence),
        )
    if result.agreement:
        evidence = (item.message for item in result.agreement.evidence)
        _answer("Is the answer right?", text(*_AGREEMENT[result.agreement.verdict]), evidence)
    if conversion := result.conversion:
        lines = [item.message for item in conversion.evidence]
        lines += [f"Side by side: {entry.picture}" for entry in conversion.differing if entry.picture]
        _answer(f"Does it answer as {conversion.source} does?", text(*_AGREEMENT[conversion.verdict]), lines)
    if result.speed:
        _answer("Is it faster?", *_speed(result, result.speed))
    show_line("")


def _speed(result: VerifyResult, speed: Speed) -> tuple[Text, list[str]]:
    lines = []
    if result.backend and result.backend.accelerator != "cpu" and (latency := typical_ms(result.timing)):
        lines.append(f"{result.backend.name} takes {milliseconds(latency)} ms.")
    if speed.cpu_p50_ms:
        lines.append(
            f"The CPU takes {milliseconds(speed.cpu_p50_ms)} ms at best, on {speed.cpu_threads} thread(s)."
        )
    if speed.speedup is None:
        return text("Nothing to compare.", "yellow"), lines
    if result.simulated:
        lines.append("A simulated accelerator is only this computer's CPU, so expect no speed-up.")
    if speed.speedup > 1:
        return text(f"Yes: {speed.speedup:.1f} times the CPU's speed.", "green"), lines
    return text(f"No: {speed.speedup:.2f} times the CPU's speed.", "yellow"), lines


def _answer(question: str, answer: Text, evidence: Iterable[str]) -> None:
    show_line(text(f"  {question} ") + answer)
    for line in evidence:
        console().print(Padding(text(line, "dim"), (0, 0, 0, 4), expand=False))


command = OperationCommand(Verify, show_verify)
