"""The likely causes of an accelerator's being no faster than the CPU."""

from __future__ import annotations

from npufleet.models import ModelFile
from npufleet.models.checks.graph import arithmetic, listed, operands
from npufleet.results.records import Npu

# Under this, handing a job to a driver is a large part of the time.
_SMALL_MODEL_MS = 2.0


def likely_causes(npu: Npu | None, source: ModelFile | None, cpu_ms: float | None) -> list[str]:
    causes = []
    if npu and npu.partitions and npu.partitions > 1:
        causes.append(f"each of its {npu.partitions} partitions costs a hand-over to the CPU and back")
    if npu and npu.split and source:
        left = (source.ops[op.index] for op in npu.split.cpu_ops if op.index is not None)
        if heavy := [op for op in left if operands(source, op)]:
            causes.append(f"the CPU still runs {listed(heavy)}")
    is_npu = npu and npu.verdict in ("proven", "delegated")
    if is_npu and source and (kind := arithmetic(source)) not in ("integer", None):
        causes.append(f"its arithmetic is {kind}, and an NPU is built for integers")
    if cpu_ms and cpu_ms < _SMALL_MODEL_MS:
        causes.append("the model is so small that starting a job may take longer than the work")
    return causes
