"""Recognises what a model's outputs mean, by rule and never by a file's name or hash."""

from __future__ import annotations

import math
from collections.abc import Sequence

from npufleet.models.families.outputs import Clues, Head, Output
from npufleet.models.families.yolo import recognise_yolo
from npufleet.models.tflite.reader import SSD_POSTPROCESS

RAW = Head("raw", "raw")

_SSD_ROLES = ("boxes", "classes", "scores", "count")
_SSD_WORDS = {"count": ("num", "count"), "boxes": ("box", "location"), "scores": ("score",)}
_SSD_WORDS["classes"] = ("class", "label", "categor")
_IF_NOT = "If not, pass --task raw."
_MAX_SEMANTIC_CLASSES = 200


def recognise(clues: Clues) -> Head | None:
    """The first family that fits the outputs, and the task if one is stated."""
    task = clues.settings.get("task")
    if task == "raw":
        return RAW
    for rule in (_ssd, _movenet, _class_map, recognise_yolo, _classifier, _class_scores):
        head = rule(clues)
        if head and task in (None, head.task):
            return head
    return None


def _ssd(clues: Clues) -> Head | None:
    outputs = clues.outputs
    if clues.size is None or len(outputs) < 3:
        return None
    guesses, classes, level = [], None, {}
    postprocessed = [output for output in outputs if output.made_by(SSD_POSTPROCESS.lower())]
    roles = {_SSD_ROLES[output.slot]: output for output in postprocessed if output.slot < 4}
    if roles:
        classes = postprocessed[0].makers[0].options.get("num_classes")
    elif not _ssd_fits(roles := _ssd_by_name(outputs)):
        roles, level = _ssd_by_shape(outputs), {"rival": "classes"}
        guesses.append(("the outputs are an SSD's, and that its classes are the whole numbers", _IF_NOT))
    if not (_ssd_fits(roles) or (postprocessed and len(roles) == 4)):
        return None
    parts = {role: output.part(2 if role == "boxes" else None) for role, output in roles.items()}
    # Only TensorFlow's detectors put y first, and they all give a count.
    if "count" not in roles:
        guesses.append(("the boxes are x1, y1, x2, y2", _IF_NOT))
    levels = [{"parts": parts, **level}]
    decoding = {"kind": "rows", "conf": 0.3, "y_first": "count" in roles, "levels": levels}
    return Head("detect", "ssd", classes, decoding, tuple(guesses))


def _ssd_by_name(outputs: Sequence[Output]) -> dict[str, Output]:
    roles: dict[str, Output] = {}
    for output in outputs:
        name = output.name.lower()
        role = next((role for role, words in _SSD_WORDS.items() if any(word in name for word in words)), None)
        if role and not any(word in name for word in ("raw", "multiclass", "anchor")):
            roles.setdefault(role, output)
    return roles


def _ssd_by_shape(outputs: Sequence[Output]) -> dict[str, Output]:
    """Classes and scores have one shape. TensorFlow 1 writes boxes and classes first, and 2 the scores."""
    if len(outputs) != 4:
        return {}
    boxes, *rest = sorted(outputs, key=lambda output: -len(output.shape))
    count = min(reversed(rest), key=lambda output: (len(output.shape), output.shape[1:] != (1,)))
    lists = [output for output in rest if output is not count]
    classes, scores = lists if boxes is outputs[0] else reversed(lists)
    return {"boxes": boxes, "classes": classes, "scores": scores, "count": count}


def _ssd_fits(roles: dict[str, Output]) -> bool:
    if not {"boxes", "classes", "scores"} <= set(roles):
        return False
    boxes = roles["boxes"].shape
    lists = all(roles[role].shape[1:] == boxes[1:2] for role in ("classes", "scores"))
    return boxes[2:] == (4,) and lists and ("count" not in roles or roles["count"].shape[1:] in ((), (1,)))


def _movenet(clues: Clues) -> Head | None:
    if clues.size is None or len(clues.outputs) != 1:
        return None
    output = clues.outputs[0]
    decoding = {"conf": 0.2, "keypoints": [17, 3]}
    if output.shape[1:] == (1, 17, 3):
        levels = [{"parts": {"keypoints": output.part(3)}}]
        return Head("pose", "movenet", 1, {**decoding, "kind": "keypoints", "levels": levels})
    if output.shape[1:] == (6, 56):
        parts = {
            "keypoints": output.part(2, 0, 51),
            "boxes": output.part(2, 51, 55),
            "scores": output.part(2, 55),
        }
        return Head(
            "pose", "movenet", 1, {**decoding, "kind": "rows", "y_first": True, "levels": [{"parts": parts}]}
        )
    return None


def _classifier(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    if len(clues.outputs) != 1 or len(output.shape) < 2 or None in output.shape[1:]:
        return None
    axis = max(range(1, len(output.shape)), key=lambda axis: output.shape[axis] or 0)
    classes = output.shape[axis] or 0
    if not classes or math.prod(size or 0 for size in output.shape[1:]) != classes:
        return None
    told = "task" in clues.settings or clues.label_count == classes
    evident = output.made_by("softmax") or (clues.size and (output.squashed or classes in (1000, 1001)))
    if not (told or evident or (clues.size and output.logits and classes > 1)):
        return None
    guesses = () if told or evident else ((f"the output is the logits of {classes} classes", _IF_NOT),)
    decoding = {"logits": output.logits, "levels": [{"parts": {"scores": output.part(axis)}}]}
    return Head("classify", "classifier", classes, decoding, guesses)


def _covers(grid: Sequence[int | None], size: tuple[int, int]) -> bool:
    """Whether this height and width are the input's, or a whole fraction of them."""
    strides = (1, 2, 4, 8, 16)
    grids = [(math.ceil(size[1] / stride), math.ceil(size[0] / stride)) for stride in strides]
    return tuple(grid) in (*grids, (None, None))


def _class_map(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    chosen = output.made_by("arg_max", "argmax")
    whole_numbers = output.tensor.dtype in ("int32", "int64") and output.tensor.scale is None
    grid = [size for size in output.shape[1:] if size != 1]
    if clues.size is None or len(clues.outputs) != 1 or not _covers(grid, clues.size):
        return None
    if not (chosen or whole_numbers):
        return None
    counts = [size for size in output.maker_input[1:] if size not in grid] if chosen else []
    # The map has no feature axis, so the batch's first image is one feature on its grid.
    axis = output.shape.index(1, 1) if 1 in output.shape[1:] else None
    decoding = {"levels": [{"parts": {"classes": output.part(axis)}}]}
    return Head("semantic", "semantic", counts[0] if len(counts) == 1 else None, decoding)


def _class_scores(clues: Clues) -> Head | None:
    # torchvision's models add a second, auxiliary output of the same shape.
    output = clues.outputs[0]
    if (
        clues.size is None
        or len(output.shape) != 4
        or any(one.shape != output.shape for one in clues.outputs)
    ):
        return None
    for axis, grid in ((3, output.shape[1:3]), (1, output.shape[2:])):
        width = output.shape[axis]
        if not width or not _covers(grid, clues.size):
            continue
        classes = max(width, 2)
        told = "task" in clues.settings or clues.label_count == classes
        # One or three channels are as often a depth map or a picture.
        likely = output.made_by("softmax") or (width == 1 and output.squashed)
        if told or likely or (width not in (1, 3) and width <= _MAX_SEMANTIC_CLASSES and output.logits):
            decoding = {
                "logits": output.logits is not False,
                "levels": [{"parts": {"scores": output.part(axis)}}],
            }
            guesses = () if told else ((f"the output scores {classes} classes for each pixel", _IF_NOT),)
            return Head("semantic", "semantic", classes, decoding, guesses)
    return None
