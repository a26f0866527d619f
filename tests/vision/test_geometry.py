"""Boxes and masks, against plain slow versions and against pycocotools."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as coco

from npufleet_agent.vision.geometry import place, suppress
from npufleet_agent.vision.masks import class_masks, instance_mask, sample_mask
from npufleet_agent.vision.tensors import Features
from support.references import iou

pytestmark = pytest.mark.filterwarnings("ignore:__array__:DeprecationWarning")
steadily = settings(derandomize=True, deadline=None, max_examples=80, database=None)
RESIZES = st.sampled_from(["letterbox", "stretch", "crop"])
SEEDS = st.integers(0, 2**32 - 1)


def sizes(least, most):
    return st.tuples(st.integers(least, most), st.integers(least, most))


@steadily
@given(sizes(1, 9000), sizes(8, 1280), RESIZES, st.floats(0, 1), st.floats(0, 1))
def test_a_point_comes_back_from_the_input(photo, size, resize, x, y):
    at = place(photo, size, resize)
    point = np.array([at.left + x * at.width, at.top + y * at.height])
    assert at.to_photo(point) == pytest.approx([x * photo[0], y * photo[1]], abs=1e-6)
    assert at.to_photo(np.array([[-1e9, 1e9]])).tolist() == [[0, photo[1]]]
    assert at.width == size[0] or at.height == size[1]
    assert abs(size[0] - at.width - 2 * at.left) <= 1 and abs(size[1] - at.height - 2 * at.top) <= 1
    margins = (size[0] - at.width, size[1] - at.height)
    assert max(margins) <= 0 if resize == "crop" else min(margins) >= 0


@steadily
@given(SEEDS, st.integers(0, 40), st.floats(0.1, 0.9))
def test_suppression_keeps_what_no_better_box_covers(seed, count, limit):
    random = np.random.default_rng(seed)
    starts = random.uniform(0, 20, (count, 2))
    boxes = np.hstack([starts, starts + random.uniform(0, 30, (count, 2))])
    scores, classes = random.permutation(count) / 40, random.integers(0, 2, count)
    expected = []
    for row in np.argsort(-scores):
        if not any(
            classes[row] == classes[kept] and iou(boxes[row], boxes[kept]) > limit for kept in expected
        ):
            expected.append(row)
    assert suppress(boxes, scores, classes, limit, 300).tolist() == expected


def enlarged(logits, at):
    rows = ((np.arange(at.photo_height) + 0.5) * at.height / at.photo_height + at.top) / 4 - 0.5
    columns = ((np.arange(at.photo_width) + 0.5) * at.width / at.photo_width + at.left) / 4 - 0.5
    wide = np.array([np.interp(columns, np.arange(len(row)), row) for row in logits])
    return np.array([np.interp(rows, np.arange(len(column)), column) for column in wide.T]).T


def pixels_of(found):
    mask = coco.decode({**found["mask"], "counts": found["mask"]["counts"].encode()})
    assert coco.encode(mask)["counts"].decode() == found["mask"]["counts"]
    assert mask.sum() == found["mask_area"]
    assert (sample_mask(found["mask"], np.arange(mask.shape[1]), np.arange(mask.shape[0])) == mask).all()
    return mask


@steadily
@given(SEEDS, sizes(1, 200), RESIZES, st.booleans(), st.sampled_from([-9, 0, 0, 9]))
def test_a_mask_is_the_enlarged_logits_inside_the_box(seed, photo, resize, whole, bias):
    random = np.random.default_rng(seed)
    at = place(photo, (64, 48), resize)
    logits = (random.normal(size=(1, 1, 12, 16)) + bias).astype(np.float32)
    box = [0, 0, *photo] if whole else np.sort(random.uniform(0, photo, (2, 2)), axis=0).ravel().tolist()
    part = Features({"output": 0, "axis": 1, "start": 0, "stop": None}, [logits], [{"scale": None}])
    mask = pixels_of(instance_mask(np.float32([1]), part, box, at))
    y, x = np.mgrid[: photo[1], : photo[0]]
    inside = (x >= box[0]) & (x < box[2]) & (y >= box[1]) & (y < box[3])
    real = enlarged(logits[0, 0], at)
    assert ((mask == (inside & (real > 0))) | (abs(real) < 1e-4)).all()


@steadily
@given(SEEDS, sizes(1, 200), st.sampled_from(["letterbox", "stretch"]))
def test_class_masks_cover_the_photo_once(seed, photo, resize):
    class_map = np.random.default_rng(seed).integers(0, 3, (12, 16))
    masks = class_masks(class_map, place(photo, (64, 48), resize))
    assert (sum(pixels_of(found) for _, found in masks) == 1).all()


def test_a_mask_of_48_megapixels():
    part = Features(
        {"output": 0, "axis": 1, "start": 0, "stop": None}, [np.ones((1, 1, 8, 8))], [{"scale": None}]
    )
    found = instance_mask(
        np.float32([1]), part, [10, 20, 7000, 5000], place((8000, 6000), (32, 32), "letterbox")
    )
    encoded = {**found["mask"], "counts": found["mask"]["counts"].encode()}
    assert coco.area(encoded) == found["mask_area"] == 6990 * 4980
    assert coco.toBbox(encoded).tolist() == [10, 20, 6990, 4980]
