"""Cuts a YOLO's head at its last convolutions, so that boxes and scores stop sharing a scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from npufleet.conversion.repairs.job import RepairJob
from npufleet.conversion.repairs.named_cut import end_at
from npufleet.models import ModelFile, Op, Tensor
from npufleet.models.checks.answers import check_answers, head_cuts
from npufleet.models.graph import RETYPING_OPS, downstream, producers
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.results import codes

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


def cut(job: RepairJob, graph: TfliteGraph | OnnxGraph) -> str | None:
    cuts = [] if job.cut_at else head_cuts(job.model)
    reason = _reason(job, cuts) if cuts else None
    if reason is None:
        return None
    settings, trial = job.decoding_settings(), graph.copy()
    if job.model.layout["family"] == "yolov5":
        anchors = _anchors(job.model.file, graph, cuts)
        if anchors is None:
            return None
        settings["anchors"] = anchors
    end_at(trial, cuts)
    if not job.decodes_alike(trial, settings):
        # What told some families apart is in the part that was cut off.
        settings["family"] = job.model.layout["family"].removesuffix("-end2end")
        if not job.decodes_alike(trial, settings):
            return None
    end_at(graph, cuts)
    job.settings.update(settings)
    job.decoded_anew = True
    return f"Cut the head at its last convolutions, since {reason}. deploy decodes the {len(cuts)} outputs."


def _reason(job: RepairJob, cuts: Sequence[Tensor]) -> str | None:
    """Why the head must go. One that works is left, since the user's application may expect its output."""
    file = job.model.file
    if job.needs.quantizing:
        return "its boxes and scores would share one scale"
    in_head = downstream(file, [tensor.index for tensor in cuts])
    if custom := sorted({op.name for op in file.ops if op.custom and in_head.intersection(op.inputs)}):
        return f"it holds {', '.join(custom)}"
    faults = {finding.code for finding in check_answers(job.model)}
    if codes.CLIPPED_BOXES in faults:
        return "its boxes are clipped to the range of its scores"
    if faults & {codes.CRUSHED_SCORES, codes.COARSE_SCORES}:
        return "its scores share a scale with larger values"
    return None


def _anchors(file: ModelFile, graph: TfliteGraph | OnnxGraph, cuts: Sequence[Tensor]) -> list[Any] | None:
    """YOLOv5's anchors, finest stride first, which only its head knows: size = (2 * sigmoid)^2 * anchor."""
    made_by = producers(file)
    found = []
    for op in file.ops:
        if op.name.lower() != "mul":
            continue
        for factor, other in (op.inputs, op.inputs[::-1]):
            square = _maker(made_by, other)
            if square is None or not _squares(square):
                continue
            values = graph.real_values(file.tensors[factor])
            if values is not None and (pairs := _three_pairs(values)) is not None:
                # TensorFlow's export folds the doubling into the anchors.
                doubling = _maker(made_by, square.inputs[0])
                doubled = doubling is not None and doubling.name.lower() in ("mul", "add")
                found.append(pairs / (1 if doubled else 4))
    strides = sum(tensor not in file.outputs for tensor in cuts)
    found.sort(key=lambda pairs: float(pairs.sum()))
    return (
        [[round(float(size), 1) for size in pairs.flat] for pairs in found] if len(found) == strides else None
    )


def _maker(made_by: dict[int, Op], tensor: int) -> Op | None:
    op = made_by.get(tensor)
    while op and op.name.lower() in RETYPING_OPS:
        op = made_by.get(op.inputs[0])
    return op


def _squares(op: Op) -> bool:
    return op.name.lower() in ("pow", "square") or (op.name.lower() == "mul" and len(set(op.inputs)) == 1)


def _three_pairs(values: NDArray[Any]) -> NDArray[Any] | None:
    """The three widths and heights, from a constant that may repeat them for each cell."""
    if values.shape[-1:] != (2,) or 3 not in values.shape:
        return None
    pairs: NDArray[Any] = np.moveaxis(values, values.shape.index(3), 0).reshape(3, -1, 2)
    return pairs[:, 0] if (pairs == pairs[:, :1]).all() else None
