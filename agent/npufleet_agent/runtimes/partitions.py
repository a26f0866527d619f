"""Which of a TFLite graph's nodes a delegate took.

An interpreter lists every original node, and after them one node named DELEGATE per partition, with
only its input and output tensors. The nodes inside are found by walking back from the outputs.
"""

from __future__ import annotations

from typing import Any, NamedTuple


class Node(NamedTuple):
    name: str
    inputs: list[int]
    outputs: list[int]


def read_nodes(interpreter: Any) -> list[Node] | None:
    """None where this runtime lacks the private calls that list them."""
    try:
        native = interpreter._interpreter
        return [
            Node(native.NodeName(i), _indices(native.NodeInputs(i)), _indices(native.NodeOutputs(i)))
            for i in range(native.NumNodes())
        ]
    except AttributeError:
        return None


def partitions(nodes: list[Node]) -> list[set[int]]:
    """The indices of the original nodes in each partition."""
    producers = {
        tensor: index
        for index, node in enumerate(nodes)
        if node.name != "DELEGATE"
        for tensor in node.outputs
    }
    found = []
    for partition in (node for node in nodes if node.name == "DELEGATE"):
        inside: set[int] = set()
        border = set(partition.inputs)
        waiting = list(partition.outputs)
        while waiting:
            tensor = waiting.pop()
            index = producers.get(tensor)
            if index is not None and index not in inside and tensor not in border:
                inside.add(index)
                waiting.extend(nodes[index].inputs)
        found.append(inside)
    return found


def _indices(array: Any) -> list[int]:
    return [int(tensor) for tensor in array]
