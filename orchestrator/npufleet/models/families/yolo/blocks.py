"""What all forms of a YOLO head share: grids, blocks of features, and what follows the class scores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from npufleet.models.families.base import Clues, Conventions, Head
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import HeadSpec, PartSpec

_STRIDES = (4, 8, 16, 32, 64)
BINNED_BOX = 64
_COCO_KEYPOINTS = [17, 3]
_CONVENTIONS = Conventions(pixels="0..1", letterbox=True)

Grid = tuple[int, int]
Parts = dict[str, PartSpec]


@dataclass(frozen=True)
class FeatureBlock:
    """An output, read as `width` features along `axis` for each of its candidates."""

    output: Output
    axis: int

    @property
    def width(self) -> int:
        return self.output.shape[self.axis] or 0

    @property
    def rest(self) -> tuple[int | None, ...]:
        return tuple(size for axis, size in enumerate(self.output.shape) if axis not in (0, self.axis))

    @property
    def grid(self) -> list[int]:
        """The height and width of its cells, for a block whose sizes are known."""
        return [size or 0 for size in self.rest[-2:]]

    def parts(self, start: int = 0, /, **widths: int) -> Parts:
        parts = {}
        for name, width in widths.items():
            if width:
                parts[name] = self.output.part(self.axis, start, start + width)
            start += width
        return parts


@dataclass(frozen=True)
class Extras:
    """What follows a candidate's class scores."""

    prototypes: FeatureBlock | None = None
    keypoints: Sequence[int] = ()
    guessed: bool = False

    @property
    def widths(self) -> dict[str, int]:
        if self.prototypes:
            return {"coefficients": self.prototypes.width}
        return {"keypoints": math.prod(self.keypoints)} if self.keypoints else {}

    @property
    def width(self) -> int:
        return sum(self.widths.values())


def grid_at(size: tuple[int, int], stride: int) -> Grid:
    return math.ceil(size[1] / stride), math.ceil(size[0] / stride)


def grids_of(size: tuple[int, int], cells: float | None, fewest: int = 1) -> list[Grid]:
    """The run of strides that has this many cells in all."""
    for first in range(len(_STRIDES)):
        for last in range(first + fewest, len(_STRIDES) + 1):
            grids = [grid_at(size, stride) for stride in _STRIDES[first:last]]
            if sum(map(math.prod, grids)) == cells:
                return grids
    return []


def on_grid(output: Output, size: tuple[int, int]) -> list[FeatureBlock]:
    """The ways to read a 4-D output as features on one of the strides' grids."""
    grids = [grid_at(size, stride) for stride in (2, *_STRIDES)]
    blocks = [FeatureBlock(output, axis) for axis in (1, 3) if len(output.shape) == 4]
    return [block for block in blocks if block.width and (block.rest in grids or block.rest == (None, None))]


def candidate_axis(clues: Clues, size: tuple[int, int], output: Output) -> int | None:
    told = clues.label_count or "task" in clues.settings
    # Other models' outputs can match by chance, above all a single grid, but have fewer cells per feature.
    for fewest_grids, cells_per_feature in ((2, 1), (1, 8)):
        for axis in (2, 1):
            count, width = output.shape[axis] or 0, output.shape[3 - axis] or 0
            gridded = grids_of(size, count, fewest_grids) or grids_of(size, count / 3, 2)
            if gridded and (told or count >= cells_per_feature * width):
                return axis
    if output.shape[1:].count(None) == 1:
        return output.shape.index(None, 1)
    if "task" in clues.settings and None not in output.shape[1:]:
        return max((2, 1), key=lambda axis: output.shape[axis] or 0)
    return None


def extras_of(clues: Clues, prototypes: FeatureBlock | None, room: int, pieces: Sequence[int] = ()) -> Extras:
    """`room` is the width of scores and extras together; `pieces` are its parts, if the graph shows them."""
    if prototypes:
        return Extras(prototypes)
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
        "iou": 0.45 if family == "yolov5" else 0.7,
        **own,
    }
    if extras.keypoints:
        decoding["keypoints"] = list(extras.keypoints)
    if extras.prototypes and clues.settings.get("task") != "detect":
        decoding["prototypes"] = extras.prototypes.output.part(extras.prototypes.axis)
    elif extras.prototypes:
        task = "detect"
    guesses = []
    if not (clues.label_count or "task" in clues.settings):
        guesses.append((f"the outputs are a YOLO head for the task {task}", "If not, pass --task."))
    if extras.guessed:
        message = "the model gives {} keypoints of {} values".format(*extras.keypoints)
        guesses.append((message, "If not, set `kpt_shape` in a YAML file beside the model, or pass --task."))
    return Head(task, family, classes, decoding, tuple(guesses), _CONVENTIONS)
