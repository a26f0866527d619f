"""Gives boxes and scores outputs of their own, where deploy cannot decode the head's convolutions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npufleet.conversion.repairs.job import RepairJob
from npufleet.conversion.repairs.named_cut import end_at
from npufleet.models import ModelFile, Tensor
from npufleet.models.checks.answers import joined_outputs
from npufleet.models.graph import RETYPING_OPS, producers
from npufleet.models.tflite.edit import TfliteGraph

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


def split(job: RepairJob, graph: TfliteGraph | OnnxGraph) -> str | None:
    file, joined = job.model.file, joined_outputs(job.model)
    if job.cut_at or job.decoded_anew or not joined:
        return None
    ends = [
        piece
        for index, output in enumerate(file.outputs)
        for piece in (_pieces(file, output) if index in joined else [output])
    ]
    if len(ends) == len(file.outputs):
        return None
    settings, trial = job.decoding_settings(), graph.copy()
    end_at(trial, ends)
    if not job.decodes_alike(trial, settings):
        return None
    end_at(graph, ends)
    job.settings.update(settings)
    job.decoded_anew = True
    return "Gave its boxes and scores outputs of their own, since they would share one scale."


def _pieces(file: ModelFile, output: Tensor) -> list[Tensor]:
    """The tensors that the graph's last concatenation joins into `output`."""
    made_by = producers(file)
    op = made_by.get(output.index)
    while op and op.name.lower() in (*RETYPING_OPS, "transpose"):
        op = made_by.get(op.inputs[0])
    if op is None or not op.name.lower().startswith("concat"):
        return [output]
    return [file.tensors[index] for index in op.inputs]
