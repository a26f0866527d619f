"""Writes parts of a model as models of their own, whatever its format."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from npufleet.errors import ModelError, suggestion
from npufleet.models.graph import ModelFile, Tensor, downstream, producers
from npufleet.models.tflite.edit import TfliteGraph

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


class Cutter:
    """Reads a model once, and writes any number of its parts. Tensors are those of `file`."""

    def __init__(self, file: ModelFile) -> None:
        self._graph = open_graph(file)
        if not isinstance(self._graph, TfliteGraph):
            self._graph.infer_types()

    def write(
        self,
        path: Path,
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor] = (),
        examples: Mapping[Tensor, NDArray[Any]] | None = None,
    ) -> None:
        """Write what computes `outputs`, with no labels or preprocessing.

        The part's inputs are `inputs`, then those of the model's own that it still reads. `examples` are
        values from a run, which give the type and shape of tensors for which the file states none.
        """
        part = self._graph.copy()
        part.drop_description()
        if isinstance(part, TfliteGraph):
            for tensor, example in (examples or {}).items():
                part.tensors[tensor.index].shape = list(example.shape)
                part.tensors[tensor.index].shapeSignature = None
            part.cut([tensor.index for tensor in outputs], [tensor.index for tensor in inputs])
        else:
            for tensor, example in (examples or {}).items():
                part.declare(tensor.name, example)
            part.cut([tensor.name for tensor in outputs], [tensor.name for tensor in inputs])
        part.save(path)


def open_graph(file: ModelFile) -> TfliteGraph | OnnxGraph:
    if file.compiled_for:
        cause = f"is compiled for {file.compiled_for}, so its ops cannot be changed"
        raise ModelError(file.path, cause, "Name the file that was given to the compiler.")
    if file.format == "tflite":
        return TfliteGraph.load(file.path)
    from npufleet.models.onnx.edit import OnnxGraph

    return OnnxGraph.load(file.path)


def window_edges(file: ModelFile, ops: Collection[int]) -> tuple[list[Tensor], list[Tensor]]:
    """The inputs and outputs of the ops with these indices. Weights, also computed ones, are not inputs."""
    inside = [file.ops[index] for index in sorted(ops)]
    made = [tensor for op in inside for tensor in op.outputs if tensor >= 0]
    fed = varying_tensors(file).difference(made)
    inputs = dict.fromkeys(tensor for op in inside for tensor in op.inputs if tensor in fed)
    wanted = {tensor for op in file.ops if op.index not in ops for tensor in op.inputs}
    wanted.update(tensor.index for tensor in file.outputs)
    return [file.tensors[index] for index in inputs], [
        file.tensors[index] for index in made if index in wanted
    ]


def varying_tensors(file: ModelFile) -> set[int]:
    """The indices of the tensors that depend on the model's inputs."""
    return downstream(file, (tensor.index for tensor in file.inputs))


def computed_tensor(file: ModelFile, name: str) -> Tensor:
    """The tensor of this name, which an op must compute from the model's inputs."""
    varying = varying_tensors(file)
    computed = [file.tensors[index] for index in producers(file) if index in varying]
    found = [tensor for tensor in computed if tensor.name == name]
    if len(found) == 1:
        return found[0]
    if found:
        raise ModelError(file.path, f"has {len(found)} tensors named {name!r}", "Cut at a neighbour.")
    if any(tensor.name == name for tensor in file.tensors):
        raise ModelError(file.path, f"{name!r} is an input or a constant", "Name the output of an op.")
    hint = suggestion(name, (tensor.name for tensor in computed))
    raise ModelError(
        file.path, f"has no tensor named {name!r}", hint or "A viewer such as Netron shows the names."
    )
