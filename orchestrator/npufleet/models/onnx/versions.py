"""Lowers an ONNX model's opset and IR version, where nothing in it needs the newer ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import onnx
from onnx import helper, numpy_helper

from npufleet.models.onnx.edit import OnnxGraph, subgraphs

# At 13, Softmax and others changed their meaning but kept their form, so no check here would notice.
_OLDEST_OPSET = 13
_OLDEST_IR = 7
_IR_WITH_FUNCTIONS = 8
_STANDARD = ("", "ai.onnx")


def lower_opset(graph: OnnxGraph, opset: int) -> bool:
    """Declare an older opset. False, with nothing changed, if a node needs a newer one.

    onnx's own converter lacks the way down for common ops, such as Split and Resize.
    """
    lowered = graph.copy()
    model = lowered.model
    entry = next((entry for entry in model.opset_import if entry.domain in _STANDARD), None)
    if entry is None or not _OLDEST_OPSET <= opset < entry.version or model.functions:
        return False
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t for node in model.graph.node if node.op_type == "Constant"
    }
    try:
        if not all(_lower_node(node, entry.version, opset, constants) for node in _nodes(model.graph)):
            return False
        entry.version = opset
        lowered.prune()
        onnx.checker.check_model(model, full_check=True)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    graph.model = model
    return True


def lower_ir_version(graph: OnnxGraph) -> bool:
    """Declare the oldest IR version that has the model's opsets. False if that is no lower."""
    model = graph.model
    used = {"", *(node.domain for node in _nodes(model.graph))}
    opsets = [entry for entry in model.opset_import if model.functions or entry.domain in {*used, *_STANDARD}]
    needed = max(
        helper.find_min_ir_version_for(opsets, ignore_unknown=True),
        _IR_WITH_FUNCTIONS if model.functions else _OLDEST_IR,
    )
    if needed >= model.ir_version:
        return False
    model.ir_version = needed
    for unused in [entry for entry in model.opset_import if entry not in opsets]:
        model.opset_import.remove(unused)
    return True


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for body in subgraphs(node):
            yield from _nodes(body)


def _lower_node(
    node: onnx.NodeProto, now: int, opset: int, constants: Mapping[str, onnx.TensorProto]
) -> bool:
    """Rewrite a node in its older form. Most new versions of an op only add types, or optional attributes."""
    if node.domain not in _STANDARD:
        return True
    new, old = onnx.defs.get_schema(node.op_type, now), onnx.defs.get_schema(node.op_type, opset)
    if new.since_version == old.since_version:
        return True
    for attribute in list(node.attribute):
        if attribute.name in old.attributes:
            continue
        default = new.attributes[attribute.name].default_value if attribute.name in new.attributes else None
        # Without num_outputs, an older Split makes equal parts too; the checker refuses unequal ones.
        idle = attribute.name == "num_outputs" or (
            default is not None and default.type and _value(default) == _value(attribute)
        )
        if not idle:
            return False
        node.attribute.remove(attribute)
    if "axes" in old.attributes and "axes" not in new.attributes and len(node.input) == 2:
        if node.input[1] not in constants or not constants[node.input[1]].data_type:
            return False
        axes = numpy_helper.to_array(constants[node.input.pop()]).ravel().tolist()
        node.attribute.extend([helper.make_attribute("axes", axes)] if axes else [])
    shared = (set(old.attributes) & set(new.attributes)) - {attribute.name for attribute in node.attribute}
    return all(old.attributes[name].default_value == new.attributes[name].default_value for name in shared)


def _value(attribute: onnx.AttributeProto) -> object:
    return helper.get_attribute_value(attribute)
