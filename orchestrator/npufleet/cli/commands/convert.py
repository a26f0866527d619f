"""`convert`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from npufleet.cli.commands.verify import evidence_lines
from npufleet.cli.display import display
from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.tables import right, show_line, show_table, show_wrapped, size, tensor_cell
from npufleet.cli.terminal import console, text, wrapped
from npufleet.errors import UsageError
from npufleet.models.reader import MODEL_SUFFIXES
from npufleet.operations.convert import Convert
from npufleet.results.conversion import ConvertResult, Outlook
from npufleet.results.document import Run
from npufleet.results.verification import outcome_of
from npufleet.text.words import plural

_LISTS = ("--calibrate", "--cut-at")
_VERDICT_STYLES = {"match": "bold green", "mismatch": "bold red", "inconclusive": "yellow"}


class _ConvertCommand(OperationCommand[Convert]):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, list(_with_flags_repeated(args)))

    def build(self, call: Invocation, values: dict[str, Any]) -> Convert:
        if call.login.boards and values["targets"]:
            raise UsageError("--target stands in for a board", "Give that, or --board, but not both.")
        return super().build(call, values)

    def execute(self, call: Invocation, operation: Convert) -> Run[ConvertResult]:
        has_boards = (call.login.boards or call.login.inventory) and not operation.targets
        return call.execute(operation) if has_boards else call.execute_here(operation)


def _with_flags_repeated(words: list[str]) -> Iterator[str]:
    """Let a list follow its flag, as a shell's `photos/*.jpg` does. click gives a flag one value."""
    flag = None
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-") or Path(word).suffix.lower() in MODEL_SUFFIXES:
            flag = word if word in _LISTS else None
        elif flag and before != flag:
            yield flag
        yield word


def _show_steps(run: Run[ConvertResult]) -> None:
    for result in run.results:
        if result.path and result.conversion:
            for number, step in enumerate(result.steps, 1):
                _show_item(f"{number:>3}. {step.message}", 5)
            if not result.steps:
                show_line("It needed no change.")
            show_line("")
            _show_layers(result)


def _show(run: Run[ConvertResult]) -> None:
    for result in run.results:
        if result.path and result.conversion:
            _show_targets(result)
            sizes = f", {size(result.size_bytes)} (the source has {size(result.source_bytes)})"
            show_wrapped(text("Wrote ") + text(result.path, "bold") + text(sizes))
            verdict = text(result.conversion.verdict, _VERDICT_STYLES[result.conversion.verdict])
            verdict += text(", with a doubt" * (outcome_of(result.conversion) == "doubtful"), "yellow")
            show_wrapped(text(f"Against {result.conversion.source}: ") + verdict)
            evidence = () if display().quiet else result.conversion.evidence
            for line in evidence_lines(result.conversion.verdict, evidence):
                _show_item(f"  {line}", 4)
            show_line("")


def _show_item(line: str, indent: int) -> None:
    show_line(wrapped(line, console().width, " " * indent))


def _show_layers(result: ConvertResult) -> None:
    if result.layers:
        show_table(
            ["Loses most", "Output", *right("Adds", "Error after it")],
            [
                (loss.op, tensor_cell(loss.output), f"{loss.added_error:.0%}", f"{loss.error:.0%}")
                for loss in result.layers
            ],
        )


def _show_targets(result: ConvertResult) -> None:
    if result.targets:
        show_table(
            ["Target", "Before", "After"],
            [
                (" ".join(filter(None, (one.target, one.bsp))), _summary(one.before), _summary(one.after))
                for one in result.targets
            ],
            "The targets' facts come from simulated boards." if result.simulated else None,
        )


def _summary(outlook: Outlook) -> str:
    backend, forecast = outlook.backend, outlook.forecast
    if backend is None or backend.accelerator == "cpu":
        return "CPU only"
    if errors := [finding.code for finding in outlook.findings if finding.severity == "error"]:
        return f"{backend.name}: {', '.join(dict.fromkeys(errors))}"
    if forecast is None:
        return f"{backend.name}: ops not known"
    on_cpu, unknown = sum(forecast.cpu_ops.values()), sum(forecast.unknown_ops.values())
    counts = ((on_cpu, "left to the CPU"), (unknown, "not known"))
    parts = [f"{plural(count, 'op')} {what}" for count, what in counts if count]
    return f"{backend.name}: {', '.join(parts) or 'no op left to the CPU'}"


command = _ConvertCommand(Convert, _show, _show_steps)
