"""Edits an .onnx file's main graph. Import this module only where it is used: `onnx` is slow to import."""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from npufleet.errors import ModelError
from npufleet.local_paths import write_file
from npufleet.models.graph import Tensor

# Folding these would undo the weights' quantization, or freeze what should differ from run to run.
_NEVER_FOLDED = ("DequantizeLinear", "QuantizeLinear", "Random", "Bernoulli", "Multinomial")


class OnnxGraph:
    """A model in memory, with its nodes in running order. Tensors go by their names."""

    def __init__(self, model: onnx.ModelProto, path: Path) -> None:
        self.model = model
        self.path = path

    @classmethod
    def load(cls, path: Path) -> OnnxGraph:
        """Read a file and sort its nodes, which some exporters leave out of order."""
        graph = cls(onnx.load(path, format="protobuf"), path)
        graph._sort()
        return graph

    def copy(self) -> OnnxGraph:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        return OnnxGraph(model, self.path)

    def save(self, path: Path) -> None:
        write_file(path, self.model.SerializeToString())

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """The inputs that must be fed. Old files list their weights as inputs too."""
        weights = {tensor.name for tensor in self.model.graph.initializer}
        return [value for value in self.model.graph.input if value.name not in weights]

    def infer_types(self) -> None:
        """Note the type and shape of each tensor, as far as ONNX's shape inference can tell."""
        try:
            self.model = onnx.shape_inference.infer_shapes(self.model, data_prop=True)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ModelError(self.path, f"its shapes do not fit together: {error}") from error

    def declare(self, name: str, example: NDArray[Any]) -> None:
        """Give a tensor the type and shape that it had in a run, where inference cannot tell them."""
        kind = helper.np_dtype_to_tensor_dtype(example.dtype)
        others = [value for value in self.model.graph.value_info if value.name != name]
        _fill(
            self.model.graph.value_info, [*others, helper.make_tensor_value_info(name, kind, example.shape)]
        )

    def cut(self, outputs: Sequence[str], inputs: Sequence[str] = ()) -> None:
        """Keep only what computes `outputs`. `inputs` are fed from outside, ahead of the model's own.

        The new edges have the types that `infer_types` or `declare` gave them.
        """
        graph = self.model.graph
        known = self._known_values()
        if untyped := [name for name in inputs if name not in known]:
            raise ModelError(self.path, f"the type of {untyped[0]!r} is not known, so it cannot be an input")
        own = [value for value in graph.input if value.name not in inputs]
        self.set_outputs(outputs)
        _fill(graph.input, [*(known[name] for name in inputs), *own])
        read = self.prune()
        _keep(graph.input, {*inputs, *read})

    def set_outputs(self, names: Sequence[str]) -> None:
        known = self._known_values()
        _fill(self.model.graph.output, [known.get(name, onnx.ValueInfoProto(name=name)) for name in names])

    def constant(self, name: str) -> NDArray[Any] | None:
        graph = self.model.graph
        stored = [tensor for tensor in graph.initializer if tensor.name == name]
        stored += [
            node.attribute[0].t for node in graph.node if node.op_type == "Constant" and name in node.output
        ]
        return numpy_helper.to_array(stored[0]) if stored and stored[0].data_type else None

    def real_values(self, tensor: Tensor) -> NDArray[Any] | None:
        """The real numbers that one of the file's constants stands for, also behind a DequantizeLinear."""
        node = next((node for node in self.model.graph.node if tensor.name in node.output), None)
        if node is None or node.op_type != "DequantizeLinear":
            return self.constant(tensor.name)
        values, scale, *zero = map(self.constant, filter(None, node.input))
        if values is None or scale is None or scale.size != 1:
            return None
        real: NDArray[Any] = (
            values.astype(np.float64) - (zero[0] if zero and zero[0] is not None else 0)
        ) * scale
        return real

    def drop_description(self) -> None:
        """Forget the labels and preprocessing, which are not true of a part of the model."""
        del self.model.metadata_props[:]

    def prune(self) -> set[str]:
        """Drop the nodes and weights that no output needs, and return the names of what is needed."""
        graph = self.model.graph
        fed = {value.name for value in self.inputs}
        needed = {value.name for value in graph.output}
        for index in reversed(range(len(graph.node))):
            node = graph.node[index]
            if any(name in needed and name not in fed for name in node.output):
                needed.update(_reads(node))
                # A tensor has one source, so a sibling that is now fed from outside is set aside.
                node.output[:] = [f"{name}/unused" if name in fed else name for name in node.output]
            else:
                del graph.node[index]
        _keep(graph.initializer, needed)
        _keep(graph.input, needed | fed)
        _keep(graph.value_info, needed - fed - {value.name for value in graph.output})
        return needed

    def widen_float16(self) -> bool:
        """Turn every float16 tensor into float32, the edges too. False if there was none."""
        return _widen(self.model.graph)

    def fix_shapes(self, shapes: Mapping[str, Sequence[int]]) -> None:
        """Give the inputs these shapes, and put constants in place of the nodes that computed shapes."""
        graph = self.model.graph
        for value in self.inputs:
            if value.name in shapes:
                kind = value.type.tensor_type.elem_type
                value.CopyFrom(helper.make_tensor_value_info(value.name, kind, shapes[value.name]))
        del graph.value_info[:]
        stated = {value.name: value.type.tensor_type.shape.SerializeToString() for value in graph.output}
        for value in graph.output:
            value.type.tensor_type.ClearField("shape")
        # Weights need not be listed as inputs from IR 4 on, and those that are count as changeable.
        _keep(graph.input, {value.name for value in self.inputs})
        self.model.ir_version = max(self.model.ir_version, 4)
        self.infer_types()
        while self._fold_constants():
            self.prune()
            self.infer_types()
        for value in self.model.graph.output:
            if not value.type.tensor_type.HasField("shape"):
                value.type.tensor_type.shape.MergeFromString(stated[value.name])

    def _known_values(self) -> dict[str, onnx.ValueInfoProto]:
        graph = self.model.graph
        values = (*graph.output, *graph.input, *graph.value_info)
        return {value.name: value for value in values if value.type.WhichOneof("value")}

    def _sort(self) -> None:
        nodes = list(self.model.graph.node)
        made_by = {name: index for index, node in enumerate(nodes) for name in node.output if name}
        sorter = graphlib.TopologicalSorter(
            {
                index: {made_by[name] for name in _reads(node) if name in made_by}
                for index, node in enumerate(nodes)
            }
        )
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            raise ModelError(
                self.path, "its nodes feed each other in a circle", "Export it again."
            ) from error
        # Always taking the earliest that is ready leaves a sorted graph as it is.
        order: list[int] = []
        ready: list[int] = []
        while sorter.is_active():
            for index in sorter.get_ready():
                heapq.heappush(ready, index)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        if order != sorted(order):
            _fill(self.model.graph.node, [nodes[index] for index in order])

    def _fold_constants(self) -> bool:
        graph, known = self.model.graph, self._known_values()
        constants = {tensor.name: tensor for tensor in graph.initializer}
        outputs = {value.name for value in graph.output}
        folded = []
        for index, node in enumerate(graph.node):
            if node.op_type.startswith(_NEVER_FOLDED) or outputs.intersection(node.output):
                continue
            if node.op_type in ("Shape", "Size") and (shape := _fixed_shape(known.get(node.input[0]))):
                feeds = {node.input[0]: np.broadcast_to(np.float32(0), shape)}
            elif all(name in constants for name in _reads(node)):
                feeds = {name: numpy_helper.to_array(constants[name]) for name in _reads(node)}
            else:
                continue
            if (results := self._evaluate(node, feeds)) is not None:
                constants.update((tensor.name, tensor) for tensor in results)
                graph.initializer.extend(results)
                folded.append(index)
        for index in reversed(folded):
            del graph.node[index]
        return bool(folded)

    def _evaluate(self, node: onnx.NodeProto, feeds: dict[str, Any]) -> list[TensorProto] | None:
        from onnx.reference import ReferenceEvaluator

        opsets = {entry.domain: entry.version for entry in self.model.opset_import}
        inputs, outputs = (
            [onnx.ValueInfoProto(name=name) for name in names] for names in (feeds, node.output)
        )
        try:
            results = ReferenceEvaluator(helper.make_graph([node], "node", inputs, outputs), opsets).run(
                None, feeds
            )
            return list(map(numpy_helper.from_array, map(np.asarray, results), node.output))
        except Exception:  # The evaluator lacks some ops, and has no common error. Such a node stays.
            return None


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    """The bodies of an If, a Loop or a Scan."""
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _reads(node: onnx.NodeProto) -> set[str]:
    """A node's inputs, and what its bodies take from the graph around them."""
    names = set(node.input)
    for body in subgraphs(node):
        own = {name for inner in body.node for name in inner.output}
        own.update(value.name for values in (body.input, body.initializer) for value in values)
        names |= {value.name for value in body.output}.union(*map(_reads, body.node)) - own
    return names - {""}


def _fixed_shape(value: onnx.ValueInfoProto | None) -> list[int] | None:
    sizes = [dim.dim_value for dim in value.type.tensor_type.shape.dim] if value else []
    return sizes if sizes and min(sizes) > 0 else None


def _fill(field: Any, items: Iterable[Any]) -> None:
    copies = [type(item).FromString(item.SerializeToString()) for item in items]
    del field[:]
    field.extend(copies)


def _keep(field: Any, names: set[str]) -> None:
    for index in reversed(range(len(field))):
        if field[index].name not in names:
            del field[index]


def _widen(graph: onnx.GraphProto) -> bool:
    changed = False
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f4"), tensor.name))
            changed = True
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type, changed = TensorProto.FLOAT, True
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == TensorProto.FLOAT16:
            attribute.i, changed = TensorProto.FLOAT, True
    bodies = [_widen(body) for node in graph.node for body in subgraphs(node)]
    return changed or any(bodies)
