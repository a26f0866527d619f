"""The simulated NPU, which the lab's libraries call in the process that loaded them.

It cannot execute a command stream. For a compiler's op it finds the source model, cuts out the ops
between the tensors of the same names, and runs those on the CPU.
"""

from __future__ import annotations

import ctypes
import os
import sys
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from itertools import takewhile
from typing import Any, NamedTuple

import graphs
import mdla
from lab_files import FOLDER, RefusalError, setting

_CONSTANT = 1
_Entry = ctypes.CFUNCTYPE(c_int, c_char_p, c_void_p, c_void_p)
# The libraries hold only the addresses of these.
_ATTACHED: list[Any] = []


class _TfLiteTensor(ctypes.Structure):
    """See delegate.c for this struct and the next."""

    _fields_ = (
        ("type", c_int),
        ("data", c_void_p),
        ("dims", POINTER(c_int)),
        ("quantization", c_int * 2),
        ("allocation_type", c_int),
        ("bytes", c_size_t),
        ("allocation", c_void_p),
        ("name", c_char_p),
        ("rest", c_void_p * 6),
    )

    def content(self) -> bytes:
        return ctypes.string_at(self.data, self.bytes)


class _TfLiteContext(ctypes.Structure):
    _fields_ = (("count", c_size_t), ("plan", c_void_p), ("tensors", POINTER(_TfLiteTensor)))


class _Port(ctypes.Structure):
    """See neuron.c for this struct and the next."""

    _fields_ = (
        ("size", c_uint64),
        ("padded_size", c_uint64),
        ("needed_size", c_uint64),
        ("dimensions", c_uint64 * 4),
        ("buffer", c_void_p),
    )


class _NeuronRuntime(ctypes.Structure):
    _fields_ = (("count", c_uint64 * 2), ("ports", _Port * 64 * 2))


class _CompiledOp(NamedTuple):
    """One op of a compiler's. `model` makes `outputs` from `known`, some of which earlier ops were fed."""

    model: Any
    fed: list[int]
    known: list[int]
    outputs: list[int]


class Chip:
    """The C libraries call these methods by name, each with two addresses."""

    def __init__(self) -> None:
        # By the address of a node's list of inputs, which stays when the runtime moves its nodes.
        self._jobs: dict[int, _CompiledOp] = {}
        self._seen: dict[int, bytes] = {}
        self._networks: dict[int, mdla.Network] = {}

    def prepare(self, context: int, node: int) -> None:
        tensors, key = _tensors(context), c_size_t.from_address(node).value
        _check_microcode(tensors)
        inputs, outputs = (_numbers(ints) for ints in (POINTER(c_int) * 2).from_address(node))
        # vela hands values from one of its ops to a later one in its scratch memory, unlisted.
        earlier = [index for job in takewhile(key.__ne__, self._jobs) for index in self._jobs[job].known]
        fed = [index for index in inputs if index >= 0 and tensors[index].allocation_type != _CONSTANT]
        found = []
        for graph in map(graphs.MainGraph, _sources(tensors)):
            in_source = {index: _index_in(graph, tensors[index]) for index in earlier + fed + outputs}
            known = [index for index in in_source if in_source[index] >= 0 and index not in outputs]
            if known and all(in_source[index] >= 0 for index in outputs):
                found.append(
                    (graph.cut([in_source[i] for i in known], [in_source[i] for i in outputs]), known)
                )
        if len(found) != 1:
            raise RefusalError(f"simulated NPU: it needs one source of this model, and has {len(found)}")
        cut, known = found[0]
        self._jobs[key] = _CompiledOp(graphs.interpreter(cut) if outputs else None, fed, known, outputs)

    def invoke(self, context: int, node: int) -> None:
        tensors, job = (
            _TfLiteContext.from_address(context).tensors,
            self._jobs[c_size_t.from_address(node).value],
        )
        self._seen.update({index: tensors[index].content() for index in job.fed if index in job.known})
        arrays = graphs.compute(job.model, [self._seen[index] for index in job.known]) if job.model else []
        for index, array in zip(job.outputs, arrays):
            ctypes.memmove(tensors[index].data, array.tobytes(), min(array.nbytes, tensors[index].bytes))

    def load_dla(self, runtime: int, path: int) -> None:
        network = self._networks[runtime] = mdla.Network(os.fsdecode(ctypes.string_at(path)))
        described = _NeuronRuntime.from_address(runtime)
        for side, arrays in enumerate((network.inputs, network.outputs)):
            described.count[side] = len(arrays)
            for index, array in enumerate(arrays):
                own, needed = mdla.padded(array), network.written(array) if side else array
                described.ports[side][index] = _Port(array.nbytes, own.nbytes, needed.nbytes, own.shape[-4:])

    def run_dla(self, runtime: int, spoil: int) -> None:
        network, (inputs, outputs) = self._networks[runtime], _NeuronRuntime.from_address(runtime).ports
        fed = [ctypes.string_at(port.buffer, port.size) for port in inputs[: len(network.inputs)]]
        for port, data in zip(outputs, network.run(fed, ctypes.string_at(spoil).decode())):
            ctypes.memmove(port.buffer, data, len(data))


def attach(slot: int) -> None:
    """Write the address of a new chip's entry point to `slot`."""
    chip = Chip()

    def enter(step: bytes, first: int, second: int) -> int:
        try:
            getattr(chip, step.decode())(first, second)
        except Exception as fault:  # No exception may unwind through the C library.
            print(fault if isinstance(fault, RefusalError) else f"simulated NPU: {fault!r}", file=sys.stderr)
            return 1
        return 0

    _ATTACHED.append(_Entry(enter))
    c_void_p.from_address(slot).value = ctypes.cast(_ATTACHED[-1], c_void_p).value


def _numbers(ints: Any) -> list[int]:
    return list(ints[1 : 1 + ints[0]]) if ints else []


def _tensors(context: int) -> list[Any]:
    found = _TfLiteContext.from_address(context)
    return [found.tensors[index] for index in range(found.count)]


def _index_in(graph: graphs.MainGraph, tensor: Any) -> int:
    """The index in `graph` of the tensor of that name and shape, or -1."""
    wanted = ((tensor.name or b"").decode(errors="replace"), _numbers(tensor.dims))
    return next((index for index, pair in enumerate(zip(graph.names, graph.shapes)) if pair == wanted), -1)


def _check_microcode(tensors: list[Any]) -> None:
    """Patch levels may differ, as they have been seen to on a board."""
    driver = setting("neutron_version") + "-lab"
    name = graphs.VERSION_TENSOR.encode()
    for converter in (tensor.content().decode() for tensor in tensors if tensor.name == name):
        if converter.split(".")[:2] != driver.split(".")[:2]:
            raise RefusalError(
                f"Microcode version mismatch! Neutron Driver is {driver} but model converted with {converter}"
            )


def _sources(tensors: list[Any]) -> set[bytes]:
    carried = {tensor.content() for tensor in tensors if tensor.name == graphs.SOURCE_TENSOR.encode()}
    return carried or {path.read_bytes() for path in (FOLDER / "sources").glob("*")}
