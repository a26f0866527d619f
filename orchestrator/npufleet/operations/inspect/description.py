"""What a model holds, as `inspect` reports it."""

from __future__ import annotations

from collections import Counter

from npufleet.models import Model, Tensor
from npufleet.models.checks.cost import count_multiply_adds, count_parameters
from npufleet.models.checks.graph import arithmetic
from npufleet.models.checks.stamp import read_stamp
from npufleet.models.tensor_inputs import has_state
from npufleet.results.inspection import Compiled, Description, TensorInfo


def describe(model: Model) -> Description:
    file, stamp = model.file, read_stamp(model.file)
    # A .dla says nothing of itself.
    ends = file if file.outputs else model.source or file
    plain, shapes = model.source, [tuple(spec["shape"]) for spec in model.layout["inputs"]]
    return Description(
        path=str(model.arguments.path if model.arguments else file.path),
        format=file.format,
        size_bytes=file.size,
        task=model.layout["task"],
        family=model.layout["family"],
        arithmetic=arithmetic(model.source) if model.source else None,
        per_channel=any(tensor.per_channel for tensor in model.source.tensors) if model.source else None,
        compiled=Compiled(file.compiled_for or "", stamp.compiler, stamp.version, stamp.target)
        if stamp
        else None,
        opset=file.opsets.get("ai.onnx"),
        ir_version=file.ir_version,
        inputs=tuple(map(_tensor, ends.inputs)),
        outputs=tuple(map(_tensor, ends.outputs)),
        preprocessing=dict(model.layout["image"] or {}) or None,
        labels=tuple(model.labels),
        ops=dict(Counter(op.name for op in file.ops).most_common()),
        metadata=dict(file.metadata),
        parameters=count_parameters(plain) if plain else None,
        multiply_adds=count_multiply_adds(plain, shapes) if plain else None,
        signatures=tuple(signature.name for signature in file.signatures),
        signature=file.signature.name if file.signature else None,
        stateful=has_state(model.layout) if ends.outputs else None,
    )


def _tensor(tensor: Tensor) -> TensorInfo:
    return TensorInfo(tensor.name, tensor.shape, tensor.dtype, tensor.scale, tensor.zero_point)
