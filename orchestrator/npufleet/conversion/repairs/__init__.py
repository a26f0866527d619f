"""Repairs that need no photos: what a model's targets need, done to a copy of it.

To add one, write its module here, list it in `_REPAIRS`, and name its code under `repairs` in
platforms/data/accelerators.yml.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npufleet.conversion.repairs import (
    batch_matmul,
    edges,
    grouped_convolution,
    joined_output,
    mediatek_ops,
    named_cut,
    shapes,
    ssd_postprocess,
    versions,
    yolo_head,
)
from npufleet.conversion.repairs.exactness import Exactness, check_exact
from npufleet.conversion.repairs.job import Repaired, RepairJob
from npufleet.conversion.repairs.needs import needs_of
from npufleet.models import Model
from npufleet.models.cutting import open_graph
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.results.boards import Facts
from npufleet.results.conversion import Step

__all__ = ["Exactness", "Repaired", "check_exact", "repair"]


@dataclass(frozen=True)
class _Repair:
    """`apply` takes the job and its graph, and says what it changed; None if it found nothing to change."""

    code: str
    formats: tuple[str, ...]
    apply: Callable[[RepairJob, Any], str | None]


_BOTH, _TFLITE, _ONNX = ("tflite", "onnx"), ("tflite",), ("onnx",)
# Cuts come early, since what they remove needs no repair. Versions come last, since the others lower them.
_REPAIRS = (
    _Repair("cut-at", _BOTH, named_cut.cut),
    _Repair("widen-float16", _ONNX, shapes.widen),
    _Repair("fix-shapes", _TFLITE, shapes.fix_tflite),
    _Repair("fix-shapes", _ONNX, shapes.fix_onnx),
    _Repair("cut-head", _BOTH, yolo_head.cut),
    _Repair("cut-postprocess", _TFLITE, ssd_postprocess.cut),
    _Repair("split-output", _BOTH, joined_output.split),
    _Repair("replace-mediatek-ops", _TFLITE, mediatek_ops.replace),
    _Repair("ungroup-convolutions", _TFLITE, grouped_convolution.ungroup),
    _Repair("replace-batch-matmul", _TFLITE, batch_matmul.replace),
    _Repair("strip-float-edges", _TFLITE, edges.strip_floats),
    _Repair("int8-to-uint8", _ONNX, edges.to_uint8),
    _Repair("lower-versions", _TFLITE, versions.lower_tflite),
    _Repair("lower-versions", _ONNX, versions.lower_onnx),
)


def repair(
    model: Model,
    targets: Sequence[Facts],
    folder: Path,
    cut_at: Sequence[str] = (),
    *,
    quantizing: bool = False,
) -> Repaired:
    """Write into `folder` a copy of the model that suits all the targets; with none, any known NPU.

    `quantizing` prepares a float model for a converter instead: float32, fixed shapes, and no head that
    joins boxes and scores. Repair the integer file afterwards. Raises ModelError.
    """
    file, graph = model.file, open_graph(model.file)
    job = RepairJob(model, needs_of(file, targets, quantizing), folder, tuple(cut_at))
    steps = []
    for one in _REPAIRS:
        wanted = file.format in one.formats and one.code in job.needs.repairs
        if wanted and (message := one.apply(job, graph)):
            steps.append(Step(one.code, message))
    if isinstance(graph, TfliteGraph):
        origins = [file.tensors[index] for index in graph.outputs]
    else:
        by_name = {tensor.name: tensor for tensor in file.tensors}
        origins = [by_name[value.name] for value in graph.model.graph.output]
    path = folder / f"repaired.{file.format}"
    graph.prune()
    graph.save(path)
    job.keep_preprocessing(read_model(path))
    return Repaired(path, tuple(steps), job.exact, job.settings, tuple(origins), job.decoded_anew)
