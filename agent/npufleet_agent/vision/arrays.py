"""Inputs that are tensors already: .npy, .npz and raw bytes."""

from __future__ import annotations

import io

import numpy as np

from npufleet_agent.layout import TensorSpec
from npufleet_agent.suffixes import ARRAYS, RAW
from npufleet_agent.vision.records import Array, InputError
from npufleet_agent.vision.tensors import quantize

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"


def is_array_file(data: bytes, name: str) -> bool:
    return data.startswith(_NPY) or name.lower().endswith((*ARRAYS, *RAW))


def input_hint(specs: list[TensorSpec]) -> str:
    listed = ", ".join(f"{spec['name']!r} {spec['dtype']} {spec['shape']}" for spec in specs)
    if len(specs) > 1:
        return f"Give an .npz file with an array for each input, by name: {listed}."
    return f"Give an .npy file, or a .bin file of raw bytes, for the input {listed}."


def read_arrays(data: bytes, name: str, specs: list[TensorSpec]) -> tuple[Array, ...]:
    """One array for each input, in its shape and type. Floats are quantized; integers are taken as stored."""
    if data.startswith(_NPY) or name.lower().endswith(tuple(ARRAYS)):
        arrays = _in_order(_load(data, name), name, specs)
    else:
        arrays = _split_bytes(data, name, specs)
    return tuple(_fitted(array, name, spec) for array, spec in zip(arrays, specs))


def _load(data: bytes, name: str) -> dict[str, Array]:
    hint = "Save plain numbers again with numpy.save or numpy.savez."
    if not data.startswith((_NPY, _ZIP)):
        raise InputError(f"{name}: is not a numpy file", hint)
    try:
        loaded = np.load(io.BytesIO(data), allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            return {key: np.asarray(loaded[key]) for key in loaded.files}
    except Exception as error:  # numpy, zipfile, zlib and the header's parser have no common error.
        raise InputError(f"{name}: cannot be read: {error}", hint) from error


def _in_order(arrays: dict[str, Array], name: str, specs: list[TensorSpec]) -> list[Array]:
    names = [spec["name"] for spec in specs]
    # The TFLite converter turns a signature's input "x" into the tensor "serving_default_x:0".
    short = [key.replace("serving_default_", "", 1).rsplit(":", 1)[0] for key in names]
    for keys in (names, short):
        if set(keys) <= set(arrays):
            return [arrays[key] for key in keys]
    unnamed = [f"arr_{index}" for index in range(len(specs))]
    if set(unnamed) == set(arrays):
        return [arrays[key] for key in unnamed]
    if len(arrays) == len(specs) == 1:
        return list(arrays.values())
    held = "one array" if list(arrays) == ["arr_0"] else f"the arrays {sorted(arrays)}"
    raise InputError(f"{name}: holds {held}, but the model takes {names}", input_hint(specs))


def _split_bytes(data: bytes, name: str, specs: list[TensorSpec]) -> list[Array]:
    sizes = [int(np.prod(spec["shape"])) * np.dtype(spec["dtype"]).itemsize for spec in specs]
    if len(data) != sum(sizes):
        raise InputError(
            f"{name}: has {len(data):,} bytes, but the model takes {sum(sizes):,}", input_hint(specs)
        )
    ends = np.cumsum(sizes)
    return [
        np.frombuffer(data[end - size : end], spec["dtype"]).copy()
        for spec, size, end in zip(specs, sizes, ends)
    ]


def _fitted(array: Array, name: str, spec: TensorSpec) -> Array:
    shape, dtype = spec["shape"], np.dtype(spec["dtype"])
    have, want = [size for size in array.shape if size != 1], [size for size in shape if size != 1]
    # Flat on one side is safe to reshape. Any other difference may be a transposition.
    same_order = have == want or min(len(have), len(want)) <= 1
    if array.size != int(np.prod(shape)) or not same_order or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name}: holds {array.dtype} {list(array.shape)}, which does not fit", input_hint([spec])
        )
    array = array.reshape(shape)
    if dtype.kind in "iu" and array.dtype.kind == "f" and spec["scale"] and np.isfinite(array).all():
        array = quantize(array.astype(np.float64), spec)
    with np.errstate(all="ignore"):
        fitted = array.astype(dtype, order="C", copy=False)
    if dtype.kind in "iu" and not np.array_equal(fitted, array):
        raise InputError(
            f"{name}: holds {array.dtype} values that {dtype} cannot hold",
            f"Save the array as {dtype}" + (", or as real values in float32." if spec["scale"] else "."),
        )
    return fitted
