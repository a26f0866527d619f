"""Ends a model at the tensors that the user names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from npufleet.conversion.repairs.job import RepairJob
from npufleet.models import Tensor
from npufleet.models.cutting import computed_tensor
from npufleet.models.tflite.edit import TfliteGraph

if TYPE_CHECKING:
    from npufleet.models.onnx.edit import OnnxGraph


def cut(job: RepairJob, graph: TfliteGraph | OnnxGraph) -> str | None:
    names = list(dict.fromkeys(job.cut_at))
    if not names:
        return None
    end_at(graph, [computed_tensor(job.model.file, name) for name in names])
    settings = job.decoding_settings()
    job.decoded_anew = settings["task"] != "raw" and job.decodes_alike(graph, settings)
    # A tensor from the middle may have the shape of some other family's output.
    job.settings.update(settings if job.decoded_anew else {"task": "raw"})
    outcome = "deploy decodes the new outputs" if job.decoded_anew else "The outputs are returned as tensors"
    return f"Cut the model at {', '.join(map(repr, names))}. {outcome}."


def end_at(graph: TfliteGraph | OnnxGraph, outputs: Sequence[Tensor]) -> None:
    """Give the graph these outputs. Its inputs stay, so it is fed as before."""
    if isinstance(graph, TfliteGraph):
        graph.outputs[:] = [tensor.index for tensor in outputs]
        graph.drop_dead_ops()
    else:
        graph.infer_types()
        graph.set_outputs([tensor.name for tensor in outputs])
        graph.prune()
