"""Prepares one input, runs it, and decodes the answer. The host does this for a board without Pillow."""

from __future__ import annotations

import contextlib
import io
import time
from typing import TYPE_CHECKING, Callable, Iterator

from npufleet_agent.calls import Failure, Reply
from npufleet_agent.layout import Layout
from npufleet_agent.vision import InputError, Processor
from npufleet_agent.worker.outputs import odd_outputs

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays


def process(
    processor: Processor,
    layout: Layout,
    data: bytes,
    name: str,
    invoke: Callable[[Arrays], tuple[Arrays, list[float]]],
    picture: bool,
    raw: bool,
) -> Reply:
    """The reply's bytes are the picture, of `picture_size` bytes, and then the tensors as an .npz file."""
    _import_pillow()
    started = time.perf_counter()
    with _input_faults():
        prepared = processor.prepare(processor.read(data, name))
    pre_ms = (time.perf_counter() - started) * 1000
    outputs, samples = invoke(prepared.tensors)
    started = time.perf_counter()
    with _input_faults():
        decoded = processor.decode(prepared, outputs)
        post_ms = (time.perf_counter() - started) * 1000
        drawn = (processor.draw(prepared, decoded, outputs) if picture else None) or b""
    value = {
        "decoded": decoded,
        "samples_ms": samples,
        "pre_ms": pre_ms,
        "post_ms": post_ms,
        "picture_size": len(drawn),
        "odd_outputs": odd_outputs(layout, outputs),
    }
    return Reply(value, drawn + (_npz(processor, outputs) if raw else b""))


@contextlib.contextmanager
def _input_faults() -> Iterator[None]:
    try:
        yield
    except InputError as fault:
        raise Failure(fault.message, fault.hint, "input") from None


def _import_pillow() -> None:
    """Ahead of the timer, since the import takes longer than reading a photo. Tensors need none."""
    with contextlib.suppress(ImportError):
        from PIL import Image

        Image.preinit()


def _npz(processor: Processor, outputs: Arrays) -> bytes:
    # numpy.savez takes names as keywords, so it cannot save a tensor that is called "file".
    import zipfile

    import numpy as np

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in processor.dequantized(outputs).items():
            with archive.open(name + ".npy", "w") as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()
