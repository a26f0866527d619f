"""SSD detectors that end in their post-processing, and so give boxes, classes, scores and a count."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from npufleet.models.description.vocabularies import COCO_80, COCO_91
from npufleet.models.families.base import IF_NOT_RAW, Clues, Conventions, Guess, Head
from npufleet.models.families.tracing import Output
from npufleet.models.families.yolo.blocks import CONVENTIONS as YOLO_CONVENTIONS
from npufleet.models.tflite.reader import SSD_POSTPROCESS
from npufleet_agent.layout import HeadSpec, LevelSpec

_ROLES = ("boxes", "classes", "scores", "count")
# YOLOv6's and YOLOv7's end-to-end exports give the same four outputs, and name the count so.
_YOLO_COUNT = "num_dets"
_WORDS = {"count": ("num", "count"), "boxes": ("box", "location"), "scores": ("score",)}
_WORDS["classes"] = ("class", "label", "categor")


def recognise(clues: Clues) -> Head | None:
    outputs = clues.outputs
    if clues.size is None or len(outputs) < 3:
        return None
    guesses, classes, level = [], None, LevelSpec()
    postprocessed = [output for output in outputs if output.made_by(SSD_POSTPROCESS.lower())]
    roles = {_ROLES[output.slot]: output for output in postprocessed if output.slot < 4}
    if roles:
        classes = postprocessed[0].makers[0].options.get("num_classes")
    elif not _fits(roles := _by_name(outputs)):
        roles, level = _by_shape(outputs), {"rival": "classes"}
        guesses.append(
            Guess("the outputs are an SSD's, and that its classes are the whole numbers", IF_NOT_RAW, True)
        )
    if not (_fits(roles) or (postprocessed and len(roles) == 4)):
        return None
    parts = {role: output.part(2 if role == "boxes" else None) for role, output in roles.items()}
    if "count" in roles and roles["count"].name == _YOLO_COUNT:
        decoding = HeadSpec(kind="rows", conf=0.25, y_first=False, levels=[{"parts": parts}])
        return Head("detect", "yolo-end2end", None, decoding, (), YOLO_CONVENTIONS)
    # Only TensorFlow's detectors put y first, and they all give a count.
    if "count" in roles and clues.channels_first and not postprocessed:
        guesses.append(Guess("the boxes are TensorFlow's y1, x1, y2, x2", IF_NOT_RAW))
    if "count" not in roles:
        guesses.append(Guess("the boxes are x1, y1, x2, y2", IF_NOT_RAW))
    tensorflow = "count" in roles
    decoding = HeadSpec(kind="rows", conf=0.3, y_first=tensorflow, levels=[{"parts": parts, **level}])
    if level:
        decoding["unconfirmed"] = True
    # TensorFlow's exported detectors count from 1, and fine-tuned ones often keep their first class count.
    conventions = Conventions(labels=COCO_91 if tensorflow else COCO_80, loose_class_count=True)
    return Head("detect", "ssd", classes, decoding, tuple(guesses), conventions)


def _by_name(outputs: Sequence[Output]) -> dict[str, Output]:
    roles: dict[str, Output] = {}
    for output in outputs:
        name = output.name.lower()
        role = next((role for role, words in _WORDS.items() if any(word in name for word in words)), None)
        if role and not any(word in name for word in ("raw", "multiclass", "anchor")):
            roles.setdefault(role, output)
    return roles


def _by_shape(outputs: Sequence[Output]) -> dict[str, Output]:
    """Classes and scores have one shape. TensorFlow 1 writes boxes and classes first, and 2 the scores."""
    if len(outputs) != 4:
        return {}
    boxes, *rest = sorted(outputs, key=lambda output: -len(output.shape))
    count = min(reversed(rest), key=lambda output: (len(output.shape), output.shape[1:] != (1,)))
    lists = [output for output in rest if output is not count]
    classes, scores = lists if boxes is outputs[0] else reversed(lists)
    return {"boxes": boxes, "classes": classes, "scores": scores, "count": count}


def _fits(roles: dict[str, Output]) -> bool:
    if not {"boxes", "classes", "scores"} <= set(roles):
        return False
    boxes = roles["boxes"].shape
    lists = all(roles[role].shape[1:] == boxes[1:2] for role in ("classes", "scores"))
    return boxes[2:] == (4,) and lists and ("count" not in roles or roles["count"].shape[1:] in ((), (1,)))


def with_known_shape(output: Output) -> Output:
    """Files leave the shapes of the SSD op's outputs empty, since the op sets them when it is prepared."""
    if output.shape or not output.made_by(SSD_POSTPROCESS.lower()) or output.slot > 3:
        return output
    options = output.makers[0].options
    count = options.get("max_detections", 0) * options.get("max_classes_per_detection", 0) or None
    return replace(output, shape=((1, count, 4), (1, count), (1, count), (1,))[output.slot])
