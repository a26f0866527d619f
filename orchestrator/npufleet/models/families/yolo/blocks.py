"""What all forms of a YOLO head share: their candidates, and what follows the class scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from npufleet.models.families.base import IN_YAML, Clues, Conventions, Guess, Head, family_guess
from npufleet.models.families.grids import FeatureBlock, grids_of
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import HeadSpec

BINNED_BOX = 64
_COMPILED_OPS = {"ethos-u", "neutrongraph", "neutronop"}
_COCO_KEYPOINTS = [17, 3]
CONVENTIONS = Conventions(pixels="0..1", letterbox=True)


@dataclass(frozen=True)
class Extras:
    """What follows a candidate's class scores."""

    prototypes: FeatureBlock | None = None
    keypoints: Sequence[int] = ()
    guessed: bool = False
    oriented: bool = False

    @property
    def widths(self) -> dict[str, int]:
        if self.prototypes:
            return {"coefficients": self.prototypes.width}
        if self.oriented:
            return {"angles": 1}
        return {"keypoints": math.prod(self.keypoints)} if self.keypoints else {}

    @property
    def width(self) -> int:
        return sum(self.widths.values())


def candidate_axis(clues: Clues, size: tuple[int, int], output: Output) -> int | None:
    told = clues.label_count or clues.told
    # Other models' outputs can match by chance, above all a single grid, but have fewer cells per feature.
    for fewest_grids, cells_per_feature in ((2, 1), (1, 8)):
        for axis in (2, 1):
            count, width = output.shape[axis] or 0, output.shape[3 - axis] or 0
            gridded = grids_of(size, count, fewest_grids) or grids_of(size, count / 3, 2)
            if gridded and (told or count >= cells_per_feature * width):
                return axis
    if output.shape[1:].count(None) == 1:
        return output.shape.index(None, 1)
    if clues.told and None not in output.shape[1:]:
        return max((2, 1), key=lambda axis: output.shape[axis] or 0)
    return None


def is_compiled(clues: Clues) -> bool:
    return bool(clues.op_names & _COMPILED_OPS)


def is_oriented(clues: Clues) -> bool:
    """Whether the model is said to give oriented boxes, or turns its boxes by an angle."""
    said = clues.settings.get("task") == "obb" or clues.family == "yolo-obb"
    return said or any({"sin", "cos"} <= output.head.names for output in clues.outputs)


def extras_of(clues: Clues, prototypes: FeatureBlock | None, room: int, pieces: Sequence[int] = ()) -> Extras:
    """`room` is the width of scores and extras together; `pieces` are its parts, if the graph shows them."""
    if prototypes:
        return Extras(prototypes)
    if is_oriented(clues):
        return Extras(oriented=True)
    stated, task = clues.settings.get("kpt_shape"), clues.settings.get("task")
    if stated and math.prod(stated) < room:
        return Extras(None, stated)
    if len(pieces) == 2:
        width = pieces[1]
    elif task == "pose":
        width = room - (clues.label_count or 1)
    elif room == 1 + math.prod(_COCO_KEYPOINTS) and clues.label_count != room and len(pieces) != 1:
        width = 0 if task == "detect" else room - 1
    else:
        width = 0
    values = next((values for values in (3, 2) if width > 0 and width % values == 0), None)
    return Extras(None, [width // values, values], guessed=True) if values else Extras()


def yolo_head(clues: Clues, family: str, classes: int | None, extras: Extras, own: HeadSpec) -> Head | None:
    """Complete the decoding that a rule found with YOLO's thresholds, its task and its guesses."""
    if classes is not None and classes < 1:
        return None
    task = "segment" if extras.prototypes else "pose" if extras.keypoints else "detect"
    decoding: HeadSpec = {
        "kind": "candidates",
        "conf": 0.25,
        "iou": 0.45 if family in ("yolov5", "yolov7") else 0.7,
        **own,
    }
    if extras.keypoints:
        decoding["keypoints"] = list(extras.keypoints)
    if extras.prototypes and clues.settings.get("task") != "detect":
        decoding["prototypes"] = extras.prototypes.output.part(extras.prototypes.axis)
    elif extras.prototypes:
        task = "detect"
    if extras.oriented:
        decoding["kind"] = "oriented-rows" if decoding["kind"] == "rows" else "oriented"
        task, family = "obb", "yolo-obb"
    guesses = []
    # A detector's scores come from a sigmoid, or from the convolutions at which it was cut.
    shown = any(output.head.has_sigmoid or output.head.only_rearranges for output in clues.outputs)
    # A compiler hides those ops. The shapes of YOLO's grids and the check of the values are then enough.
    shown = shown or is_compiled(clues)
    if not (clues.told or clues.label_count):
        guesses.append(family_guess(f"the outputs are a YOLO head for the task {task}", family, shown))
    if not clues.told:
        decoding["unconfirmed"] = True
    if extras.guessed:
        message = "the model gives {} keypoints of {} values".format(*extras.keypoints)
        hint = f"If not, set `kpt_shape` {IN_YAML}, or pass --task."
        guesses.append(Guess(message, hint, confirmed=list(extras.keypoints) == _COCO_KEYPOINTS))
    return Head(task, family, classes, decoding, tuple(guesses), CONVENTIONS)
