"""Cuts an SSD ahead of its post-processing op, which alone keeps the whole model off an MDLA."""

from __future__ import annotations

from typing import Any

from npufleet.conversion.repairs.job import RepairJob
from npufleet.conversion.repairs.named_cut import end_at
from npufleet.models.tflite.edit import TfliteGraph
from npufleet.models.tflite.reader import SSD_POSTPROCESS
from npufleet_agent.layout import head_of


def cut(job: RepairJob, graph: TfliteGraph) -> str | None:
    ops = graph.ops_named(SSD_POSTPROCESS)
    if len(ops) != 1 or not set(graph.outputs) <= set(ops[0].outputs):
        return None
    settings = _settings(job, graph, ops[0])
    if settings is None:
        return None
    outputs, trial = [job.model.file.tensors[index] for index in ops[0].inputs[:2]], graph.copy()
    end_at(trial, outputs)
    if not job.decodes_alike(trial, settings):
        return None
    end_at(graph, outputs)
    job.settings.update(settings)
    job.decoded_anew = True
    return f"Cut off {SSD_POSTPROCESS}. deploy does its work, with its anchors and options."


def _settings(job: RepairJob, graph: TfliteGraph, op: Any) -> dict[str, Any] | None:
    """The op's anchors and options as settings. None if it lacks some that it cannot run without."""
    from flatbuffers import flexbuffers

    stored = op.inputs[2]
    # A float16 or newer int8 file keeps them behind a DEQUANTIZE.
    if (widening := graph.producer(stored)) and graph.op_name(widening) == "DEQUANTIZE":
        stored = widening.inputs[0]
    anchors = graph.real_values(job.model.file.tensors[stored])
    if anchors is None:
        return None
    try:
        options = flexbuffers.Loads(bytes(op.customOptions))
        return {
            "task": "detect",
            "family": "ssd",
            "num_classes": options["num_classes"],
            "box_scales": [_short(options[f"{side}_scale"]) for side in "yxhw"],
            "conf": max(_short(options["nms_score_threshold"]), head_of(job.model.layout).get("conf", 0)),
            "iou": _short(options["nms_iou_threshold"]),
            "max_detections": options["max_detections"],
            # The op's fast NMS lets a box suppress those of any class.
            "class_agnostic": not options.get("use_regular_nms"),
            # A row as one text is read several times faster than as a list, and there are thousands.
            "anchors": [" ".join(f"{value:.6g}" for value in row) for row in anchors.reshape(-1, 4)],
        }
    except Exception:  # The library raises whatever malformed bytes lead it to.
        return None


def _short(value: float) -> float:
    """A float32 without the digits that widening it adds."""
    return float(f"{value:.6g}")
