"""SSDs without their post-processing: TensorFlow's, UltraFace, and MediaPipe's BlazeFace and its kin."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from npufleet.models.description.vocabularies import COCO_91
from npufleet.models.families.base import (
    IN_YAML,
    Clues,
    Conventions,
    Guess,
    Head,
    ParameterError,
    family_guess,
)
from npufleet.models.families.grids import (
    convolution_results,
)
from npufleet.models.families.ssd.pairs import Pairs, pair_readings
from npufleet_agent.layout import HeadSpec

if TYPE_CHECKING:
    from npufleet_agent.vision.records import Array

_SCALES = [10.0, 10.0, 5.0, 5.0]
_ULTRAFACE = Conventions(side=320, pixels="-1..1", labels=("background", "face"))
_BLAZE = Conventions(side=128, pixels="-1..1", letterbox=True, padding=0, labels=())
_FACE_BOX_WIDTH, _PALM_BOX_WIDTH = 16, 18


def recognise(clues: Clues) -> Head | None:
    readings = list(pair_readings(clues.outputs))
    if clues.size is None or not readings:
        return None
    # Each rule imports its priors itself, since they need numpy, which is slow to load.
    rules = {"ultraface": _ultraface, "blazeface": _blazeface, "ssd": _ssd}
    for pairs in readings:
        for family, rule in rules.items():
            if clues.family in (None, family) and (head := rule(clues, clues.size, pairs)):
                return head
    if clues.family:
        count, given = max(pairs.count for pairs in readings), clues.settings.get("anchors")
        cause = (
            f"`anchors` does not hold {count} rows of 4" if given else "its anchors are not the usual ones"
        )
        raise ParameterError(
            cause, f"Set `anchors` {IN_YAML} to a file with a row for each of its {count} boxes."
        )
    return None


def _ultraface(clues: Clues, size: tuple[int, int], pairs: Pairs) -> Head | None:
    from npufleet.models.families.ssd.priors import ultraface_priors

    if pairs.box_width != 4 or not (
        clues.family or (pairs.score_width == 2 and "anchors" not in clues.settings)
    ):
        return None
    priors = _priors(clues, size, pairs, [ultraface_priors(size)])
    if priors is None:
        return None
    decoding = _decoding(clues, pairs, priors, HeadSpec(conf=0.7, iou=0.3, softmax=True))
    conventions = _ULTRAFACE if pairs.score_width == 2 else replace(_ULTRAFACE, labels=())
    return _head(clues, "ultraface", pairs, decoding, (), conventions)


def _blazeface(clues: Clues, size: tuple[int, int], pairs: Pairs) -> Head | None:
    from npufleet.models.families.ssd.priors import blaze_priors

    if pairs.score_width != 1 or not (clues.family or pairs.box_width > 4):
        return None
    priors = _priors(clues, size, pairs, list(blaze_priors(size)))
    if priors is None or (pairs.boxes.head.convolutions and not pairs.boxes.head.only_rearranges):
        return None
    own = HeadSpec(conf=0.5, iou=0.3, log_sizes=False, box_scales=[*size, *size], decoded=False)
    own["keypoints"] = [(pairs.box_width - 4) // 2, 2]
    decoding = _decoding(clues, pairs, priors, own)
    if pairs.box_width == _FACE_BOX_WIDTH:
        return _head(clues, "blazeface", pairs, decoding, (), replace(_BLAZE, labels=("face",)))
    guess = family_guess(
        "the outputs are those of one of MediaPipe's palm or pose detectors", "blazeface", True
    )
    # MediaPipe has fed its palm detectors both ranges.
    conventions = (
        replace(_BLAZE, pixels="0..1", pixels_vary=True) if pairs.box_width == _PALM_BOX_WIDTH else _BLAZE
    )
    return _head(clues, "blazeface", pairs, decoding, (guess,), conventions)


def _ssd(clues: Clues, size: tuple[int, int], pairs: Pairs) -> Head | None:
    from npufleet.models.families.ssd.priors import tensorflow_priors

    if pairs.box_width != 4:
        return None
    priors = _priors(clues, size, pairs, [tensorflow_priors(size)], y_first=True)
    own = HeadSpec(conf=0.3, iou=0.6, y_first=priors is not None)
    conventions = Conventions(side=300, labels=COCO_91, loose_class_count=True)
    if priors is None:
        # PyTorch's SSDs compute their boxes in the graph, and leave only NMS to do.
        finished = "exp" in pairs.boxes.head.names and pairs.scores.made_by("softmax")
        guess = family_guess("the outputs are an SSD's boxes, x first, and scores, background first", "ssd")
        return (
            _head(clues, "ssd", pairs, _decoding(clues, pairs, None, own), (guess,), conventions)
            if finished
            else None
        )
    guesses = []
    if "anchors" not in clues.settings:
        conventions = replace(conventions, pixels="-1..1")
        hint = f"If training used others, set `anchors` {IN_YAML}."
        stock = pairs.score_width == len(COCO_91) or bool(pairs.boxes.head.convolutions)
        guesses.append(Guess("the anchors are TensorFlow's usual ones, whose count fits", hint, stock))
    head = _head(clues, "ssd", pairs, _decoding(clues, pairs, priors, own), (), conventions)
    return replace(head, guesses=tuple(guesses))


def _priors(
    clues: Clues, size: tuple[int, int], pairs: Pairs, usual: list[Array], y_first: bool = False
) -> Array | None:
    """The user's anchors, which are in the order of the model's offsets, or else the usual ones that fit."""
    import numpy as np

    rows = clues.settings.get("anchors")
    if rows is None:
        return next((priors for priors in usual if len(priors) == pairs.count), None)
    if len({len(row) for row in rows}) > 1:
        return None
    given = np.array(rows)
    given = given.T if given.shape == (4, pairs.count) else given
    if given.size != 4 * pairs.count or given.shape[1] not in (4, given.size):
        return None
    given = given.reshape(-1, 4)[:, [1, 0, 3, 2] if y_first else slice(None)]
    in_pixels = given[:, :2].max() > 4
    return given / np.tile(size, 2) if in_pixels else given


def _decoding(clues: Clues, pairs: Pairs, priors: Array | None, own: HeadSpec) -> HeadSpec:
    settings, width, ops = clues.settings, pairs.score_width, pairs.boxes.head
    stated = settings.get("num_classes")
    if stated and not 0 <= width - stated <= 1:
        hint = "Give the count of classes without the background."
        raise ParameterError(f"`num_classes` is {stated}, but each box has {width} scores", hint)
    # COCO's own counts leave no room for a background.
    background = width - stated if stated else int(width not in (1, 80, 90))
    decoded = "exp" in ops.names or (False if ops.only_rearranges or "anchors" in settings else None)
    decoding: HeadSpec = {
        "kind": "ssd",
        "levels": pairs.levels(priors),
        "logits": pairs.scores.logits,
        "softmax": False,
        "decoded": decoded,
        "y_first": False,
        "box_scales": _SCALES,
        "log_sizes": True,
        "background": background,
        # TensorFlow's post-processing, which `num_classes` stands in for, counts from 0 after the background.
        "first_class": 0 if stated else background,
        **own,
    }
    if "box_scales" in settings:
        decoding["box_scales"] = settings["box_scales"]
    if "softmax" in settings:
        decoding["softmax"] = settings["softmax"]
    return decoding


def _head(
    clues: Clues,
    family: str,
    pairs: Pairs,
    decoding: HeadSpec,
    guesses: tuple[Guess, ...],
    usual: Conventions,
) -> Head:
    classes = pairs.score_width - decoding["background"] + decoding["first_class"]
    cuts = (
        convolution_results(clues.outputs)
        if decoding["decoded"] and "priors" in decoding["levels"][0]
        else ()
    )
    return Head("detect", family, classes, decoding, () if clues.family else guesses, usual, cuts)
