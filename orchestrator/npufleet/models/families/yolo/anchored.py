"""YOLO heads with anchors, cut at their last convolutions: v2, v3 and v4, and v5 and v7.

No file holds the anchors, and the two groups turn the same shapes into boxes by different formulas.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from npufleet.models.description.vocabularies import VOC_21
from npufleet.models.families.base import (
    IN_YAML,
    Clues,
    Conventions,
    Guess,
    Head,
    ParameterError,
)
from npufleet.models.families.grids import (
    FeatureBlock,
    grid_at,
)
from npufleet.models.families.head_ops import SIGMOIDS
from npufleet.models.families.yolo.blocks import Extras, yolo_head
from npufleet_agent.layout import HeadSpec, LevelSpec

ANCHORED_FAMILIES = ("yolov2", "yolov3", "yolov4", "yolov5", "yolov7")

_V3 = [[10, 13, 16, 30, 33, 23], [30, 61, 62, 45, 59, 119], [116, 90, 156, 198, 373, 326]]
_V4 = [[12, 16, 19, 36, 40, 28], [36, 75, 76, 55, 72, 146], [142, 110, 192, 243, 459, 401]]
_TINY_COARSE = [81, 82, 135, 169, 344, 319]
# The publishers' anchors, by family and number of strides. YOLOv2's are in cells, and the others' in pixels.
_USUAL: dict[tuple[str, int], Sequence[Sequence[float]]] = {
    ("yolov2", 1): [
        [0.57273, 0.677385, 1.87446, 2.06253, 3.33843, 5.47434, 7.88282, 3.52778, 9.77052, 9.16828]
    ],
    ("yolov3", 2): [[10, 14, 23, 27, 37, 58], _TINY_COARSE],
    ("yolov3", 3): _V3,
    ("yolov4", 2): [[23, 27, 37, 58, 81, 82], _TINY_COARSE],
    ("yolov4", 3): _V4,
    ("yolov5", 3): _V3,
    ("yolov7", 3): _V4,
}
_V2_VOC = [[1.08, 1.19, 3.42, 4.41, 6.63, 11.38, 9.42, 5.11, 16.62, 10.52]]
_V2_WIDTHS = (5 * (5 + 20), 5 * (5 + 80))
_DARKNET = Conventions(side=416, pixels="0..1", letterbox=True, padding=128)


def anchored_head(clues: Clues, blocks: list[FeatureBlock], prototypes: FeatureBlock | None) -> Head | None:
    if clues.size is None or any(None in block.rest for block in blocks):
        return None
    if len({block.width for block in blocks}) > 1:
        return None
    blocks = sorted(blocks, key=lambda block: block.rest, reverse=True)
    family, evident = (clues.family, True) if clues.family else _likely_family(clues, clues.size, blocks)
    if family not in ANCHORED_FAMILIES or (family == "yolov2" and len(blocks) > 1):
        return None
    extras, stacked = Extras(prototypes), len(blocks[0].rest) == 3
    anchors = _anchors(clues, family, blocks)
    depth = len(anchors[0]) // 2 if anchors else 3
    width, odd = (blocks[0].width, blocks[0].rest[0] != depth) if stacked else divmod(blocks[0].width, depth)
    classes = width - 5 - extras.width
    if clues.family and classes > 0 and (not anchors or odd) and ("anchors" in clues.settings or not odd):
        hint = f"Set `anchors` {IN_YAML}: widths and heights for each stride, {len(blocks)} in all."
        raise ParameterError("its anchors are missing, or their count does not fit its outputs", hint)
    if not anchors or odd or classes < 1:
        return None
    levels: list[LevelSpec] = []
    for block, sizes in zip(blocks, anchors, strict=True):
        unit = clues.size[0] / block.grid[1] if family == "yolov2" else 1
        pairs = [[side * unit for side in sizes[start : start + 2]] for start in range(0, len(sizes), 2)]
        for index, group in enumerate([pairs] if stacked else [[pair] for pair in pairs]):
            parts = block.parts(index * width, boxes=4, objectness=1, scores=classes, **extras.widths)
            levels.append({"parts": parts, "grids": [block.grid] * len(group), "anchors": group})
    decoding = HeadSpec(logits=blocks[0].output.logits is not False, levels=levels, iou=0.45)
    head = yolo_head(clues, family, classes, extras, decoding)
    if head and family not in ("yolov5", "yolov7"):
        head = _as_darknet(clues, head)
    return head and replace(head, guesses=tuple(_guesses(clues, family, evident)))


def _likely_family(
    clues: Clues, size: tuple[int, int], blocks: list[FeatureBlock]
) -> tuple[str | None, bool]:
    """The family that the backbone suggests, and whether it leaves no doubt about the formula."""
    first, ops = blocks[0], clues.op_names
    if len(blocks) == 1:
        usual = first.width in _V2_WIDTHS and first.rest == grid_at(size, 32)
        return "yolov2" if usual else None, False
    # Darknet's models take no sigmoid of a size, and have none of the SiLU that came with YOLOv5.
    if ops & SIGMOIDS or len(first.rest) == 3:
        return "yolov5", not ops & {"softplus", "tanh"}
    if "anchors" in clues.settings or not first.output.head.convolutions:
        return "yolov5", False
    if "depthwise_conv_2d" in ops:
        return None, False  # None of the published backbones, so no usual anchors either.
    pooled = bool(ops & {"maxpool", "max_pool_2d"})
    if len(blocks) == 2 and pooled:
        return "yolov4" if ops & {"split", "split_v", "slice", "strided_slice"} else "yolov3", False
    if pooled:
        return "yolov4" if ops & {"softplus", "tanh", "mish"} else "yolov5", False
    return "yolov3" if first.width == 3 * (5 + 80) else None, False


def _anchors(clues: Clues, family: str, blocks: list[FeatureBlock]) -> Sequence[Sequence[float]]:
    """A list for each stride, finest first. The user's may be in any order of strides, or all in one list."""
    given = clues.settings.get("anchors")
    if given is None:
        voc = family == "yolov2" and blocks[0].width == _V2_WIDTHS[0]
        return _V2_VOC if voc else _USUAL.get((family, len(blocks)), ())
    sides = [side for row in given for side in row]
    each, odd = divmod(len(sides), len(blocks))
    if odd or each % 2 or min(sides) <= 0:
        return ()
    return sorted((sides[start : start + each] for start in range(0, len(sides), each)), key=sum)


def _as_darknet(clues: Clues, head: Head) -> Head:
    usual_scale = 1.05 if head.family == "yolov4" else 1.0
    decoding: HeadSpec = {
        **head.decoding,
        "kind": "darknet",
        "logits": True,
        "softmax": clues.settings.get("softmax", head.family == "yolov2"),
        "scale_xy": clues.settings.get("scale_xy", usual_scale),
    }
    # Darknet letterboxes for YOLOv2 and v3, and stretches for v4.
    conventions = replace(_DARKNET, letterbox=head.family != "yolov4")
    if head.family == "yolov2" and head.classes == len(VOC_21) - 1:
        conventions = replace(conventions, labels=VOC_21[1:])
    return replace(head, decoding=decoding, conventions=conventions)


def _guesses(clues: Clues, family: str, evident: bool) -> Iterator[Guess]:
    if not evident:
        others = ", ".join(ANCHORED_FAMILIES)
        yield Guess(f"boxes follow {family}'s formula", f"Name the family with --family: one of {others}.")
    if "anchors" not in clues.settings:
        hint = f"Set `anchors` {IN_YAML} to those of its training, or name another family."
        yield Guess(f"the anchors are {family}'s usual ones", hint)
