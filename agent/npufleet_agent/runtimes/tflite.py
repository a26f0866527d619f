"""TFLite, through `tflite_runtime` or `ai_edge_litert`, with or without an external delegate."""

from __future__ import annotations

import importlib
import sys
from operator import itemgetter
from typing import Any, Callable

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure
from npufleet_agent.layout import Layout, TensorSpec
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes.base import Arrays, Runtime
from npufleet_agent.runtimes.partitions import Node, partitions, read_nodes


def opener(plan: Message) -> type[TFLite]:
    importlib.import_module(plan["runtime"] + ".interpreter")
    return TFLite


class TFLite(Runtime):
    def __init__(self, path: str, plan: Message, layout: Layout) -> None:
        self._module = sys.modules[plan["runtime"] + ".interpreter"]
        self._path = path
        self._plan = plan
        self._layout = layout
        self._interpreter = self._open()
        # An external delegate is applied by the constructor. XNNPACK's partitions look the same, but
        # come with allocation, so they are not in this list.
        self._nodes = read_nodes(self._interpreter)
        self._resized = self._resize(self._interpreter)
        self._interpreter.allocate_tensors()
        self._inputs = _in_order(self._interpreter.get_input_details(), layout["inputs"])
        self._outputs = _in_order(self._interpreter.get_output_details(), layout["outputs"])
        self._shapes = [tuple(spec["shape"]) for spec in layout["inputs"]]

    def set_inputs(self, tensors: Arrays) -> None:
        shapes = [tensor.shape for tensor in tensors]
        if shapes != self._shapes:
            # Forgotten first, since a shape that the graph refuses leaves it unallocated.
            self._shapes = []
            for detail, shape in zip(self._inputs, shapes):
                self._interpreter.resize_tensor_input(detail["index"], shape)
            self._interpreter.allocate_tensors()
            self._shapes = shapes
        for detail, tensor in zip(self._inputs, tensors):
            self._interpreter.set_tensor(detail["index"], tensor)

    def invoke(self) -> None:
        self._interpreter.invoke()

    def outputs(self) -> Arrays:
        return [self._interpreter.get_tensor(detail["index"]) for detail in self._outputs]

    def placement(self) -> Message:
        if not self._plan.get("library"):
            return {"partitions": 0, "delegated": []}
        nodes = self._nodes_after_resize() if self._resized else self._nodes
        if nodes is None:
            return {}
        found = partitions(nodes)
        return {"partitions": len(found), "delegated": sorted(index for part in found for index in part)}

    def _delegate(self, library: str) -> Any:
        return self._module.load_delegate(library, self._plan.get("options") or {})

    def _open(self, **extra: Any) -> Any:
        library = self._plan.get("library")
        try:
            delegates = [self._delegate(sysroot.located(library))] if library else None
        except (OSError, ValueError, AttributeError) as fault:
            raise Failure(
                f"the delegate {library} did not load: {' '.join(str(fault).split())}",
                "Check that it was built for this BSP and this TFLite package.",
                "runtime",
            ) from None
        return self._module.Interpreter(
            model_path=self._path,
            experimental_delegates=delegates,
            num_threads=self._plan["threads"],
            **extra,
        )

    def _resize(self, interpreter: Any) -> bool:
        wanted = self._layout["inputs"]
        changes = [
            (detail["index"], tensor["shape"])
            for detail, tensor in zip(_in_order(interpreter.get_input_details(), wanted), wanted)
            if list(detail["shape"]) != list(tensor["shape"])
        ]
        for index, shape in changes:
            interpreter.resize_tensor_input(index, shape)
        return bool(changes)

    def _nodes_after_resize(self) -> list[Node] | None:
        """A resize applies all delegates anew, so only an interpreter without XNNPACK can tell."""
        try:
            resolver = self._module.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        except AttributeError:
            return None
        interpreter = self._open(experimental_op_resolver_type=resolver)
        self._resize(interpreter)
        interpreter.allocate_tensors()
        return read_nodes(interpreter)


def _in_order(details: list[Message], wanted: list[TensorSpec]) -> list[Message]:
    """A compiler may reorder or rename tensors: match them by name, else by shape, else keep the order."""
    keys: list[Callable[[Any], object]] = [itemgetter("name"), lambda tensor: tuple(tensor["shape"])]
    for key in keys:
        by_key = {key(detail): detail for detail in details}
        if len(by_key) == len(details) and {key(tensor) for tensor in wanted} == set(by_key):
            return [by_key[key(tensor)] for tensor in wanted]
    return details
