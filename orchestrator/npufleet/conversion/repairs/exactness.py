"""Proves an exact repair: the result's outputs hold what the source holds in the tensors they came from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from npufleet.conversion.repairs.job import Repaired
from npufleet.conversion.repairs.reference import run_reference
from npufleet.errors import ModelError
from npufleet.models import Model, ModelFile, Tensor
from npufleet.models.cutting import Cutter
from npufleet.models.reader import read_model
from npufleet.platforms.checks.runtime import without_kernels

# Float sums depend on their order. This is of the tensor's largest value.
_FLOAT_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Exactness:
    verdict: Literal["match", "mismatch", "inconclusive"]
    message: str


def check_exact(source: Model, result: Repaired) -> Exactness:
    """Run both on one random input, on reference kernels. Raises ModelError if only the source runs."""
    file, folder = read_model(result.path), result.path.parent
    fed, source_fed = _inputs(source, file)
    try:
        expected = _source_values(source.file, result, source_fed)
    except ModelError as error:
        return Exactness("inconclusive", f"There is nothing to compare with: {error.message}")
    actual = run_reference(file.path, fed, _keys(file, file.outputs), folder).values
    for tensor, old, new in zip(file.outputs, expected, actual, strict=True):
        if fault := _difference(old, new):
            return Exactness("mismatch", f"The output {tensor.name!r} differs from the source's: {fault}.")
    count = sum(values.size for values in actual)
    if all(values.size > 1 and len(np.unique(values)) == 1 for values in actual):
        return Exactness(
            "inconclusive", "The outputs equal the source's, but are constant on a random input."
        )
    identical = all(old.tobytes() == new.tobytes() for old, new in zip(expected, actual, strict=True))
    how = "bit for bit" if identical else "but for float rounding"
    return Exactness("match", f"All {count:,} output values equal the source's {how}, on reference kernels.")


def _keys(file: ModelFile, tensors: tuple[Tensor, ...]) -> list[int] | list[str]:
    return [one.name for one in tensors] if file.format == "onnx" else [one.index for one in tensors]


def _inputs(source: Model, result: ModelFile) -> tuple[list[NDArray[Any]], list[NDArray[Any]]]:
    """Random inputs for the result, and the same values in the types that the source takes."""
    random, image = np.random.default_rng(0), source.layout["image"]
    fed, source_fed = [], []
    for spec, tensor in zip(source.layout["inputs"], result.inputs, strict=True):
        shape = [size or 1 for size in spec["shape"]]
        values: NDArray[Any] = random.random(shape)
        if tensor.scale or tensor.dtype in ("int8", "uint8"):
            limits = np.iinfo(tensor.dtype)
            values = random.integers(limits.min, limits.max, shape, endpoint=True)
        elif image:
            values = (values * 255 - image["mean"][0]) / image["std"][0]
        fed.append(values.astype(tensor.dtype))
        if tensor.scale and spec["dtype"] != tensor.dtype:
            values = (values - (tensor.zero_point or 0)) * tensor.scale
        source_fed.append(values.astype(spec["dtype"]))
    return fed, source_fed


def _source_values(file: ModelFile, result: Repaired, fed: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """The source runs untouched, unless it has ops with no kernel. Then the part ahead of the cut runs."""
    folder, origins = result.path.parent, result.origins
    if without_kernels(file):
        part = folder / f"source-part.{file.format}"
        Cutter(file).write(part, origins, file.inputs)
        file = read_model(part)
        origins = file.outputs
    return run_reference(file.path, fed, _keys(file, origins), folder).values


def _difference(old: NDArray[Any], new: NDArray[Any]) -> str | None:
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        return f"it is {new.dtype} {list(new.shape)}, not {old.dtype} {list(old.shape)}"
    allowed = _FLOAT_TOLERANCE * np.abs(old[np.isfinite(old)]).max(initial=0) if old.dtype.kind == "f" else 0
    wrong = ~np.isclose(old.astype(float), new.astype(float), rtol=0, atol=allowed, equal_nan=True)
    if not wrong.any():
        return None
    worst = np.abs(old[wrong].astype(float) - new[wrong]).max()
    return f"{wrong.sum():,} of its {wrong.size:,} values, by up to {worst:.3g}"
