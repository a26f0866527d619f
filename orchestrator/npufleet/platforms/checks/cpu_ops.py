"""Lists the ops that stay on the CPU beside an accelerator, and the partitions that they leave it."""

from __future__ import annotations

from collections.abc import Collection

from npufleet.models import ModelFile
from npufleet.models.checks.graph import partition_ops
from npufleet.models.graph import producers
from npufleet.platforms.checks.ops import classify_ops
from npufleet.platforms.op_support import OpSupport
from npufleet.results.records import CpuOp, Split


def split_of(
    file: ModelFile,
    on_cpu: Collection[int],
    *,
    source: ModelFile | None = None,
    support: OpSupport | None = None,
    bsp: str | None = None,
) -> Split | None:
    """`on_cpu` are indices in `file`. A compiled file's ops are found in `source` by their outputs."""
    if not on_cpu:
        return None
    plain = source if file.compiled_for else file
    refused = classify_ops(plain, support, bsp).refused if plain and support and support.ops else {}
    reasons = {op.index: reason for reason, ops in refused.items() for op in ops}
    by_output = {plain.tensors[made].name: op.index for made, op in producers(plain).items()} if plain else {}
    listed = []
    for op in (file.ops[index] for index in sorted(on_cpu)):
        output = next((file.tensors[made] for made in op.outputs if made >= 0), None)
        name, shape = (output.name, output.shape) if output else (None, None)
        index = by_output.get(name or "") if file.compiled_for else op.index
        listed.append(CpuOp(index, op.name, name, shape, None if index is None else reasons.get(index)))
    return Split(None if file.compiled_for else partition_ops(file, on_cpu), tuple(listed))
