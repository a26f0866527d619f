"""`inspect`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.cli.invocation import Invocation
from npufleet.cli.operation_command import OperationCommand
from npufleet.cli.split import split_lines
from npufleet.cli.tables import (
    backend_cell,
    board_cell,
    right,
    show_line,
    show_prose,
    show_table,
    show_wrapped,
    size,
    tensor_cell,
)
from npufleet.cli.terminal import console, has_width, text, wrapped
from npufleet.errors import UsageError
from npufleet.execution.executor import Executor
from npufleet.operations.inspect import Inspect
from npufleet.results.document import Run
from npufleet.results.findings import Finding
from npufleet.results.inspection import Description, InspectResult, ScalingTrial
from npufleet.results.records import InputResult
from npufleet.text.fixes import fix_lines
from npufleet.text.words import plural

_STYLES = {"info": "dim", "warning": "yellow", "error": "bold red"}
_SHOWN_LABELS, _SHOWN_ENTRIES, _VALUE_WIDTH, _LINE_WIDTH = 6, 16, 70, 110
_SHOWN_PHOTOS, _SHOWN_FOUND = 4, 3


class _InspectCommand(OperationCommand[Inspect]):
    def build(self, call: Invocation, values: dict[str, Any]) -> Inspect:
        if _has_boards(call) and (values["targets"] or values["bsp"]):
            raise UsageError(
                "--target and --bsp stand in for a board", "Give those, or --board, but not both."
            )
        if _has_boards(call) and (values["tries"] or values["choose"]):
            raise UsageError("--try and --choose work on this computer", "Leave out --board and --inventory.")
        # With no board there is no release, so any name is a file's.
        return super().build(
            call, values if _has_boards(call) else {**values, "model": Path(values["model"])}
        )

    def execute(self, call: Invocation, operation: Inspect) -> Run[InspectResult]:
        return (
            call.execute(operation)
            if _has_boards(call)
            else Executor(tags=call.tags).execute(operation, call.out)
        )

    def present(self, call: Invocation, operation: Inspect, run: Run[InspectResult]) -> None:
        # Findings are this command's answer, so in text they go to stdout, and not to the notes as well.
        unchecked = tuple(result for result in run.results if result.description is None)
        call.present(run if call.as_json else replace(run, results=unchecked), lambda _: _show(run))


def _has_boards(call: Invocation) -> bool:
    return bool(call.login.boards or call.login.inventory)


def _show(run: Run[InspectResult]) -> None:
    by_model: dict[Any, list[InspectResult]] = {}
    for result in run.results:
        if result.description:
            by_model.setdefault(result.model, []).append(result)
    if run.results and run.results[0].scalings:
        _show_scalings(run.results[0].scalings, run.folder)
    for results in by_model.values():
        if description := results[0].description:
            _show_description(description)
        shared = [
            finding
            for finding in results[0].findings
            if all(finding in result.findings for result in results)
        ]
        if shared and len(results) > 1:
            show_line(text("Everywhere", "bold"))
            _show_findings(shared)
        for result in results:
            _show_heading(result)
            _show_findings(
                [finding for finding in result.findings if len(results) == 1 or finding not in shared]
            )


def _show_scalings(trials: Sequence[ScalingTrial], folder: Path | None) -> None:
    rows = []
    for trial in trials:
        marks = ", ".join(["in use"] * trial.current + ["chosen"] * trial.chosen)
        lead: tuple[object, ...] = (
            text(trial.name + (f" ({marks})" if marks else ""), "bold green" if trial.chosen else ""),
            None if trial.support is None else f"{trial.support:.2f}",
        )
        for item in trial.inputs[:_SHOWN_PHOTOS]:
            rows.append((*lead, Path(item.input).name, trial.fault or _answer(item)))
            lead = ("", "")
    caption = "Support is how far an answer holds for a slightly changed photo, and not for a shuffled one."
    if folder and any(item.picture for trial in trials for item in trial.inputs):
        caption += f"\nThe pictures are in {folder}."
    show_table(["Scaling", *right("Support"), "Photo", "Answer"], rows, caption)


def _answer(item: InputResult) -> str:
    parts = [f"{found.label} {found.score or 0:.2f}" for found in item.detections or ()]
    parts += [f"{found.label} {found.score or 0:.2f}" for found in item.classes or ()][:_SHOWN_FOUND]
    parts += [f"{found.label} {found.mask_area} px" for found in item.segments or ()]
    parts = parts or [f"{found.get('min')} to {found.get('max')}" for found in item.tensors or ()]
    more = f" and {len(parts) - _SHOWN_FOUND} more" if len(parts) > _SHOWN_FOUND else ""
    return ", ".join(parts[:_SHOWN_FOUND]) + more or "nothing"


def _show_description(model: Description) -> None:
    show_line(text(model.path, "bold"))
    for name, value in _summary(model):
        _show_item(f"  {name:<10}", value, "dim")
    show_line("")
    rows = [
        (
            side,
            tensor_cell(tensor.name) if ";" in tensor.name else tensor.name,
            "x".join("?" if length is None else str(length) for length in tensor.shape) or None,
            tensor.dtype,
            None if tensor.scale is None else f"{tensor.scale:.6g}",
            tensor.zero_point,
        )
        for side, tensors in (("in", model.inputs), ("out", model.outputs))
        for tensor in tensors
    ]
    if rows:
        show_table(["Side", "Tensor", "Shape", "Type", *right("Scale", "Zero point")], rows)


def _summary(model: Description) -> Iterator[tuple[str, str]]:
    versions = f", opset {model.opset}, IR {model.ir_version}" if model.format == "onnx" else ""
    yield "Format", f"{model.format}, {size(model.size_bytes)}{versions}"
    if made := model.compiled:
        yield "Compiled", f"for {made.target or made.npu} by {made.compiler} {made.version or ''}"
    yield "Task", "not recognised" if model.family == "raw" else f"{model.task} ({model.family})"
    if model.arithmetic:
        yield "Computes", model.arithmetic + (", per-channel weights" if model.per_channel else "")
    sizes = {"parameters": model.parameters, "multiply-adds": model.multiply_adds}
    if any(sizes.values()):
        yield (
            "Size",
            ", ".join(f"{_count(count)} {name}" for name, count in sizes.items() if count is not None),
        )
    if len(model.signatures) > 1:
        yield (
            "Signature",
            ", ".join(name + " (shown)" * (name == model.signature) for name in model.signatures),
        )
    if image := model.preprocessing:
        mean, std = (",".join(f"{value:.4g}" for value in image[key]) for key in ("mean", "std"))
        colours = "grey" if image["channels"] == 1 else "BGR" if image["bgr"] else "RGB"
        yield (
            "Photos",
            f"{image['width']}x{image['height']} {colours}, {image['resize']}, mean {mean}, std {std}",
        )
    if model.labels:
        more = ", ..." if len(model.labels) > _SHOWN_LABELS else ""
        yield "Labels", f"{len(model.labels)}: {', '.join(model.labels[:_SHOWN_LABELS])}{more}"
    if model.ops:
        counts = ", ".join(f"{name} x{count}" for name, count in model.ops.items())
        yield "Ops", f"{sum(model.ops.values())}: {counts}"
    for index, (key, value) in enumerate(list(model.metadata.items())[:_SHOWN_ENTRIES]):
        yield "" if index else "Metadata", key if value is None else f"{key}: {_brief(value)}"


def _count(count: int) -> str:
    for unit, name in ((10**9, "billion"), (10**6, "million")):
        if count >= unit:
            return f"{count / unit:.2f} {name}"
    return f"{count:,}"


def _brief(value: object) -> str:
    whole = " ".join(
        (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:999].split()
    )
    return whole if len(whole) <= _VALUE_WIDTH else whole[: _VALUE_WIDTH - 3] + "..."


def _show_heading(result: InspectResult) -> None:
    place = [result.target, result.bsp and f"BSP {result.bsp}", backend_cell(result.backend)]
    heading = text(", ".join(filter(None, place)) or "Any target", "bold")
    if result.board:
        heading = board_cell(result) + text(", ") + heading
    counts = [
        plural(count, severity)
        for severity in ("error", "warning")
        if (count := sum(finding.severity == severity for finding in result.findings))
    ]
    style = "red" if result.status != "ok" else "yellow" if counts else "green"
    show_wrapped(heading + text(": ") + text(", ".join(counts) or "no problem found", style))
    forecast = result.forecast
    if forecast and forecast.partitions and not (forecast.cpu_ops or forecast.unknown_ops):
        show_prose(f"No op is left to the CPU, going by {forecast.basis}.", indent="  ")
    if forecast and forecast.split:
        doubt = ", if the ops that are not known stay on the CPU" * bool(forecast.unknown_ops)
        show_prose(f"Going by {forecast.basis}{doubt}:", indent="  ")
        for line in split_lines(forecast.split):
            show_prose(line, "dim", indent="    ")


def _show_findings(findings: list[Finding]) -> None:
    for finding in findings:
        _show_item(
            f"  {finding.severity:<9}", f"{finding.message} [{finding.code}]", _STYLES[finding.severity]
        )
        for line in fix_lines(finding.hint or ""):
            _show_item(" " * 11, line, "", "cyan")
    show_line("")


def _show_item(label: str, value: str, label_style: str, style: str = "") -> None:
    """Long words and commands stay whole, so that they can be copied."""
    screen = console()
    width = max((min(screen.width, _LINE_WIDTH) if has_width(sys.stdout) else screen.width) - len(label), 30)
    for line in wrapped(value, width, "").splitlines():
        show_line(text("") + text(label, label_style) + text(line, style))
        label = " " * len(label)


command = _InspectCommand(Inspect, _show)
