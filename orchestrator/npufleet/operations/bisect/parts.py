"""A model's ops in running order, the CPU's value of each tensor, and files of any few of the ops."""

from __future__ import annotations

import graphlib
import heapq
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from npufleet.conversion.repairs.reference import run_reference
from npufleet.errors import ModelError
from npufleet.models import Model, ModelFile, Op, read_model
from npufleet.models.cutting import Cutter, varying_tensors, window_edges
from npufleet.models.graph import NUMBER_TYPES, Tensor, producers
from npufleet.models.layout import LAYOUT_FORMAT
from npufleet_agent.layout import Layout, TensorSpec

# Arrays by their tensors' indices.
Values = dict[int, Any]


@dataclass(frozen=True)
class CutModel:
    """A part as a model of its own, with the arrays to feed it. `outputs` are the original's tensors."""

    model: Model
    fed: list[Any]
    outputs: Sequence[Tensor]


class ModelParts:
    """`ops` are those that lead from an input to an output. Those that only compute weights go with them."""

    def __init__(self, file: ModelFile, fed: Sequence[Any], scratch: Path) -> None:
        self.file, self._scratch, self._cutter = file, scratch, Cutter(file)
        self.ops = _running_order(file)
        places = {tensor: place for place, op in enumerate(self.ops) for tensor in op.outputs if tensor >= 0}
        self.parents = [sorted({places[read] for read in op.inputs if read in places}) for op in self.ops]
        self._read = {tensor for op in self.ops for tensor in op.inputs} | {one.index for one in file.outputs}
        self.values: Values = {tensor.index: array for tensor, array in zip(file.inputs, fed, strict=True)}
        # Why this computer's CPU gave no values, if it did not. Zeros then stand in for them.
        self.no_reference: str | None = None
        made = self.outputs_of(range(len(self.ops)))
        try:
            self.values |= self._on_cpu(file.path, fed, made, made)
        except ModelError as fault:
            self.no_reference = fault.message
            self.values |= {tensor.index: _zeros(tensor) for tensor in made}

    def outputs_of(self, places: Iterable[int]) -> list[Tensor]:
        made = (tensor for place in places for tensor in self.ops[place].outputs)
        return [self.file.tensors[tensor] for tensor in made if tensor >= 0 and tensor in self._read]

    def frontier(self, places: Collection[int]) -> list[Tensor]:
        """What these ops hand to the rest of a prefix's model. A window gives only its last op's outputs."""
        if len(places) <= max(places):
            return self.outputs_of([max(places)])
        return window_edges(self.file, {self.ops[place].index for place in places})[1]

    def cut(
        self, path: Path, places: Iterable[int], outputs: Sequence[Tensor], values: Mapping[int, Any]
    ) -> CutModel:
        """Write the ops that make `outputs`. What they read from other ops is fed from `values`."""
        edges = window_edges(self.file, {self.ops[place].index for place in places})[0]
        inner = [tensor for tensor in edges if tensor not in self.file.inputs]
        self._cutter.write(path, outputs, inner, {tensor: values[tensor.index] for tensor in inner})
        file = read_model(path)
        own = [tensor for tensor in self.file.inputs if tensor in edges]
        if len(inner) + len(own) != len(file.inputs):
            # The body of an If or a Loop reads an input that its node does not list.
            own = [tensor for tensor in self.file.inputs if tensor.name in {one.name for one in file.inputs}]
        inputs = [*inner, *own]
        layout: Layout = {
            "format": LAYOUT_FORMAT,
            "task": "raw",
            "family": "raw",
            "inputs": list(map(self._spec, inputs)),
            "outputs": list(map(self._spec, outputs)),
            "image": None,
            "head": None,
        }
        if file.stateful:
            layout["stateful"] = True
        return CutModel(Model(file, file, layout, (), (), {}), [values[one.index] for one in inputs], outputs)

    def each_alone(self, places: Iterable[int], values: Mapping[int, Any]) -> Values:
        """What the CPU makes of `values` with each of these ops alone. Ops that are apart share one run."""
        groups: list[set[int]] = []
        for place in sorted(places):
            group = next((group for group in groups if group.isdisjoint(self.parents[place])), None)
            groups.append({place}) if group is None else group.add(place)
        found: Values = {}
        for group in groups:
            path = self._scratch / f"alone.{self.file.format}"
            cut = self.cut(path, group, self.outputs_of(sorted(group)), values)
            found |= self._on_cpu(path, cut.fed, cut.model.file.outputs, cut.outputs)
        return found

    def _on_cpu(
        self, path: Path, fed: Sequence[Any], wanted: Sequence[Tensor], known_as: Sequence[Tensor]
    ) -> Values:
        keys: Any = [tensor.name if self.file.format == "onnx" else tensor.index for tensor in wanted]
        arrays = run_reference(path, fed, keys, self._scratch).values
        return {tensor.index: array for tensor, array in zip(known_as, arrays, strict=True)}

    def _spec(self, tensor: Tensor) -> TensorSpec:
        array = self.values[tensor.index]
        return TensorSpec(
            name=tensor.name,
            shape=list(array.shape),
            dtype=array.dtype.name,
            scale=tensor.scale,
            zero_point=tensor.zero_point,
        )


def _zeros(tensor: Tensor) -> Any:
    dtype = tensor.dtype if tensor.dtype in NUMBER_TYPES else "float32"
    return np.zeros([size or 1 for size in tensor.shape], dtype)


def _running_order(file: ModelFile) -> list[Op]:
    """The file's own order, but for an ONNX file whose exporter left its nodes unsorted."""
    made_by, varying = producers(file), varying_tensors(file)
    needs: dict[int, list[int]] = {}
    waiting = [made_by[one.index].index for one in file.outputs if one.index in varying & made_by.keys()]
    while waiting:
        if (index := waiting.pop()) not in needs:
            reads = file.ops[index].inputs
            needs[index] = [made_by[read].index for read in reads if read in made_by and read in varying]
            waiting += needs[index]
    sorter, ready, order = graphlib.TopologicalSorter(needs), list[int](), []
    sorter.prepare()
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        order.append(file.ops[heapq.heappop(ready)])
        sorter.done(order[-1].index)
    return order
