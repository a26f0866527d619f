"""Turns a float ONNX model into float TFLite, and checks that its outputs survived."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from npufleet.conversion.converters import ONNX2TF
from npufleet.conversion.float_graph import transpose_output
from npufleet.conversion.programs import ProgramError
from npufleet.conversion.tracing import TensorTrace, relative_error
from npufleet.errors import DeployError
from npufleet.models import ModelFile, Op
from npufleet.models.cutting import varying_tensors
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from npufleet_agent.vision.records import Array

_REFUSED_NODE = re.compile(r"op=(\w+) node=(.*?) reason_code=\S+ message=(.*)")


def run_onnx2tf(
    file: ModelFile, source: ModelFile, moves_channels: bool, folder: Path, timeout_s: float
) -> Path:
    """Convert `file`, which was made from `source`. Raises DeployError.

    With `moves_channels` its one input, an image, becomes channels-last.
    """
    output = folder / "onnx2tf.tflite"
    unmoved = [] if moves_channels else [tensor.name for tensor in file.inputs]
    job = {"model": str(file.path), "unmoved_inputs": unmoved, "output": str(output)}
    try:
        ONNX2TF.run(job, folder, timeout_s)
    except ProgramError as fault:
        if refusal := _REFUSED_NODE.search(fault.printed):
            kind, node, why = refusal.groups()
            raise _unconverted(
                source, kind, node, f"onnx2tf says: {why.strip()} Its log is {fault.log}"
            ) from None
        raise
    # Where TFLite has no such op, onnx2tf writes a custom one that nothing can run, and reports success.
    made = read_model(output)
    for op in made.ops:
        if op.custom:
            place = made.tensors[op.outputs[0]].name
            raise _unconverted(source, op.name.removeprefix("ONNX_"), place, "TFLite has no such op.")
    return output


def _unconverted(source: ModelFile, kind: str, place: str, why: str) -> DeployError:
    """`place` is the name of the node or of its output, as onnx2tf has respelled it."""

    def is_there(op: Op) -> bool:
        return _letters(place).removeprefix("wa") in _letters(source.tensors[op.outputs[0]].name)

    alike = [op for op in source.ops if op.name.lower() == kind.lower()]
    if not alike:
        return DeployError(f"onnx2tf cannot convert the {kind} at {place!r}", why)
    op = next(filter(is_there, alike), alike[0])
    varying = varying_tensors(source) - {tensor.index for tensor in source.inputs}
    before = shlex.join(source.tensors[tensor].name for tensor in op.inputs if tensor in varying)
    cut = f", or end the model before it with --cut-at {before}" if before else ""
    return DeployError(
        f"onnx2tf cannot convert {op.name} (op {op.index}, output {source.tensors[op.outputs[0]].name!r})",
        f"Export the model without that op{cut}. {why}",
    )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def onnx_outputs(file: ModelFile, feed: Sequence[Array]) -> list[Array]:
    """Run it once on this computer. Raises DeployError."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    named = {tensor.name: values for tensor, values in zip(file.inputs, feed, strict=True)}
    try:
        session = onnxruntime.InferenceSession(file.path.read_bytes(), options, ["CPUExecutionProvider"])
        return list(session.run(None, named))
    except Exception as fault:  # ONNX Runtime's errors have no common class.
        raise DeployError(
            f"ONNX Runtime cannot run the source: {' '.join(str(fault).split())}",
            "Export it with standard ops only, or end it before the op that fails with --cut-at.",
        ) from None


def match_outputs(
    graph: TfliteGraph, trace: TensorTrace, expected: Sequence[tuple[str, Array]], channels_last: bool
) -> float:
    """Give each output its name and its order of axes in ONNX, and return the largest error.

    onnx2tf reorders axes without saying so. With `channels_last`, a grid of features may stay that way.
    """
    errors = []
    for position, (name, wanted) in enumerate(expected):
        got = trace.values(graph.outputs[position])
        orders = itertools.permutations(range(got.ndim))
        fitting = [axes for axes in orders if got.transpose(axes).shape == wanted.shape]
        if not fitting:
            raise DeployError(
                f"onnx2tf gave the output {name!r} the shape {list(got.shape)}, not {list(wanted.shape)}",
                "End the model before that output's last ops with --cut-at.",
            )
        fits = {axes: relative_error(wanted, got.transpose(axes)) for axes in fitting}
        axes = min(fits, key=fits.__getitem__)
        errors.append(fits[axes])
        graph.tensors[graph.outputs[position]].name = name.encode()
        stays = channels_last and fits.get((0, 3, 1, 2)) == fits[axes]
        if list(axes) != sorted(axes) and not stays:
            transpose_output(graph, position, axes)
    return max(errors)
