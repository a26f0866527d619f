"""`verify`."""

from __future__ import annotations

from collections.abc import Iterable

import click
from rich.padding import Padding
from rich.text import Text

from npufleet.cli.invocation import Invocation
from npufleet.cli.options import fleet_options, gate_options, lock_timeout_option, model_options
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    milliseconds,
    show_line,
    show_table,
    status_cell,
    verdict_cell,
)
from npufleet.cli.terminal import console, text
from npufleet.errors import UsageError
from npufleet.inference.gates import GateOptions
from npufleet.inference.request import ModelOptions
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


@click.command()
@click.argument("model", required=False)
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@click.option(
    "--command", metavar="CMD", help="Verify your own program instead. It is stopped at --timeout (1m)."
)
@gate_options
@lock_timeout_option
@fleet_options()
@model_options()
def verify(
    call: Invocation,
    model: str | None,
    inputs: tuple[str, ...],
    command: str | None,
    gates: GateOptions,
    lock_timeout_s: float | None,
    options: ModelOptions,
) -> int:
    """Did the NPU run MODEL, is its answer right, and is it faster than the CPU?

    Exits 1 where the NPU was wanted and not used, or on a wrong answer. With no INPUT it uses a photo of a
    coffee cup (Rachel Michetti, CC0).
    """
    if (model is None) == (command is None):
        raise UsageError("`verify` takes a MODEL or --command", "Give one of the two.")
    if model is not None:
        return call.perform(
            lambda fleet: fleet.verify(
                model, inputs, lock_timeout_s=lock_timeout_s, out=call.out, **gates, **options
            ),
            show_verify,
        )
    given = {**gates, **options, **(options.get("layout") or {})}
    idle = [name for name, value in given.items() if value and name not in ("require", "timeout_s", "layout")]
    if idle:
        flag = idle[0].removesuffix("_ms").replace("_", "-")
        raise UsageError(f"--{flag} needs a MODEL", "With --command, only --require and --timeout apply.")
    return call.perform(
        lambda fleet: fleet.verify_command(
            command or "",
            require=gates.get("require"),
            timeout_s=options.get("timeout_s"),
            lock_timeout_s=lock_timeout_s,
            out=call.out,
        ),
        show_verify,
    )


def show_verify(run: Run[VerifyResult]) -> None:
    for result in run.results:
        if (result.npu or result.agreement) and (
            len(run.results) <= _DETAILED_BOARDS or result.status != "ok"
        ):
            _show_answers(result)
    rows = []
    for it in run.results:
        speed = it.speed or Speed()
        answer = text(it.agreement.verdict, _AGREEMENT[it.agreement.verdict][1]) if it.agreement else None
        times = (
            milliseconds(typical_ms(it.timing)),
            milliseconds(speed.cpu_p50_ms),
            speed.speedup and f"{speed.speedup:.2f}x",
        )
        rows.append(
            (
                board_cell(it),
                status_cell(it, "passed"),
                backend_cell(it.backend),
                verdict_cell(it.npu),
                answer,
                *times,
            )
        )
    caption = (
        "A simulated board's times are this computer's." if any(it.simulated for it in run.results) else None
    )
    show_table(["Board", "Gates", "Backend", "NPU", "Answer", ">ms", ">CPU ms", ">Speed-up"], rows, caption)


def _show_answers(result: VerifyResult) -> None:
    show_line(board_cell(result))
    if result.npu:
        style = "green" if result.npu.verdict in ("proven", "delegated") else "yellow"
        hardware = "simulated hardware" if result.simulated else "hardware"
        _answer(
            "Did the NPU run it?",
            text(_NPU_ANSWERS[result.npu.verdict].replace("hardware", hardware), style),
            (it.message for it in result.npu.evidence),
        )
    if result.agreement:
        evidence = (it.message for it in result.agreement.evidence)
        _answer("Is the answer right?", text(*_AGREEMENT[result.agreement.verdict]), evidence)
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
