"""What a compiler left in its output about itself and the NPU that it compiled for."""

from __future__ import annotations

import mmap
import re
import struct
from dataclasses import dataclass

from npufleet.models.graph import ModelFile
from npufleet.models.tflite.fields import (
    BufferField,
    ModelField,
    SubGraphField,
    TensorField,
)
from npufleet.models.tflite.flatbuffer import FlatBufferError, FlatTable

# Each stands for a compiled part of the graph.
COMPILED_OPS = ("ethos-u", "NeutronGraph", "NeutronOp")

_ETHOS_PRODUCTS = ("ethos-u55", "ethos-u65", "ethos-u85")
_ETHOS_CONFIGURATION = 1


@dataclass(frozen=True)
class Stamp:
    """`target` is as the compiler's flag takes it, such as `imx95` or `ethos-u65-256`."""

    compiler: str
    version: str | None = None
    target: str | None = None


def read_stamp(file: ModelFile) -> Stamp | None:
    """None for a plain model. The format of a .dla is not published, so it gives the compiler's name only."""
    if file.compiled_for is None:
        return None
    if file.compiled_for == "mdla":
        return Stamp("ncc-tflite")
    compiler = "vela" if file.compiled_for == "ethos-u" else "neutron-converter"
    try:
        with file.path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            model = FlatTable.root(data)
            if file.compiled_for == "ethos-u":
                return Stamp(compiler, None, _ethos_target(file, model))
            return Stamp(compiler, *_neutron_origin(model.text(ModelField.DESCRIPTION)))
    except (OSError, ValueError, IndexError, FlatBufferError, struct.error):
        return Stamp(compiler)


def _ethos_target(file: ModelFile, model: FlatTable) -> str | None:
    """The op's first input is its command stream, which opens with the hardware that the driver must find."""
    op = next(op for op in file.ops if op.name == "ethos-u")
    tensor = model.tables(ModelField.SUBGRAPHS)[0].tables(SubGraphField.TENSORS)[op.inputs[0]]
    buffer = model.tables(ModelField.BUFFERS)[tensor.number(TensorField.BUFFER, "I")]
    mark, action, configuration = struct.unpack_from("<4sII", buffer.blob(BufferField.DATA))
    if mark != b"COP1" or action & 0xFF != _ETHOS_CONFIGURATION:
        return None
    return f"{_ETHOS_PRODUCTS[configuration >> 28]}-{1 << (configuration & 0xF)}"


def _neutron_origin(description: str) -> tuple[str | None, str | None]:
    """Converter 1 writes a sentence, and converter 3 a line for each item."""
    note = description.partition("Converted with eIQ")[2]
    version = re.search(r"\d+\.\d+\.\d+", note)
    target = re.search(r"Target: *(\S+)|for NXP (.+?)(?: MCU| MPU)? target", note)
    name = re.sub(r"[^a-z0-9]", "", (target[1] or target[2]).lower()) if target else None
    return version[0] if version else None, name
