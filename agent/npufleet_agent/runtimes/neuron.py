"""MediaTek's Neuron Runtime through its C API, as NeuroPilot 6 declares it in RuntimeV2.h."""

from __future__ import annotations

import contextlib
import ctypes
import os
from ctypes import POINTER, byref, c_int, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure
from npufleet_agent.layout import Layout
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.runtimes.dla import Dla, Form, forms

_THREADS, _BACKLOG = 1, 2048
_NO_DESCRIPTOR = -1
_STATUSES = {
    1: "out of memory",
    2: "incomplete",
    3: "null",
    4: "bad data",
    5: "bad state",
    6: "runtime error",
}


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("buffer", c_void_p),
        ("length", c_size_t),
        ("fd", c_int),
        ("offset", c_int),
        ("reserved1", c_uint32),
        ("reserved2", c_uint64),
        ("reserved3", c_uint64),
    )


class _Request(ctypes.Structure):
    _fields_ = (("inputs", POINTER(_Buffer)), ("outputs", POINTER(_Buffer)))


class _QoSOptions(ctypes.Structure):
    _fields_ = (
        ("preference", c_int),
        ("priority", c_int),
        ("boost", c_uint8),
        ("max_boost", c_uint8),
        ("min_boost", c_uint8),
        ("deadline", c_uint16),
        ("abort_time", c_uint16),
        ("delayed_power_off", c_int),
        ("power_policy", c_int),
        ("application_type", c_int),
        ("profiled", c_void_p),
    )


class _Buffers:
    def __init__(self, tensor_forms: list[Form]) -> None:
        self.forms = tensor_forms
        self.memory = [ctypes.create_string_buffer(form.size) for form in tensor_forms]
        described = [_Buffer(ctypes.addressof(block), len(block), _NO_DESCRIPTOR) for block in self.memory]
        self.array = (_Buffer * len(described))(*described)


def opener(plan: Message) -> type[Neuron]:
    return Neuron


class Neuron(Dla):
    def __init__(self, path: str, plan: Message, layout: Layout) -> None:
        try:
            self._library = ctypes.CDLL(sysroot.located(plan["library"]))
        except OSError as fault:
            raise Failure(f"the Neuron Runtime did not load: {fault}", code="runtime") from None
        self._layout = layout
        self._handle = c_void_p()
        self._ran = False
        self._call("create", os.fsencode(path), c_size_t(_THREADS), byref(self._handle), c_size_t(_BACKLOG))
        # The boost of MediaTek's own benchmark and filter. A runtime that refuses it still works.
        with contextlib.suppress(Failure, AttributeError):
            self._call("setQoSOption", self._handle, byref(_QoSOptions(boost=100, delayed_power_off=-1)))
        self._inputs = _Buffers(forms("input", layout["inputs"], self._sizes("Input")))
        self._outputs = _Buffers(forms("output", layout["outputs"], self._sizes("Output")))

    def set_inputs(self, tensors: Arrays) -> None:
        for memory, form, tensor in zip(self._inputs.memory, self._inputs.forms, tensors):
            ctypes.memmove(memory, form.pack(tensor), form.size)

    def invoke(self) -> None:
        try:
            self._run()
        except Failure:
            # The API does not say whether the model was compiled with --suppress-output.
            if self._ran or not self._pad_outputs():
                raise
            self._run()
        self._ran = True

    def outputs(self) -> Arrays:
        return [form.unpack(memory) for form, memory in zip(self._outputs.forms, self._outputs.memory)]

    def _run(self) -> None:
        self._call("run", self._handle, _Request(self._inputs.array, self._outputs.array))

    def _pad_outputs(self) -> bool:
        sizes = self._sizes("Output", "PaddedSize")
        if sizes == [form.size for form in self._outputs.forms]:
            return False
        dimensions = [(c_uint32 * 4)() for _ in sizes]
        for index, found in enumerate(dimensions):
            self._call("getOutputPaddedDimensions", self._handle, c_uint64(index), byref(found))
        told = [list(found) for found in dimensions]
        self._outputs = _Buffers(forms("output", self._layout["outputs"], sizes, True, told))
        return True

    def _sizes(self, side: str, kind: str = "Size") -> list[int]:
        count = self._number(f"get{side}Number")
        return [self._number(f"get{side}{kind}", c_uint64(index)) for index in range(count)]

    def _number(self, name: str, *arguments: Any) -> int:
        number = c_size_t()
        self._call(name, self._handle, *arguments, byref(number))
        return number.value

    def _call(self, name: str, *arguments: Any) -> None:
        status = getattr(self._library, "NeuronRuntimeV2_" + name)(*arguments)
        if status:
            raise Failure(
                f"NeuronRuntimeV2_{name} returned {status} ({_STATUSES.get(status, 'unknown')})",
                "A .dla must be compiled for this board's MDLA, by the runtime's own major version.",
                "runtime",
            )
