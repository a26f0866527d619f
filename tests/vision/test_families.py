"""Each family, from a model file to the answer: one known object is planted in its outputs."""

import itertools
import json

import numpy as np
import pytest

from npufleet.models import load_model
from npufleet_agent.vision import Prepared, Processor
from support import modelmaker as make
from support.modelmaker import Node, T

# The input is 128 wide and 96 high, so strides 8, 16 and 32 have 252 cells.
IMAGE = T("in", (1, 96, 128, 3))
GRIDS = ((12, 16), (6, 8), (3, 4))
CELLS = 252
BOX, CENTRED = [32, 24, 96, 56], [64, 40, 64, 32]
FRACTIONS = np.array([128, 96, 128, 96])


@pytest.fixture
def decode(tmp_path):
    """Write a model that has these outputs, and decode them."""

    def decode(arrays, image=IMAGE, specs=None, overrides=None, **more):
        specs = specs or [T(f"o{n}", array.shape, array.dtype.name) for n, array in enumerate(arrays)]
        model = load_model(
            make.tflite(tmp_path / "m.tflite", [image], specs, **more), overrides=overrides or {}
        )
        decoded = Processor(json.loads(json.dumps(model.layout)), model.labels).decode(Prepared([]), arrays)
        return json.loads(json.dumps(decoded, allow_nan=False))

    return decode


def head(*features, cells=CELLS, at=100):
    values = np.concatenate([np.atleast_1d(one) for one in features])
    array = np.zeros((1, len(values), cells), np.float32)
    array[0, :, at] = values
    return array


def scores(classes, best=0.8):
    return np.eye(classes)[-1] * best


def only(decoded, class_id, box=BOX, score=0.8):
    (found,) = decoded["detections"]
    assert found["class_id"] == class_id
    assert found["box"] == pytest.approx(box, abs=0.8) and found["score"] == pytest.approx(score, abs=0.01)
    return found


def names(count, **more):
    return {"metadata.json": {"names": [f"n{index}" for index in range(count)], **more}}


@pytest.mark.parametrize(
    ("classes", "pixels", "last", "dtype"),
    list(itertools.product((1, 2, 80), (0, 1), (0, 1), ("float32", "float16"))),
)
def test_joined_head(decode, classes, pixels, last, dtype):
    array = head(CENTRED if pixels else CENTRED / FRACTIONS, scores(classes))
    only(decode([(array.transpose(0, 2, 1) if last else array).astype(dtype)]), classes - 1)


@pytest.mark.parametrize(("dtype", "zero"), [("int8", -124), ("uint8", 3), ("int16", 0)])
def test_quantized_head(decode, dtype, zero):
    array = (np.rint(head(CENTRED / FRACTIONS, scores(3)) / 0.004) + zero).astype(dtype)
    only(decode([array], specs=[T("o", array.shape, dtype, 0.004, zero)]), 2)


def test_a_head_with_one_stride(decode):
    only(decode([head(CENTRED, scores(4), cells=192)]), 3)


def test_duplicates_are_suppressed_within_a_class_only(decode):
    array = head(CENTRED, [0.9, 0]) + head([65, 40, 64, 32], [0.8, 0], at=101) + head(CENTRED, [0, 0.7], at=5)
    assert [(one["class_id"], one["score"]) for one in decode([array])["detections"]] == [(0, 0.9), (1, 0.7)]


def test_a_raw_head_of_corners(decode):
    array = head(BOX, scores(3))
    array[0, :4] = np.array(BOX)[:, None]
    only(decode([array]), 2)


@pytest.mark.parametrize(("classes", "score"), [(1, 0.8), (3, 0.4)])
def test_objectness(decode, classes, score):
    array = head(CENTRED, 0.8, scores(classes, 0.5), cells=3 * CELLS).transpose(0, 2, 1)
    only(decode([array]), classes - 1, score=score)


def prototypes(channels_first, side=(24, 32)):
    """The first prototype is positive left of x = 64."""
    array = np.zeros((1, 32, *side), np.float32)
    array[0, 0] = np.where(np.arange(side[1]) < 16, 1, -1)
    return array if channels_first else array.transpose(0, 2, 3, 1)


@pytest.mark.parametrize(("channels_first", "step"), list(itertools.product((0, 1), (1, -1))))
def test_segmentation(decode, channels_first, step):
    arrays = [head(CENTRED, scores(1), np.eye(32)[0]), prototypes(channels_first)]
    assert only(decode(arrays[::step]), 0)["mask_area"] == 32 * 32


@pytest.mark.parametrize("channels_first", [False, True])
def test_prototypes_as_many_as_their_grid_is_wide(decode, channels_first):
    image = T("in", (1, 3, 128, 128) if channels_first else (1, 128, 128, 3))
    arrays = [head(CENTRED, scores(2), np.eye(32)[0], cells=336), prototypes(channels_first, (32, 32))]
    assert only(decode(arrays, image), 1)["mask_area"] == 32 * 32


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::5])
def test_split_head_in_any_order(decode, order):
    arrays = [head(CENTRED), head(scores(5)), head(np.eye(32)[0]), prototypes(False)]
    assert only(decode([arrays[index] for index in order]), 4)["mask_area"] == 32 * 32


@pytest.mark.parametrize("classes", [4, 32])
@pytest.mark.parametrize("step", [1, -1])
def test_scores_as_wide_as_another_output_are_told_by_their_values(decode, classes, step):
    arrays = [head(CENTRED / FRACTIONS), head(scores(classes)), head(np.eye(32)[0]), prototypes(False)]
    arrays[2][0, :, :50] = -1
    assert only(decode(arrays[::step]), classes - 1)["mask_area"] == 32 * 32


def test_four_classes_are_told_from_boxes_by_their_sigmoid(decode):
    ops = [Node("LOGISTIC", ["in"], ["o0"]), Node("MUL", ["in"], ["o1"])]
    only(decode([head(scores(4)), head(CENTRED)], ops=ops), 3)


@pytest.mark.parametrize(
    ("count", "values", "files"),
    [(17, 3, None), (4, 2, names(1, kpt_shape=[4, 2])), (5, 3, names(1, task="pose"))],
)
def test_pose(decode, count, values, files):
    keypoints = np.tile([0.5, 0.25, 0.9][:values], count)
    found = only(decode([head(CENTRED / FRACTIONS, scores(1), keypoints)], files=files), 0)
    assert found["keypoints"] == [[64, 24, 0.9 if values == 3 else None]] * count


@pytest.mark.parametrize(("widths", "class_id"), [((4, 52), 51), ((2, 2, 1, 51), 0), ((4, 4, 48), 3)])
def test_the_last_concatenation_tells_pose_from_detection(decode, widths, class_id):
    inner = [T(f"p{n}", (1, width, CELLS)) for n, width in enumerate(widths)]
    ops = [Node("CONCATENATION", [one.name for one in inner], ["o0"])]
    array = head(CENTRED, scores(class_id + 1), np.zeros(51 - class_id))
    assert (
        len(only(decode([array], ops=ops, inner=inner), class_id).get("keypoints", []))
        == (51 - class_id) // 3
    )


@pytest.mark.parametrize("box", [BOX, BOX / FRACTIONS])
def test_rows_of_chosen_boxes(decode, box):
    only(decode([head(box, 0.8, 7, cells=300).transpose(0, 2, 1)]), 7)
    only(decode([head(box, 0.8, 7, cells=300)]), 7)
    rows = head(box, 0.8, 0, np.tile([box[0], box[1], 1], 17), cells=300).transpose(0, 2, 1)
    assert only(decode([rows]), 0)["keypoints"][16] == [32, 24, 1]


def per_stride(features, background, at=(2, 3)):
    """An array for each stride, with `features` in one cell of stride 16, whose centre is (56, 40)."""
    arrays = [np.full((1, len(features), *grid), background, np.float32) for grid in GRIDS]
    arrays[1][0, :, at[0], at[1]] = features
    return arrays


BINS = np.concatenate([np.eye(16)[distance] * 30 for distance in (1, 2, 3, 1)])
CUT_BOX = [40, 8, 104, 56]
LOGIT = np.log(0.8 / 0.2)


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("sides", [BINS, [1, 2, 3, 1]])
def test_head_cut_at_its_convolutions(decode, sides, last):
    arrays = per_stride([-9, -9, LOGIT], -9)[::-1] + per_stride(sides, 0)
    only(decode([one.transpose(0, 2, 3, 1) if last else one for one in arrays]), 2, CUT_BOX)


@pytest.mark.parametrize("step", [1, -1])
def test_cut_head_with_as_many_classes_as_box_sides(decode, step):
    arrays = per_stride([-9, -9, -9, LOGIT], -9) + per_stride([1, 2, 3, 1], 0)
    only(decode(arrays[::step]), 3, CUT_BOX)


def test_a_yolo_that_scales_its_own_input_gets_whole_pixels(tmp_path):
    ops = [Node("DIV", ["in", "by"], ["scaled"]), Node("Opaque", ["scaled"], ["out"])]
    inner = [T("by", (1,), data=[255]), T("scaled", IMAGE.shape)]
    model = load_model(make.tflite(tmp_path / "m.tflite", [IMAGE], [T("out", (1, 6, CELLS))], ops, inner))
    assert (model.layout["family"], model.layout["image"]["std"]) == ("yolo", [1])
    assert "guessed-preprocessing" not in [finding.code for finding in model.findings]


def test_cut_head_with_masks(decode):
    arrays = per_stride(BINS, 0) + per_stride([-9, LOGIT], -9) + per_stride(np.eye(32)[0], 0)
    assert only(decode([*arrays, prototypes(True)]), 1, CUT_BOX)["mask_area"] == 24 * 48


@pytest.mark.parametrize(("sides", "point"), [(BINS, [80, 48, 0.8]), ([1, 2, 3, 1], [72, 48, 0.8])])
def test_cut_head_with_keypoints(decode, sides, point):
    arrays = per_stride(sides, 0) + per_stride(np.tile([1, 0.5, LOGIT], 17), 0) + per_stride([LOGIT], -9)
    assert only(decode(arrays), 0, CUT_BOX)["keypoints"][3] == point


def test_cut_head_with_one_output_for_each_stride(decode):
    only(decode(per_stride([*BINS, -9, LOGIT], -9), files=names(2)), 1, CUT_BOX)


def test_cut_head_flattened(decode):
    flat = [
        np.concatenate([one.reshape(1, len(row), -1) for one in per_stride(row, -9)], 2)
        for row in (BINS, [-9, LOGIT])
    ]
    only(decode(flat), 1, CUT_BOX)


@pytest.mark.parametrize("stacked", [False, True])
def test_cut_head_with_anchors(decode, stacked):
    """The second anchor of stride 16 is 62 x 45."""
    arrays = per_stride([-9] * 7 + [0, 0, 0, 0, LOGIT, -9, 20] + [-9] * 7, -9)
    if stacked:
        arrays = [one.reshape(1, 3, 7, *one.shape[2:]).transpose(0, 1, 3, 4, 2) for one in arrays]
    only(decode(arrays), 1, [25, 17.5, 87, 62.5])


SSD = {
    "boxes": np.float32([[[0.25, 0.25, 56 / 96, 0.75], [0, 0, 1, 1]]]),
    "classes": np.float32([[5, 1]]),
    "scores": np.float32([[0.8, 0.9]]),
    "count": np.float32([1]),
}


@pytest.mark.parametrize("order", [tuple(SSD), ("scores", "boxes", "count", "classes")])
@pytest.mark.parametrize("told_by", ["op", "names", "order"])
def test_ssd_in_both_orders(decode, order, told_by):
    name = {role: role if told_by == "names" else f"o{order.index(role)}" for role in SSD}
    specs = [T(name[role], () if told_by == "op" else SSD[role].shape) for role in order]
    ops = [Node("TFLite_Detection_PostProcess", ["in"], list(name.values()))] if told_by == "op" else None
    only(decode([SSD[role] for role in order], specs=specs, ops=ops), 5)


@pytest.mark.parametrize("order", list(itertools.permutations(SSD)))
def test_ssd_with_nameless_outputs_in_any_order(decode, order):
    only(decode([SSD[role] for role in order]), 5)


def test_movenet(decode):
    points = np.float32([[0.25, 0.25, 0.8]] * 16 + [[56 / 96, 0.75, 0.8]])
    assert only(decode([points[None, None]]), 0)["keypoints"][16] == [96, 56, 0.8]
    people = head(points.ravel(), SSD["boxes"][0, 0], 0.8, cells=6, at=2).transpose(0, 2, 1)
    assert only(decode([people]), 0)["keypoints"][16] == [96, 56, 0.8]


@pytest.mark.parametrize(
    ("op", "values"),
    [
        ("SOFTMAX", [0.2, 0.8]),
        ("LOGISTIC", [0.7, 0.8]),
        ("FULLY_CONNECTED", [0, LOGIT]),
        ("Opaque", [-LOGIT, 0]),
        ("Opaque", [0.2, 0.8]),
    ],
)
def test_classifier_with_scores_or_logits(decode, op, values):
    decoded = decode([np.float32([values])], ops=[Node(op, ["in"], ["o0"])], files=names(2))
    assert decoded["classes"][0] == {"class_id": 1, "label": "n1", "score": 0.8}


@pytest.mark.parametrize("form", ["ids", "ids-last", "first", "last", "binary"])
def test_semantic(decode, form):
    ids = np.zeros((1, 24, 32), np.int64)
    ids[0, :6, :8] = 1
    one_hot = np.eye(4, dtype=np.float32)[ids]
    forms = {"ids": ids, "ids-last": ids[..., None], "first": one_hot.transpose(0, 3, 1, 2), "last": one_hot}
    op = "ARG_MAX" if "ids" in form else "LOGISTIC" if form == "binary" else "CONV_2D"
    decoded = decode([forms.get(form, one_hot[..., 1:2])], ops=[Node(op, ["in"], ["o0"])])
    assert [(one["class_id"], one["mask_area"]) for one in decoded["segments"]] == [(0, 11520), (1, 768)]


@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 1280)],
        [(1, 96, 128, 3)],
        [(1, 96, 128, 1)],
        [(1, 48, 384)],
        [(1, 1917, 4), (1, 1917, 91)],
        [(1, 4), (1, 2)],
        [()],
    ],
)
def test_other_outputs_come_back_as_tensors(decode, shapes):
    decoded = decode([np.ones(shape, np.float32) for shape in shapes])
    assert list(decoded) == ["tensors"] and [tuple(one["shape"]) for one in decoded["tensors"]] == shapes


def test_oriented_boxes_are_not_taken_for_upright_ones(decode):
    decoded = decode([head(CENTRED, scores(15), np.pi / 2)], files=names(15, task="obb"))
    assert only(decoded, 14, [48, 8, 80, 72])["corners"] == [[80, 8], [80, 72], [48, 72], [48, 8]]


def test_a_raw_tensor_is_summarised_without_nan(decode):
    (tensor,) = decode([np.float32([[1, np.nan, 3, np.inf]])], overrides={"task": "raw"})["tensors"]
    assert (tensor["min"], tensor["max"], tensor["mean"], tensor["values"]) == (1, 3, 2, [1, None, 3, None])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "shapes",
    [
        [(1, 38, CELLS), (1, 32, 24, 32)],
        [(1, 56, CELLS)],
        [(1, 3 * CELLS, 7)],
        [(1, 300, 38), (1, 32, 24, 32)],
        [(1, width, *grid) for grid in GRIDS for width in (64, 1, 51)],
        [one.shape for one in SSD.values()],
        [(1, 1, 17, 3)],
        [(1, 1000)],
    ],
)
def test_garbage_from_a_broken_npu_stays_valid_json(decode, shapes):
    random = np.random.default_rng(0)
    values = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 0, 0.5, 0.9, 40])
    decoded = decode([random.choice(values, shape) for shape in shapes])
    assert "tensors" not in decoded
    for found in decoded.get("detections", []):
        assert 0 <= found["score"] <= 1 and 0 <= found["box"][0] < found["box"][2] <= 128


def test_slices_and_flat_outputs(tmp_path):
    specs = [T("o", (1, 38, CELLS), "int8", 0.5, 2), T("p", (1, 24, 32, 32))]
    model = load_model(make.tflite(tmp_path / "m.tflite", [IMAGE], specs))
    processor = Processor(model.layout, ())
    flat = [np.full(38 * CELLS, 4, np.int8), np.full(24 * 32 * 32, np.nan, np.float32)]
    slices = processor.slices(flat)
    widths = {name: values.shape[1] for name, values in slices.items()}
    assert widths == {"boxes": 4, "scores": 2, "coefficients": 32, "prototypes": 32}
    assert (slices["boxes"] == 1).all() and np.isnan(slices["prototypes"]).all()
    assert processor.dequantized(flat)["o"].shape == (1, 38, CELLS)


def test_a_dynamic_export_that_states_no_sizes(tmp_path):
    stated = {"names": {0: "a", 1: "b"}, "stride": 32, "imgsz": [96, 128]}
    path = make.onnx(
        tmp_path / "m.onnx", [T("in", (None, 3, None, None))], [T("o", (None,) * 3)], metadata=stated
    )
    model = load_model(path)
    assert model.layout["inputs"][0]["shape"] == [1, 3, 96, 128]
    only(Processor(model.layout, model.labels).decode(Prepared([]), [head(CENTRED, scores(2))]), 1)
