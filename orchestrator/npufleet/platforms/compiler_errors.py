"""What a compiler or a runtime printed when it refused a model, as one message with its fix."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from npufleet.platforms.compilers import CompileError, Outcome, Tool
from npufleet.platforms.logs import explain, first_cause

_OP = re.compile(r"OP\[(\d{1,9})\]:\s*(?:CUSTOM:\s*)?(\S+)")
_REASON = re.compile(r"\s*[├└]\s*(\w+):\s*(.*\S)")
_MICROCODE = re.compile(
    r"[Mm]icrocode version mismatch!?(?:.*?Driver is (\S+) but model converted with (\S+))?"
)
_SHOWN = 6


def refused_ops(printed: str) -> dict[tuple[str, str], list[int]]:
    """ncc-tflite's blocks of unsupported ops: (name, reasons) -> indices.

    EDMA and EDPA, which only move data, object to nearly every op, so their lines are dropped.
    """
    blocks: dict[tuple[int, str], list[str]] = {}
    reasons: list[str] = []
    for line in printed.splitlines():
        if op := _OP.search(line):
            reasons = blocks.setdefault((int(op[1]), op[2]), [])
        elif (reason := _REASON.match(line)) and not reason[1].startswith(("EDMA", "EDPA")):
            reasons.append(f"{reason[1]}: {reason[2]}")
    grouped = defaultdict(list)
    for (index, name), reasons in blocks.items():
        grouped[name, "; ".join(dict.fromkeys(reasons))].append(index)
    return dict(grouped)


def compile_failure(tool: Tool, outcome: Outcome, log: Path) -> CompileError:
    see = f"The compiler's whole output is in `{log}`."
    if outcome.timed_out:
        return CompileError(f"{tool.title} did not finish in time", "Raise --timeout.", not tool.on_board)
    if ops := refused_ops(outcome.printed):
        groups = [
            f"{name} at op {_first_few([str(index) for index in indices], ', ')}"
            + (f" ({why})" if why else "")
            for (name, why), indices in ops.items()
        ]
        fix = "Replace those ops, or cut the model ahead of them and do the rest on the CPU."
        if any(name.startswith("MTKEXT_") for name, _ in ops):
            fix = "Convert it again with tflite_op_export_spec='builtin_ignore_version'."
        return CompileError(
            f"{tool.spec.name} refuses {_first_few(groups, '; ')}", f"{fix} {see}", repeatable=True
        )
    if cause := first_cause(explain(outcome.printed)):
        return CompileError(f"{tool.title} failed: {cause.message}", f"{cause.hint} {see}", not tool.on_board)
    rc = outcome.rc or 0
    ending = f"died with signal {-rc}" if rc < 0 else f"failed with status {rc}" if rc else "wrote no model"
    lines = [line.strip() for line in outcome.printed.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?i)error\b", line)]
    said = "; ".join(line[:200] for line in list(dict.fromkeys(errors))[:2] or lines[-1:])
    return CompileError(f"{tool.title} {ending}" + (f": {said}" if said else ""), see, not tool.on_board)


def load_failure(printed: str, compiled_by: str | None) -> tuple[str, str | None] | None:
    """The cause and the fix of a failed load, if the runtime's log gives a known one."""
    compiler = compiled_by or "its compiler"
    if found := _MICROCODE.search(printed):
        driver = f" {found[1]}" if found[1] else ""
        return (
            f"the model was converted with {found[2] or compiler}, which does not match "
            f"the board's Neutron driver{driver}",
            f"Convert it with the eiq-neutron-sdk of the driver's version{driver.partition('-')[0]}. "
            "Name that converter in neutron_converter. Or install your converter's driver and firmware.",
        )
    if "Incompatible Neuron SDK major version" in printed:
        return (
            f"the board's Neuron Runtime is of another major version than {compiler}",
            "Compile with the ncc-tflite of the board's NeuroPilot; `neuronrt -v` there prints its version.",
        )
    cause = first_cause(explain(printed))
    return (cause.message, cause.hint) if cause else None


def _first_few(items: list[str], separator: str) -> str:
    more = f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return separator.join(items[:_SHOWN]) + more
