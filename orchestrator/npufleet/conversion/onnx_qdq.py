"""Takes the quantization out of an ONNX model in QDQ form, which leaves a float model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph

_KEEPING_SIGNS = ("MaxPool", "AveragePool", "GlobalAveragePool", "Flatten", "Reshape", "Transpose")


def remove_qdq(graph: OnnxGraph) -> int:
    """Store the weights as floats, and drop each pair of QuantizeLinear and DequantizeLinear. Count both."""
    from onnx import helper, numpy_helper

    body = graph.model.graph
    constants = {tensor.name: tensor for tensor in body.initializer}
    quantizers = {node.output[0]: node for node in body.node if node.op_type == "QuantizeLinear"}
    removed = 0
    never_negative: set[str] = set()
    for node in list(body.node):
        if node.op_type in _KEEPING_SIGNS and node.input[0] in never_negative:
            never_negative.update(node.output)
        if node.op_type != "DequantizeLinear" or not all(name in constants for name in node.input[1:]):
            continue
        scale, *rest = (numpy_helper.to_array(constants[name]) for name in node.input[1:])
        zero = rest[0] if rest else np.zeros((), np.uint8)
        if node.input[0] in constants:
            stored = numpy_helper.to_array(constants[node.input[0]]).astype(np.float64)
            axis = next((entry.i for entry in node.attribute if entry.name == "axis"), 1)
            shape = [-1 if scale.size > 1 and own == axis % stored.ndim else 1 for own in range(stored.ndim)]
            real = (stored - zero.reshape(shape)) * scale.reshape(shape)
            body.initializer.append(numpy_helper.from_array(real.astype(np.float32), node.output[0]))
            body.node.remove(node)
        elif node.input[0] in quantizers:
            # Quantizers drop a ReLU where the range itself starts at zero.
            clips = zero.dtype.kind in "iu" and bool((zero == np.iinfo(zero.dtype).min).all())
            real_input = quantizers[node.input[0]].input[0]
            kind = "Relu" if clips and real_input not in never_negative else "Identity"
            node.CopyFrom(helper.make_node(kind, [real_input], node.output))
            never_negative.update(node.output if clips else ())
        else:
            continue
        removed += 1
    graph.prune()
    return removed
