"""Which ops a backend will leave to the CPU. A run measures this, so only `inspect` asks beforehand."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence

from npufleet.models import ModelFile, Op
from npufleet.models.checks.graph import count_partitions, listed, operands
from npufleet.models.checks.stamp import COMPILED_OPS
from npufleet.platforms.availability import compiler_of
from npufleet.platforms.catalogue import BackendSpec
from npufleet.platforms.checks.cpu_ops import split_of
from npufleet.platforms.checks.ops import check_layer_limits, classify_ops
from npufleet.platforms.compilers import CompileError, host_tools
from npufleet.platforms.op_support import OpSupport, op_support_of
from npufleet.platforms.vela import compile_with_vela
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding
from npufleet.results.inspection import Forecast
from npufleet.text.names import as_argument
from npufleet.text.words import plural

Outcome = tuple[Forecast | None, list[Finding]]

_MEASURE = "`deploy verify` shows what a board does with them."
# For each reason. The forecast itself lists them all.
_MOST_NAMES = 3
_COST = "Each part costs a hand-over to the CPU and back. Replace those ops, or cut the model before them."


def forecast(file: ModelFile, spec: BackendSpec, facts: Facts) -> Outcome:
    """Predict where each op will run, for a model that passed the checks. It may run vela."""
    support, compiler = op_support_of(spec, facts), compiler_of(spec)
    if spec.accelerator == "cpu" or file.format == "dla":
        return None, []
    if file.compiled_for:
        return _compiled(file, "the compiled file")
    if compiler and compiler.id == "vela":
        return _ask_vela(file) if host_tools(compiler) else _not_known("vela is not on this computer")
    if support is None or not support.ops:
        known = f"deploy has no list of ops for {support.name if support else spec.id}"
        return _not_known(known)
    return _by_list(file, support, facts)


def _not_known(why: str) -> Outcome:
    message = f"Which of its ops the accelerator takes is not known: {why}."
    return None, [Finding("ops-not-known", "info", message, _MEASURE)]


def _ask_vela(file: ModelFile) -> Outcome:
    try:
        return _compiled(compile_with_vela(file), "vela", file)
    except CompileError as fault:
        bisect = f"With a board, `deploy bisect -b BOARD {shlex.quote(as_argument(file.path))}` finds the op."
        return None, [
            Finding("compile-failed", "error", fault.message, f"{fault.hint or ''} {bisect}".strip())
        ]


def _compiled(file: ModelFile, basis: str, source: ModelFile | None = None) -> Outcome:
    on_cpu = [op for op in file.ops if op.name not in COMPILED_OPS]
    split = split_of(file, [op.index for op in on_cpu], source=source)
    found = Forecast(
        basis=basis, partitions=len(file.ops) - len(on_cpu), cpu_ops=_counts(on_cpu), split=split
    )
    # The indices would be those of the compiler's output, which the user has not seen.
    names = ", ".join(f"{count} {name}" for name, count in found.cpu_ops.items())
    return found, _left_to_cpu(file, on_cpu, names, found.partitions or 0)


def _by_list(file: ModelFile, support: OpSupport, facts: Facts) -> Outcome:
    ops = classify_ops(file, support, facts.bsp)
    on_cpu, partitions = ops.refused_ops(), None
    findings: list[Finding] = []
    if support.whole_graph:
        findings += check_layer_limits(file, support)
        why = "deploy has only a part of the list of its ops"
    else:
        partitions = count_partitions(file, {op.index for op in (*on_cpu, *ops.unknown)})
        findings += _left_to_cpu(file, on_cpu, ops.explained(_MOST_NAMES), partitions)
        why = (
            f"BSPs up to {support.complete_until} leave them to the CPU, "
            f"which gives the accelerator {plural(partitions, 'partition')}"
        )
    if builtin := [op for op in ops.unknown if not op.custom]:
        message = f"Whether {support.name} takes {', '.join(_counts(builtin))} is not known: {why}."
        findings.append(Finding("ops-not-known", "info", message, _MEASURE))
    supposed = () if support.whole_graph else {op.index for op in (*on_cpu, *ops.unknown)}
    found = Forecast(
        basis="the published ops",
        partitions=partitions,
        cpu_ops=_counts(on_cpu),
        unknown_ops=_counts(ops.unknown),
        split=split_of(file, supposed, support=support, bsp=facts.bsp),
    )
    return found, findings


def _left_to_cpu(file: ModelFile, on_cpu: Sequence[Op], names: str, partitions: int) -> list[Finding]:
    if not on_cpu:
        return []
    if len(on_cpu) == len(file.ops):
        message = f"The accelerator takes none of its ops: {names}."
        return [
            Finding(codes.NOTHING_DELEGATED, "error", message, "Run it on the CPU, or replace those ops.")
        ]
    message = f"The accelerator gets {plural(partitions, 'partition')}. Left to the CPU: {names}."
    # Compilers leave a small convolution in YOLO's head, whose weights are a mere list of distances.
    heavy = [op for op in on_cpu if (pair := operands(file, op)) and pair[1].shape[:1] != (1,)]
    if heavy:
        hint = f"{listed(heavy)} may take most of the time. {_COST}"
        return [Finding("cpu-ops", "warning", message, hint)]
    return [
        Finding("cpu-ops", "info", message, _COST if partitions > 1 else "Their time counts in the latency.")
    ]


def _counts(ops: Iterable[Op]) -> dict[str, int]:
    return dict(Counter(op.name for op in ops))
