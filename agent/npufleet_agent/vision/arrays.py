"""Inputs that are tensors already: .npy, .npz and raw bytes."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from npufleet_agent.layout import TensorSpec
from npufleet_agent.suffixes import ARRAYS, RAW
from npufleet_agent.vision.records import Array, InputError
from npufleet_agent.vision.tensors import quantize

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"


def is_array_file(data: bytes, name: str) -> bool:
    return data.startswith(_NPY) or name.lower().endswith((*ARRAYS, *RAW))


def input_hint(specs: list[TensorSpec]) -> str:
    listed = ", ".join(f"{spec['name']!r} {spec['dtype']} {_shape_text(spec)}" for spec in specs)
    if len(specs) > 1:
        return f"Give an .npz file with an array for each input, by name: {listed}."
    return f"Give an .npy file, or a .bin file of raw bytes, for the input {listed}."


def _shape_text(spec: TensorSpec) -> str:
    return "[" + ", ".join("any" if size is None else str(size) for size in _declared(spec)) + "]"


def _declared(spec: TensorSpec) -> list[int | None]:
    return [None if axis in spec.get("dynamic", ()) else size for axis, size in enumerate(spec["shape"])]


def read_arrays(data: bytes, name: str, specs: list[TensorSpec]) -> tuple[Array, ...]:
    """One array for each input, in its shape and type. Floats are quantized; integers are taken as stored.

    A dynamic size is the array's own. An input that holds state may be left out, and is then zero.
    """
    if data.startswith(_NPY) or name.lower().endswith(tuple(ARRAYS)):
        arrays = _in_order(_load(data, name), name, specs)
    else:
        arrays = _split_bytes(data, name, specs)
    return tuple(_fitted(array, name, spec) for array, spec in zip(arrays, specs))


def fit_arrays(given: Any, name: str, specs: list[TensorSpec]) -> tuple[Array, ...]:
    """As `read_arrays`, for one array, a list of them in the inputs' order, or a dict by name."""
    if not isinstance(given, dict):
        is_several = isinstance(given, (list, tuple)) and all(hasattr(each, "dtype") for each in given)
        given = {f"arr_{place}": each for place, each in enumerate(given if is_several else [given])}
    arrays = _in_order({key: np.asarray(each) for key, each in given.items()}, name, specs)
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
    short = [
        spec.get("alias") or spec["name"].replace("serving_default_", "", 1).rsplit(":", 1)[0]
        for spec in specs
    ]
    needed = [index for index, spec in enumerate(specs) if "state" not in spec]
    choices = [dict(enumerate(names)), dict(enumerate(short))]
    for indices in (range(len(specs)), needed):
        if len(indices) == len(arrays):
            keys = list(arrays) if len(arrays) == 1 else [f"arr_{place}" for place in range(len(arrays))]
            choices.append(dict(zip(indices, keys)))
    for choice in choices:
        found = {index: arrays[key] for index, key in choice.items() if key in arrays}
        # An array with no input is let pass only where it cannot be a misnamed state.
        if set(needed) <= set(found) and len(found) in (len(specs), len(arrays)):
            return [found[index] if index in found else _zeros(spec) for index, spec in enumerate(specs)]
    held = "one array" if list(arrays) == ["arr_0"] else f"the arrays {sorted(arrays)}"
    raise InputError(f"{name}: holds {held}, but the model takes {names}", input_hint(specs))


def _zeros(spec: TensorSpec) -> Array:
    return quantize(np.zeros(spec["shape"]), spec)


def _split_bytes(data: bytes, name: str, specs: list[TensorSpec]) -> list[Array]:
    if len(specs) == 1 and "dynamic" in specs[0] and len(data) % np.dtype(specs[0]["dtype"]).itemsize == 0:
        return [np.frombuffer(data, specs[0]["dtype"]).copy()]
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


def _shape_for(array: Array, spec: TensorSpec) -> list[int]:
    """The input's shape, with each dynamic size as the array has it."""
    declared, usual = _declared(spec), list(spec["shape"])
    if None not in declared or not array.size or (array.ndim == 1 and array.size == int(np.prod(usual))):
        return usual
    # The array may lack the batch, or leave out or add other axes of size 1 at either end.
    spare, own = len(declared) - array.ndim, list(array.shape)
    if spare < 0:
        shapes = [own[-spare:], own[:spare]]
    else:
        shapes = [[1] * (spare - after) + own + [1] * after for after in range(spare + 1)]
    for shape in shapes:
        if int(np.prod(shape)) == array.size and all(
            fixed in (None, size) for fixed, size in zip(declared, shape)
        ):
            return shape
    # A flat array fills the one dynamic size that is not the batch.
    free = [axis for axis in spec["dynamic"] if axis] or [0]
    if array.ndim == 1 and len(free) == 1:
        usual[free[0]] = 1
        usual[free[0]] = array.size // int(np.prod(usual))
    return usual


def _fitted(array: Array, name: str, spec: TensorSpec) -> Array:
    shape, dtype = _shape_for(array, spec), np.dtype(spec["dtype"])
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
