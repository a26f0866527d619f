"""Replaces MediaTek's own sigmoid with builtin ops, which every runtime and compiler knows."""

from __future__ import annotations

from npufleet.conversion.repairs.job import RepairJob
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.text.words import plural

# For each type, the scale and zero point that the builtin LOGISTIC must write, and its version.
_LOGISTIC = {
    "float32": (None, 1),
    "uint8": ((1 / 256, 0), 1),
    "int8": ((1 / 256, -128), 2),
    "int16": ((1 / 32768, 0), 3),
}


def replace(job: RepairJob, graph: TfliteGraph) -> str | None:
    """No definition of MTKEXT_LOGISTIC is public. It is taken for a sigmoid with any output scale."""
    count = 0
    for op in graph.ops_named("MTKEXT_LOGISTIC"):
        if (len(op.inputs), len(op.outputs)) != (1, 1):
            continue
        (result,), dtype = op.outputs, graph.dtype(op.inputs[0])
        if dtype not in _LOGISTIC or dtype != graph.dtype(result):
            continue
        quantization, version = _LOGISTIC[dtype]
        sigmoid, rescaling = result, []
        if graph.quantization(result) != quantization:
            name, shape = f"{graph.name(result)}/sigmoid", graph.tensors[result].shape
            sigmoid = graph.add_tensor(name, shape, dtype, quantization)
            rescaling = [graph.new_op("QUANTIZE", [sigmoid], [result], 2 if dtype == "int16" else 1)]
        graph.replace_op(op, [graph.new_op("LOGISTIC", op.inputs, [sigmoid], version), *rescaling])
        count += 1
    if not count:
        return None
    job.exact = False
    return f"Replaced {plural(count, 'MTKEXT_LOGISTIC op')} with the builtin LOGISTIC, at the same scales."
