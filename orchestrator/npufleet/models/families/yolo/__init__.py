"""Recognises YOLO's heads by their shapes: joined, split, cut at the convolutions, or with boxes chosen."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from npufleet.models.families.outputs import Clues, Head, Output

_STRIDES = (4, 8, 16, 32, 64)
_BINNED_BOX = 64
_COCO_KEYPOINTS = [17, 3]
_CHOOSING_OPS = {"topk", "topk_v2", "nonmaxsuppression", "non_max_suppression_v4", "non_max_suppression_v5"}
_V5_ANCHORS = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
_USUAL_ROW_COUNTS = (100, 300, 1000)
_OBJECT_TASKS = ("detect", "segment", "pose")

Grid = tuple[int, int]
Parts = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _Block:
    """An output, read as `width` features along `axis` for each of its candidates."""

    output: Output
    axis: int

    @property
    def width(self) -> int:
        return self.output.shape[self.axis] or 0

    @property
    def rest(self) -> tuple[int | None, ...]:
        return tuple(size for axis, size in enumerate(self.output.shape) if axis not in (0, self.axis))

    def parts(self, start: int = 0, /, **widths: int) -> Parts:
        parts = {}
        for name, width in widths.items():
            if width:
                parts[name] = self.output.part(self.axis, start, start + width)
            start += width
        return parts


@dataclass(frozen=True)
class _Extras:
    """What follows a candidate's class scores."""

    prototypes: _Block | None = None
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


def recognise_yolo(clues: Clues) -> Head | None:
    if clues.size is None or clues.settings.get("task", "detect") not in _OBJECT_TASKS:
        return None
    outputs, prototypes = _without_prototypes(clues, clues.size)
    flat = [_sized(clues, output, prototypes) for output in outputs if len(output.shape) == 3]
    if not flat:
        return _cut(clues, clues.size, outputs, prototypes)
    # Some YOLOv5 exports keep their per-stride outputs beside the joined one.
    if len(flat) == 1 and all(len(output.shape) in (3, 5) for output in outputs):
        chosen = (_chosen(clues, clues.size, _Block(flat[0], axis), prototypes) for axis in (2, 1))
        return next(filter(None, chosen), None) or _joined(clues, clues.size, flat[0], prototypes)
    return _split(clues, clues.size, flat, prototypes) if len(flat) == len(outputs) else None


def _sized(clues: Clues, output: Output, prototypes: _Block | None) -> Output:
    """A dynamic export may state no size at all, and then Ultralytics' metadata gives the features."""
    if output.shape[1:] != (None, None) or not (clues.label_count and "ultralytics" in clues.settings):
        return output
    extra = _Extras(prototypes, clues.settings.get("kpt_shape", ())).width
    sizes = (None, 6 + extra) if clues.settings.get("end2end") else (4 + clues.label_count + extra, None)
    return replace(output, shape=(output.shape[0], *sizes))


def _grid(size: tuple[int, int], stride: int) -> Grid:
    return math.ceil(size[1] / stride), math.ceil(size[0] / stride)


def _grids_of(size: tuple[int, int], cells: float | None, fewest: int = 1) -> list[Grid]:
    """The run of strides that has this many cells in all."""
    for first in range(len(_STRIDES)):
        for last in range(first + fewest, len(_STRIDES) + 1):
            grids = [_grid(size, stride) for stride in _STRIDES[first:last]]
            if sum(map(math.prod, grids)) == cells:
                return grids
    return []


def _on_grid(output: Output, size: tuple[int, int]) -> list[_Block]:
    """The ways to read a 4-D output as features on one of the strides' grids."""
    grids = [_grid(size, stride) for stride in (2, *_STRIDES)]
    blocks = [_Block(output, axis) for axis in (1, 3) if len(output.shape) == 4]
    return [block for block in blocks if block.width and (block.rest in grids or block.rest == (None, None))]


def _without_prototypes(clues: Clues, size: tuple[int, int]) -> tuple[list[Output], _Block | None]:
    """The prototypes are alone on the finest grid, which is finer than stride 8."""
    blocks = [block for output in clues.outputs for block in _on_grid(output, size)]
    # 32 prototypes on a grid of 32x32 can be read both ways; the input's order settles it.
    blocks.sort(key=lambda block: (block.axis == 1) != clues.channels_first)
    fine = [block for block in blocks if block.rest in (_grid(size, 2), _grid(size, 4), (None, None))]
    if sum(len(output.shape) == 4 for output in clues.outputs) == 1:
        fine = fine or blocks
    if len({block.output.index for block in fine}) != 1 or fine[0].width > _BINNED_BOX:
        return list(clues.outputs), None
    return [output for output in clues.outputs if output is not fine[0].output], fine[0]


def _extras(clues: Clues, prototypes: _Block | None, room: int, pieces: Sequence[int] = ()) -> _Extras:
    """`room` is the width of scores and extras together; `pieces` are its parts, if the graph shows them."""
    if prototypes:
        return _Extras(prototypes)
    stated, task = clues.settings.get("kpt_shape"), clues.settings.get("task")
    if stated and math.prod(stated) < room:
        return _Extras(None, stated)
    if len(pieces) == 2:
        width = pieces[1]
    elif task == "pose":
        width = room - (clues.label_count or 1)
    elif room == 1 + math.prod(_COCO_KEYPOINTS) and clues.label_count != room and len(pieces) != 1:
        width = 0 if task == "detect" else room - 1
    else:
        width = 0
    values = next((values for values in (3, 2) if width > 0 and width % values == 0), None)
    return _Extras(None, [width // values, values], guessed=True) if values else _Extras()


def _head(clues: Clues, family: str, classes: int | None, extras: _Extras, **decoding: Any) -> Head | None:
    if classes is not None and classes < 1:
        return None
    task = "segment" if extras.prototypes else "pose" if extras.keypoints else "detect"
    decoding = {"kind": "candidates", "conf": 0.25, "iou": 0.45 if family == "yolov5" else 0.7} | decoding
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
    return Head(task, family, classes, decoding, tuple(guesses))


def _chosen(clues: Clues, size: tuple[int, int], block: _Block, prototypes: _Block | None) -> Head | None:
    """Rows of x1, y1, x2, y2, score, class and extras, from an NMS-free head or NMS inside the model."""
    (count,) = block.rest
    # With features first this is also the shape of a raw head, so only the count of rows can tell.
    told = block.axis == 2 and (clues.settings.get("end2end") or clues.op_names & _CHOOSING_OPS)
    gridded = _grids_of(size, count, 2) or _grids_of(size, (count or 0) / 3, 2)
    if _grids_of(size, block.width, 2) or not (told or (count in _USUAL_ROW_COUNTS and not gridded)):
        return None
    extras = _extras(clues, prototypes, block.width - 5)
    if block.width != 6 + extras.width:
        return None
    parts = block.parts(boxes=4, scores=1, classes=1, **extras.widths)
    return _head(clues, "yolo-end2end", None, extras, kind="rows", y_first=False, levels=[{"parts": parts}])


def _candidate_axis(clues: Clues, size: tuple[int, int], output: Output) -> int | None:
    told = clues.label_count or "task" in clues.settings
    # Other models' outputs can match by chance, above all a single grid, but have fewer cells per feature.
    for fewest_grids, cells_per_feature in ((2, 1), (1, 8)):
        for axis in (2, 1):
            count, width = output.shape[axis] or 0, output.shape[3 - axis] or 0
            gridded = _grids_of(size, count, fewest_grids) or _grids_of(size, count / 3, 2)
            if gridded and (told or count >= cells_per_feature * width):
                return axis
    if output.shape[1:].count(None) == 1:
        return output.shape.index(None, 1)
    if "task" in clues.settings and None not in output.shape[1:]:
        return max((2, 1), key=lambda axis: output.shape[axis] or 0)
    return None


def _joined(clues: Clues, size: tuple[int, int], output: Output, prototypes: _Block | None) -> Head | None:
    axis = _candidate_axis(clues, size, output)
    if axis is None:
        return None
    block, count = _Block(output, 3 - axis), output.shape[axis]
    if _has_objectness(clues, size, block, count, prototypes.width if prototypes else 0):
        extras = _Extras(prototypes)
        classes = block.width - 5 - extras.width
        parts = block.parts(boxes=4, objectness=1, scores=classes, **extras.widths)
        return _head(clues, "yolov5", classes, extras, logits=False, levels=[{"parts": parts}])
    pieces = _pieces_after_box(block)
    if len(pieces) == 2 and pieces[1] == 1:
        return None  # The last feature is the angle of an oriented box.
    extras = _extras(clues, prototypes, block.width - 4, pieces)
    classes = block.width - 4 - extras.width
    parts = block.parts(boxes=4, scores=classes, **extras.widths)
    return _head(clues, "yolo", classes, extras, logits=False, levels=[{"parts": parts}])


def _has_objectness(
    clues: Clues, size: tuple[int, int], block: _Block, count: int | None, extra: int
) -> bool:
    if clues.label_count == block.width - 4 - extra and not (count and _grids_of(size, count / 3, 2)):
        return False
    if count and _grids_of(size, count):
        return block.axis == 2 and block.width - 5 - extra == (clues.label_count or 80)
    return bool(count and _grids_of(size, count / 3)) or block.axis == 2


def _pieces_after_box(block: _Block) -> list[int]:
    widths = [shape[block.axis] or 0 for shape in block.output.joined if len(shape) == 3]
    if sum(widths) != block.width:
        return []
    return next((widths[taken:] for taken in range(1, 5) if sum(widths[:taken]) == 4), [])


def _split(clues: Clues, size: tuple[int, int], flat: list[Output], prototypes: _Block | None) -> Head | None:
    axes = [_candidate_axis(clues, size, output) for output in flat]
    blocks = [_Block(output, 3 - axis) for output, axis in zip(flat, axes, strict=True) if axis]
    if len(blocks) != len(flat) or len({block.rest for block in blocks}) != 1:
        return None
    level = _roles(clues, blocks, prototypes)
    if level is None:
        return None
    entry = level.entry
    if level.box_width > 4:
        entry["grids"] = [list(grid) for grid in _grids_of(size, blocks[0].rest[0])]
        if not entry["grids"]:
            return None
    logits = level.box_width > 4 if level.logits is None else level.logits
    return _guessing(_head(clues, "yolo", level.classes, level.extras, logits=logits, levels=[entry]), level)


@dataclass(frozen=True)
class _Level:
    parts: Parts
    classes: int
    box_width: int
    extras: _Extras
    logits: bool | None
    # The part that may be the scores instead, which the agent settles by their values.
    rival: str | None = None

    @property
    def entry(self) -> dict[str, Any]:
        return {"parts": self.parts, **({"rival": self.rival} if self.rival else {})}


def _guessing(head: Head | None, level: _Level) -> Head | None:
    if head is None or not level.rival:
        return head
    message = f"of the scores and the {level.rival}, which have one shape, the lower values are the scores"
    return replace(head, guesses=(*head.guesses, (message, "If not, put 'scores' in that output's name.")))


def _roles(clues: Clues, blocks: list[_Block], prototypes: _Block | None) -> _Level | None:
    """Tell apart the boxes, scores and extras of one set of candidates."""

    def likeness_to_scores(block: _Block) -> tuple[bool, bool]:
        named = any(word in block.output.name.lower() for word in ("score", "cls", "class", "cv3"))
        return block.output.squashed, named

    readings = []
    for boxes in (block for block in blocks if block.width in (4, _BINNED_BOX)):
        for scores in (block for block in blocks if block is not boxes):
            others = [block for block in blocks if block not in (boxes, scores)]
            # Some vendors add the sum of the class scores, as a shortcut for their own decoders.
            others = [block for block in others if block.width != 1]
            pieces = [scores.width, *(block.width for block in others)]
            extras = _extras(clues, prototypes, sum(pieces), pieces)
            if pieces[1:] == list(extras.widths.values()):
                parts = boxes.parts(boxes=boxes.width) | scores.parts(scores=scores.width)
                parts |= others[0].parts(**extras.widths) if others else {}
                level = _Level(parts, scores.width, boxes.width, extras, scores.output.logits)
                rank = (scores.width == clues.label_count, *likeness_to_scores(scores))
                readings.append(((*rank, boxes.width, -scores.width), level))
    if not readings:
        return None
    best = max(rank for rank, _ in readings)
    first, *tied = (level for rank, level in readings if rank == best)
    rivals = (name for other in tied for name, part in first.parts.items() if part == other.parts["scores"])
    return replace(first, rival=next((name for name in rivals if name != "scores"), None))


def _cut(
    clues: Clues, size: tuple[int, int], outputs: list[Output], prototypes: _Block | None
) -> Head | None:
    """The outputs of the head's last convolutions, a set for each stride."""
    if all(len(output.shape) == 5 and output.shape[1] == 3 for output in outputs):
        return _anchored(clues, [_Block(output, 4) for output in outputs], prototypes)
    readings = [{block.axis: block for block in _on_grid(output, size)} for output in outputs]
    axis = next((axis for axis in (1, 3) if all(axis in reading for reading in readings)), None)
    by_grid: dict[Any, list[_Block]] = defaultdict(list)
    for reading in readings if axis else ():
        by_grid[reading[axis or 0].rest].append(reading[axis or 0])
    widths = {tuple(sorted(block.width for block in blocks)) for blocks in by_grid.values()}
    if len(by_grid) < 2 or len(widths) != 1 or (None, None) in by_grid:
        return None
    grids = sorted(by_grid, reverse=True)
    if len(by_grid[grids[0]]) == 1:
        return _cut_whole(clues, [by_grid[grid][0] for grid in grids], prototypes)
    levels = [level for grid in grids if (level := _roles(clues, by_grid[grid], prototypes))]
    if len(levels) != len(grids):
        return None
    entries = [level.entry | {"grids": [list(grid)]} for level, grid in zip(levels, grids, strict=True)]
    first = levels[0]
    head = _head(clues, "yolo", first.classes, first.extras, logits=first.logits is not False, levels=entries)
    return _guessing(head, first)


def _cut_whole(clues: Clues, blocks: list[_Block], prototypes: _Block | None) -> Head | None:
    """One output for each stride: YOLOv8's bins and scores, or YOLOv5's three anchors side by side."""
    width, extra = blocks[0].width, prototypes.width if prototypes else 0
    extras = _extras(clues, prototypes, width - _BINNED_BOX)
    classes = width - _BINNED_BOX - extras.width
    anchored_classes = width // 3 - 5 - extra if width % 3 == 0 else 0
    expected = clues.label_count or 80
    joined = bool(blocks[0].output.joined)
    if anchored_classes > 0 and classes != expected and not (joined and classes > 0):
        return _anchored(clues, blocks, prototypes)
    if not (joined or classes == expected or "task" in clues.settings):
        return None
    levels = [
        {
            "parts": block.parts(boxes=_BINNED_BOX, scores=classes, **extras.widths),
            "grids": [list(block.rest)],
        }
        for block in blocks
    ]
    return _head(clues, "yolo", classes, extras, logits=True, levels=levels)


def _anchored(clues: Clues, blocks: list[_Block], prototypes: _Block | None) -> Head | None:
    anchors = clues.settings.get("anchors", _V5_ANCHORS)
    if len(anchors) != len(blocks) or any(None in block.rest for block in blocks):
        return None
    extras, stacked = _Extras(prototypes), len(blocks[0].rest) == 3
    width = blocks[0].width // (1 if stacked else 3)
    classes = width - 5 - extras.width
    levels = []
    for block, sizes in zip(sorted(blocks, key=lambda block: block.rest, reverse=True), anchors, strict=True):
        pairs = [list(sizes[start : start + 2]) for start in (0, 2, 4)]
        for index, group in enumerate([pairs] if stacked else [[pair] for pair in pairs]):
            parts = block.parts(index * width, boxes=4, objectness=1, scores=classes, **extras.widths)
            levels.append({"parts": parts, "grids": [list(block.rest[-2:])] * len(group), "anchors": group})
    head = _head(clues, "yolov5", classes, extras, logits=blocks[0].output.logits is not False, levels=levels)
    if head is None or "anchors" in clues.settings:
        return head
    hint = "If training chose others, set `anchors` in a YAML file beside the model."
    return replace(head, guesses=(("the anchors are YOLOv5's defaults", hint),))
