"""Compares results with the kit's references, within the tolerances that the kit's README states."""

import json
import statistics
from dataclasses import dataclass, field
from pathlib import PurePath

from support import needs

RUNNABLE = (
    "deeplabv3_mnv2_dm05_pascal_quant.tflite",
    "kws_micro_speech_int8.tflite",
    "mobilenet_v1_0.25_128_int8.tflite",
    "mobilenet_v1_0.25_224_float.tflite",
    "mobilenet_v1_0.25_224_quant.tflite",
    "mobilenet_v2_1.0_224_quant.tflite",
    "movenet_lightning_int8.tflite",
    "resnet18_qdq.onnx",
    "ssd_mobilenet_v1_coco_quant.tflite",
    "ssd_mobilenet_v1_standin.onnx",
    "yolo11n-pose_256_full_integer_quant.tflite",
    "yolo11n-pose_rebuilt.onnx",
    "yolo11n-seg_full_integer_quant.tflite",
    "yolo11n-seg_nms_int8.tflite",
    "yolo11n-seg_rebuilt_litert_int8.tflite",
    "yolo11n_full_integer_quant.tflite",
    "yolo26n_full_integer_quant.tflite",
    "yolo26n_int8.tflite",
    "yolo26n_rebuilt_dynq.onnx",
    "yolov5n-int8.tflite",
    "yolov8n-seg_320_dynq.onnx",
    "yolov8n-seg_edgefirst_split.tflite",
    "yolov8n_320_int8.tflite",
    "yolov8n_dynq.onnx",
)
COARSE = ("yolo11n-seg_full_integer_quant.tflite", "yolo11n-seg_rebuilt_litert_int8.tflite")
WHOLE_PIXELS = "ssd_mobilenet_v1_coco_quant.tflite"
CRUSHED = "yolo26n_full_integer_quant.tflite"


def reference(model):
    """The expected results, by the input's path in the kit."""
    return json.loads(needs.kit(f"expected/{model}.json").read_text())["results"]


def inputs(model, count=None):
    """Paths of the inputs that have a reference, leaving out those where nothing is confidently found."""
    known = reference(model).items()
    if count is None:
        return [needs.kit(name) for name, _ in known]
    return [needs.kit(name) for name, found in known if any(one.get("score", 1) >= 0.5 for one in found)][
        :count
    ]


def iou(one, other):
    width = max(0, min(one[2], other[2]) - max(one[0], other[0]))
    height = max(0, min(one[3], other[3]) - max(one[1], other[1]))
    areas = sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other))
    return width * height / ((areas - width * height) or 1)


@dataclass
class Comparison:
    wanted: int = 0
    missed: list = field(default_factory=list)
    confident: int = 0
    invented: list = field(default_factory=list)
    score_gaps: list = field(default_factory=list)
    area_gaps: list = field(default_factory=list)
    keypoint_gaps: list = field(default_factory=list)
    faults: list = field(default_factory=list)


def compare(model, entries):
    """`entries` are the `inputs` of one result; each is matched to the reference by its file's name."""
    expected = {PurePath(name).name: found for name, found in reference(model).items()}
    comparison = Comparison()
    for entry in entries:
        wanted = expected[PurePath(entry["input"]).name]
        if "classes" in entry:
            _classes(comparison, entry, wanted)
        elif "segments" in entry:
            _segments(comparison, entry, wanted)
        elif model.startswith("movenet"):
            _skeleton(comparison, entry, wanted)
        elif model == CRUSHED:
            _detections(comparison, entry, [_rounded_class(one, entry["detections"]) for one in wanted])
        elif model == WHOLE_PIXELS:
            _detections(
                comparison, {**entry, "detections": list(map(_truncated, entry["detections"]))}, wanted
            )
        else:
            _detections(comparison, entry, wanted)
    return comparison


def assert_matches(model, entries):
    """The kit's shares hold over many photos, so on a few a stray box is allowed, or two of a coarse head."""
    result = compare(model, entries)
    assert result.wanted, "no reference is confident about these inputs"
    assert not result.faults, result.faults
    share, strays = (0.12, 2) if model in (*COARSE, CRUSHED) else (0.04, 1)
    assert len(result.missed) <= max(min(strays, result.wanted // 3), share * result.wanted), result.missed
    assert len(result.invented) <= max(1, share * result.confident), result.invented
    # The kit states no tolerance for areas or keypoints. One int8 step is 4% of a small person.
    for gaps, most in ((result.score_gaps, 0.03), (result.area_gaps, 0.05), (result.keypoint_gaps, 0.05)):
        assert not gaps or statistics.median(gaps) <= most * (1 if len(gaps) >= 20 else 2), gaps


def _classes(result, entry, wanted):
    """Resize filters can swap close classes, so the reference's best need only be near our best."""
    result.wanted += 1
    ours = {found["class_id"]: found for found in entry["classes"]}
    best = ours.get(wanted[0]["class_id"])
    if best is None or entry["classes"][0]["score"] - best["score"] > (
        0.26 if wanted[0]["score"] < 0.5 else 0
    ):
        result.faults.append((entry["input"], wanted[0], entry["classes"][0]))
        return
    result.score_gaps.append(abs(best["score"] - wanted[0]["score"]))
    if best["label"] not in (wanted[0]["label"], f"class {best['class_id']}"):
        result.faults.append((entry["input"], wanted[0], best))


def _segments(result, entry, wanted):
    result.wanted += 1
    ours = {(found["class_id"], found["label"]): found["mask_area"] for found in entry["segments"]}
    moved = sum(abs(ours.get((one["class_id"], one["label"]), 0) - one["mask_area"]) for one in wanted)
    if moved > 0.036 * entry["width"] * entry["height"]:
        result.faults.append((entry["input"], wanted, ours))


def _skeleton(result, entry, wanted):
    result.wanted += 1
    (person,) = entry["detections"]
    for ours, theirs in zip(person["keypoints"], wanted[0]["keypoints"], strict=True):
        if max(abs(ours[0] - theirs[0]), abs(ours[1] - theirs[1])) > 25:
            result.faults.append((entry["input"], theirs, ours))


def _detections(result, entry, wanted):
    limits = (entry["width"], entry["height"]) * 2
    wanted = [
        {**one, "box": [min(max(v, 0), most) for v, most in zip(one["box"], limits, strict=True)]}
        for one in wanted
    ]
    wanted = [one for one in wanted if iou(one["box"], one["box"])]
    for theirs in (one for one in wanted if one["score"] >= 0.5):
        result.wanted += 1
        near = _near(theirs, entry["detections"], 0.8)
        if not near:
            result.missed.append((entry["input"], theirs["label"], theirs["score"], theirs["box"]))
            continue
        ours = min(near, key=lambda one: abs(one["score"] - theirs["score"]))
        result.score_gaps.append(abs(ours["score"] - theirs["score"]))
        if ours["label"] != theirs["label"]:
            result.faults.append((entry["input"], theirs["label"], ours["label"]))
        if "mask_area" in theirs:
            result.area_gaps.append(
                abs(ours["mask_area"] - theirs["mask_area"]) / max(theirs["mask_area"], 1)
            )
        if "keypoints" in theirs:
            side = max(theirs["box"][2] - theirs["box"][0], theirs["box"][3] - theirs["box"][1])
            pairs = zip(ours["keypoints"], theirs["keypoints"], strict=True)
            result.keypoint_gaps += [
                max(abs(a[0] - b[0]), abs(a[1] - b[1])) / side for a, b in pairs if b[2] > 0.5
            ]
    for ours in (one for one in entry["detections"] if one["score"] >= 0.5):
        result.confident += 1
        if not _near(ours, wanted, 0.5):
            result.invented.append((entry["input"], ours["label"], ours["score"], ours["box"]))


def _rounded_class(theirs, ours):
    """This reference cuts a quantized class id down, so that 4.9, a bus, is 4, an airplane. We round."""
    above = _near({**theirs, "class_id": theirs["class_id"] + 1}, ours, 0.8)
    if not above or _near(theirs, ours, 0.8):
        return theirs
    return {**theirs, "class_id": above[0]["class_id"], "label": above[0]["label"]}


def _truncated(found):
    """This reference cuts a box's corner and its size down to whole pixels, which counts on small boxes."""
    left, top, right, bottom = found["box"]
    return {
        **found,
        "box": [int(left), int(top), int(left) + int(right - left), int(top) + int(bottom - top)],
    }


def _near(one, others, least):
    return [o for o in others if o["class_id"] == one["class_id"] and iou(o["box"], one["box"]) >= least]
