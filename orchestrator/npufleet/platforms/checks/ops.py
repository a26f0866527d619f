"""Which of a plain TFLite model's ops an accelerator takes, as far as its vendor has published."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from npufleet.models import ModelFile, Op
from npufleet.models.checks.graph import (
    grouped_convolutions,
    layers_by_arithmetic,
    listed,
    operands,
    tensors_of,
)
from npufleet.platforms.checks.runtime import MEDIATEK_ADVICE, MEDIATEK_PREFIXES
from npufleet.platforms.op_support import OpSupport, Version, version
from npufleet.results import codes
from npufleet.results.findings import Finding

_LACKED = "no such op"


@dataclass(frozen=True)
class ClassifiedOps:
    """The ops that are refused, by reason, and those not known to run. All others do run."""

    refused: dict[str, list[Op]]
    unknown: list[Op]

    def refused_ops(self) -> list[Op]:
        return sorted((op for ops in self.refused.values() for op in ops), key=lambda op: op.index)

    def explained(self, most_names: int | None = None) -> str:
        return "; ".join(
            listed(ops, most_names) + ("" if reason == _LACKED else f", for {reason}")
            for reason, ops in self.refused.items()
        )


def classify_ops(file: ModelFile, support: OpSupport, bsp: str | None) -> ClassifiedOps:
    release = version(bsp)
    complete = bool(release) and release <= version(support.complete_until)
    lacked = set(support.refused_ops)
    for last, names in support.lacked_until.items():
        lacked.update(names if release and release <= version(last) else ())
    hybrid = set()
    if support.dynamic_range == "refused":
        hybrid = {op.index for op in layers_by_arithmetic(file).get("dynamic-range", ())}
    refused: dict[str, list[Op]] = defaultdict(list)
    unknown = []
    for op in file.ops:
        known = op.name in (support.custom_ops if op.custom else support.ops)
        # A delegate's custom ops are its vendor's own, whatever the release.
        if op.name in lacked or (not known and (complete or (op.custom and not support.whole_graph))):
            refused[_LACKED].append(op)
        elif op.index in hybrid and op.name not in support.dynamic_range_ops:
            refused["int8 weights with float activations"].append(op)
        elif reason := _beyond_limits(file, op, support) or _refused_operands(file, op, support, release):
            refused[reason].append(op)
        elif not known:
            unknown.append(op)
    return ClassifiedOps(dict(refused), unknown)


def _beyond_limits(file: ModelFile, op: Op, support: OpSupport) -> str | None:
    tensors = tensors_of(file, op)
    if dtype := next((one.dtype for one in tensors if one.dtype in support.refused_types), None):
        return f"{dtype} tensors"
    shapes = [tensor.shape for tensor in tensors if not tensor.constant]
    rank, side = support.max_rank, support.max_side
    if rank and op.name not in support.any_rank_ops and any(len(shape) > rank for shape in shapes):
        return f"tensors of more than {rank} dimensions"
    if side and any((size or 0) > side for shape in shapes for size in shape[-3:]):
        return f"a dimension above {side}"
    return None


def _refused_operands(file: ModelFile, op: Op, support: OpSupport, release: Version) -> str | None:
    inputs = [file.tensors[index] for index in op.inputs if index >= 0]
    for limit in support.refused_inputs if inputs else ():
        applies = limit.until is None or (release and release <= version(limit.until))
        if (
            applies
            and op.name in limit.ops
            and inputs[0].dtype in limit.types
            and limit.rank in (None, len(inputs[0].shape))
        ):
            return (
                f"{inputs[0].dtype} inputs"
                + (f" of rank {limit.rank}" if limit.rank else "")
                + (f" up to BSP {limit.until}" if limit.until else "")
            )
    if op.name in support.constant_operand_ops and not all(tensor.constant for tensor in inputs[1:]):
        return "sizes or axes that are computed"
    return None


def check_whole_graph(file: ModelFile, support: OpSupport) -> Iterator[Finding]:
    """Check the ops for a compiler that has no CPU to fall back on."""
    ops = classify_ops(file, support, None)
    own = {op.index for op in file.ops if op.custom and op.name.startswith(MEDIATEK_PREFIXES)}
    if refused := [op for op in ops.refused.get(_LACKED, ()) if op.index in own]:
        yield Finding(
            codes.MEDIATEK_OPS, "error", f"{support.name} cannot run {listed(refused)}.", MEDIATEK_ADVICE
        )
    if kin := [op for op in ops.unknown if op.index in own]:
        message = f"Whether {support.name} runs MediaTek's {listed(kin)} is not known."
        yield Finding(
            codes.MEDIATEK_OPS, "warning", message, f"ncc-tflite may refuse them. {MEDIATEK_ADVICE}"
        )
    others = {
        reason: rest
        for reason, found in ops.refused.items()
        if (rest := [op for op in found if reason != _LACKED or op.index not in own])
    }
    cut = "Cut the model before them, or name a backend that shares work with the CPU, as neuron-stable."
    if others:
        message = f"{support.name} cannot run {ClassifiedOps(others, []).explained()}."
        yield Finding("unsupported-ops", "error", message, cut)
    yield from _unreadable(file, support, ops.refused_ops())
    if custom := [op for op in ops.unknown if op.custom and op.index not in own]:
        message = (
            f"Whether {support.name} runs the custom {listed(custom)} is not known, "
            "and its compiler leaves no op to the CPU."
        )
        yield Finding(
            "custom-ops", "warning", message, f"If the compiler refuses them: {cut[0].lower()}{cut[1:]}"
        )


def _unreadable(file: ModelFile, support: OpSupport, refused: list[Op]) -> Iterator[Finding]:
    """Only a warning, since the table is of one version of the compiler, and a later one may read more."""
    table = support.readable_versions
    lacked = [
        op for op in file.ops if not (op.custom or op.version in table.get(op.name, ()) or op in refused)
    ]
    if table and lacked:
        names = dict.fromkeys(
            f"{op.name} version {op.version}" if op.name in table else op.name for op in lacked
        )
        yield Finding(
            "compiler-lacks-ops",
            "warning",
            f"NeuroPilot 6's op table lacks {', '.join(names)}, so ncc-tflite will probably refuse it.",
            "Cut the model before those ops, or use --backend neuron-stable.",
        )


def check_layer_limits(file: ModelFile, support: OpSupport) -> Iterator[Finding]:
    """Check the layers against the hardware's limits, which a compiler may work around."""
    beyond: dict[str, list[Op]] = defaultdict(list)
    grouped = grouped_convolutions(file) if support.ungrouped else []
    for op in file.ops:
        pair = operands(file, op) if op.name in support.max_kernel else None
        if pair is None or any(len(tensor.shape) != 4 for tensor in pair):
            continue
        weights = pair[1]
        if max(size or 0 for size in weights.shape[1:3]) > support.max_kernel[op.name]:
            beyond[f"a kernel above {support.max_kernel[op.name]}"].append(op)
        elif op in grouped:
            beyond["groups"].append(op)
    if beyond:
        message = (
            f"Beyond the documented limits of {support.name}: {ClassifiedOps(dict(beyond), []).explained()}."
        )
        hint = "If the compiler refuses them, use smaller kernels, or decompose_grouped_conv2d_ops=True."
        yield Finding("op-limits", "info", message, hint)
