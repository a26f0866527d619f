"""What speaks for a family: its last ops, the user's word, or the values. One object is planted each time."""

import io
import json

import numpy as np
import pytest
from PIL import Image

from npufleet.errors import ModelError
from npufleet.models import load_model
from npufleet.models.checks.answers import check_answers, head_cuts
from npufleet_agent.vision import Prepared, Processor, Sample
from npufleet_agent.vision.records import UprightPhoto
from support import modelmaker as make
from support.modelmaker import Node, T

# The input is 128 wide and 96 high. Candidate 211 is the cell (3, 2) of stride 16, whose corner is (48, 32).
IMAGE = T("in", (1, 96, 128, 3))
GRIDS = ((12, 16), (6, 8), (3, 4))
CELLS, AT = 252, 211
LOGIT = np.log(0.8 / 0.2)


@pytest.fixture
def load(tmp_path):
    """Write a model whose outputs come from convolutions of these widths on each grid, then from `ops`."""

    def load(arrays, widths=(), ops=(), grids=GRIDS, yaml=None, backbone=(), **quantized):
        outputs = [T(f"o{n}", array.shape, **quantized) for n, array in enumerate(arrays)]
        inner = [
            T(f"c{n}.{m}", (1, *grid, width))
            for n, grid in enumerate(grids)
            for m, width in enumerate(widths)
        ]
        nodes, last = [Node("CONV_2D", ["in"], [one.name]) for one in inner], [one.name for one in inner]
        for name in ("CONCATENATION", *ops) if widths else ():
            inner.append(T(name, ()))
            nodes.append(Node(name, last, [name]))
            last = [name]
        nodes += [Node("RESHAPE", last, [one.name]) for one in outputs if widths]
        if backbone:
            inner = [T(name, ()) for name in backbone]
            nodes = [Node(name, ["in"], [name]) for name in backbone]
            nodes += [Node("CONV_2D", [backbone[-1]], [one.name]) for one in outputs]
        (tmp_path / "m.yaml").write_text(yaml or "")
        return load_model(make.tflite(tmp_path / "m.tflite", [IMAGE], outputs, nodes, inner))

    return load


def decode(model, arrays):
    decoded = Processor(json.loads(json.dumps(model.layout)), model.labels).decode(Prepared([]), arrays)
    return json.loads(json.dumps(decoded, allow_nan=False))


def only(model, arrays, class_id, box, score=0.8):
    (found,) = decode(model, arrays)["detections"]
    assert (found["class_id"], found["score"]) == (class_id, pytest.approx(score, abs=0.01))
    assert found["box"] == pytest.approx(box, abs=0.2)
    return found


def doubts(model):
    return [
        one.message for one in model.findings if (one.code, one.severity) == ("guessed-layout", "warning")
    ]


def rows(features, count=CELLS, at=AT, background=0):
    array = np.full((1, count, len(features)), background, np.float32)
    array[0, at] = features
    return array


def maps(features, grids=GRIDS, background=-9):
    """An array for each grid, with `features` in the cell (3, 2) of the 6x8 or the only one."""
    arrays = [np.full((1, *grid, len(features)), background, np.float32) for grid in grids]
    arrays[grids.index((6, 8)) if len(grids) > 1 else 0][0, 2, 3] = features
    return arrays


YOLOX, YOLOX_BOX = [0.5, 0.5, np.log(4), np.log(2)], [24, 24, 88, 56]


@pytest.mark.parametrize("classes", [1, 3, 4, 80])
@pytest.mark.parametrize(("ops", "box"), [(["LOGISTIC"], YOLOX), (["LOGISTIC", "EXP"], [56, 40, 64, 32])])
def test_yolox_is_known_by_its_three_convolutions(load, classes, ops, box):
    arrays = [rows([*box, 1, *np.eye(classes)[-1] * 0.8])]
    model = load(arrays, (4, 1, classes), ops)
    only(model, arrays, classes - 1, YOLOX_BOX)
    assert model.layout["image"]["bgr"] and not doubts(model) and len(head_cuts(model)) == 9


@pytest.mark.parametrize("box", [YOLOX, [56, 40, 64, 32]])
def test_a_shape_alone_is_a_warning_and_the_values_tell_if_boxes_are_finished(load, box):
    arrays = [rows([*box, 1, *np.eye(80)[2] * 0.8])]
    only(load(arrays), arrays, 2, YOLOX_BOX)
    assert "YOLOX" in doubts(load(arrays))[0] and not doubts(load(arrays, yaml="family: yolox"))


@pytest.mark.parametrize("classes", [3, 4, 80])
def test_yolov6_is_not_taken_for_yolox(load, classes):
    arrays = [rows([56, 40, 64, 32, 1, *np.eye(classes)[2] * 0.8])]
    model = load(arrays, (classes, 4), ["LOGISTIC", "MUL"])
    only(model, arrays, 2, YOLOX_BOX)
    assert not model.layout["image"]["bgr"]


@pytest.mark.parametrize("classes", [1, 3, 4])
@pytest.mark.parametrize("step", [1, -1])
def test_yolox_cut_in_any_order(load, classes, step):
    arrays = maps(YOLOX, background=0) + maps([20]) + maps([-9] * (classes - 1) + [LOGIT])
    only(load(arrays[::step]), arrays[::step], classes - 1, YOLOX_BOX)


def test_offsets_that_the_quantization_clips_are_an_error(load):
    def codes(scale, zero_point):
        model = load(
            [rows([0] * 8)], (4, 1, 3), ["LOGISTIC"], dtype="int8", scale=scale, zero_point=zero_point
        )
        return [finding.code for finding in check_answers(model)]

    assert codes(1 / 256, -128) == ["clipped-boxes"] and codes(0.019, -30) == []


def test_yolox_pads_to_the_right_and_below(load):
    processor = Processor(load([rows([0] * 85)]).layout, ())
    photo = UprightPhoto(Image.new("RGB", (96, 96), (1, 2, 3)), 96, 96)
    (tensor,) = processor.prepare(Sample("p", photo)).tensors
    assert tensor[0, 0, 0].tolist() == [3, 2, 1] and tensor[0, 0, 96].tolist() == [114] * 3


@pytest.mark.parametrize(("grids", "box"), [(GRIDS, [40, 8, 104, 56]), ((*GRIDS, (2, 2)), [32, 0, 96, 48])])
def test_nanodet_plus_measures_from_the_corner_of_a_cell(load, grids, box):
    bins = np.concatenate([np.eye(8)[distance] * 30 for distance in (1, 2, 3, 1)])
    arrays = [rows([0, 0, 0.8, *bins], sum(height * width for height, width in grids))]
    model = load(arrays, (35,), ["SPLIT", "LOGISTIC"], grids)
    only(model, arrays, 2, box)
    assert not doubts(model)


def test_fastestdet(load):
    arrays = maps([0.8, 0, 0, 0, 0, 0.2, 0.8], [(6, 8)], background=0)
    only(load(arrays, (1, 4, 2), ["LOGISTIC"], [(6, 8)]), arrays, 1, [16, 8, 80, 56])


@pytest.mark.parametrize(
    "anchors",
    [
        "[[1,1,20,10,1,1], [50,50,60,60,70,70]]",
        "[[[50,50],[60,60],[70,70]], [[1,1],[20,10],[1,1]]]",
        "1,1, 20,10, 1,1, 50,50, 60,60, 70,70",
    ],
)
def test_darknet_with_anchors_as_people_write_them(load, anchors):
    arrays = maps([-9] * 7 + [0, 0, np.log(2), 0, LOGIT, -9, 20] + [-9] * 7, GRIDS[1:])
    model = load(arrays, yaml=f"family: YOLOv3\nanchors: {anchors}")
    only(model, arrays, 1, [36, 35, 76, 45])
    assert not doubts(model)


@pytest.mark.parametrize(
    ("backbone", "family", "box"),
    [
        (["MAX_POOL_2D"], "yolov3", [44.5, 26.5, 67.5, 53.5]),
        (["SPLIT", "MAX_POOL_2D"], "yolov4", [37.5, 11, 74.5, 69]),
    ],
)
def test_the_tiny_darknets_are_guessed_with_a_warning(load, backbone, family, box):
    arrays = maps([-9] * 7 + [0, 0, 0, 0, LOGIT, -9, 20] + [-9] * 7, GRIDS[1:])
    model = load(arrays, backbone=backbone)
    only(model, arrays, 1, box)
    assert model.layout["family"] == family and len(doubts(model)) == 2


def test_yolov2_has_anchors_in_cells_and_a_softmax(load):
    arrays = maps([0, 0, 0, 0, 20, np.log(4 * 19), *[0] * 19] + [-9] * 100, [(3, 4)])
    assert only(load(arrays), arrays, 0, [112 - 17.28, 80 - 19.04, 128, 96])["label"] == "aeroplane"


def test_a_coarse_grid_is_no_class_map(load):
    arrays = [np.zeros((1, 6, 8, 30), np.float32)]
    model = load(arrays, backbone=["RELU"])
    assert list(decode(model, arrays)) == ["tensors"] and "--family yolov3" in model.findings[-1].hint


def test_the_table_of_yolov7(load):
    table = np.float32([[0, 16, 24, 48, 40, 2, 0.8], [1, 0, 0, 9, 9, 1, 0.9]])
    model = load([table[:1]])
    only(model, [table], 2, [16, 24, 48, 40])
    assert decode(model, [table[:0]]) == {"detections": []}
    assert "undecoded" in decode(model, [np.float32([[0.3, -1, 2, 0.1, 4, -2, 0.5]])])
    assert load([table[:1]], backbone=["MEAN"]).layout["task"] == "classify"


@pytest.mark.parametrize(
    ("features", "value", "reason"),
    [
        (slice(19, 20), 0.5, "nearly every"),
        (slice(4, 20), -3, "scores would run"),
        (slice(2, 4), -1, "negative"),
    ],
)
def test_values_that_refute_a_guess_come_back_as_tensors(load, features, value, reason):
    array = np.zeros((1, 20, CELLS), np.float32)
    array[0, features] = value
    decoded = decode(load([array]), [array])
    assert reason in decoded["undecoded"] and "tensors" in decoded and "detections" not in decoded


def test_oriented_boxes_that_cross_are_both_kept(load):
    array = sum(
        rows([64, 48, 80, 8, score, angle], at=at)
        for at, score, angle in ((1, 0.9, 0.6), (2, 0.8, -0.6), (3, 0.7, 0.61))
    )
    arrays = [array.transpose(0, 2, 1)]
    found = decode(load(arrays, yaml="task: obb"), arrays)["detections"]
    assert [one["score"] for one in found] == [0.9, 0.8]


ANCHORS = np.float32([[0.5, 0.5, 0.25, 0.5]] * 4 + [[0.5, 0.25, 0.5, 0.25]] + [[0.1, 0.1, 0.1, 0.1]])
SSD = [rows([0, 5, 0, 5 * np.log(2)], 6, 4), rows([0, 0, 0.8], 6, 4)]


@pytest.mark.parametrize("form", ["list", "npy", "rows", "columns", "pixels", "decimal commas"])
def test_ssd_with_its_anchors_in_any_form(load, tmp_path, form):
    np.save(tmp_path / "a.npy", ANCHORS[None])
    table = {"columns": ANCHORS.T, "pixels": ANCHORS * [96, 128, 96, 128]}.get(form, ANCHORS)
    np.savetxt(
        tmp_path / "a.txt", table, delimiter=", ", header="y, x, h, w", newline="\r\n", encoding="utf-8-sig"
    )
    if form == "decimal commas":
        (tmp_path / "a.txt").write_text(
            "\n".join(";".join(map(str, row)).replace(".", ",") for row in ANCHORS)
        )
    anchors = {"list": ANCHORS.tolist(), "npy": "a.npy"}.get(form, "a.txt")
    only(load(SSD, yaml=f"family: ssd\nanchors: {anchors}"), SSD, 2, [16, 24, 80, 72])


def test_the_options_of_the_ssd_op(load):
    yaml = f"family: ssd\nanchors: {ANCHORS.tolist()}\nnum_classes: 2\nbox_scales: [10, 5, 5, 5]\n"
    only(load(SSD, yaml=yaml), SSD, 1, [32, 24, 96, 72])
    assert decode(load(SSD, yaml=yaml + "conf: 0.9"), SSD) == {"detections": []}


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [
        ("family: ssd", "anchors are not the usual"),
        ("family: ssd\nanchors: [[1, 1, 1, 1]]", "6 rows of 4"),
        ("family: ssd\nanchors: absent.txt", "absent.txt"),
        ("family: ssd\nanchors: m.yaml", "not a number"),
        (f"anchors: {ANCHORS.tolist()}\nnum_classes: 9", "each box has 3 scores"),
        ("family: movenet", "do not fit the family movenet"),
        ("family: sdd", "family cannot be"),
        ("conf: 30", "conf cannot be"),
    ],
)
def test_parameters_that_do_not_fit_are_named(load, yaml, cause):
    with pytest.raises(ModelError, match=cause):
        load(SSD, yaml=yaml)


def test_the_four_outputs_of_a_yolo_have_x_first(tmp_path):
    arrays = {
        "num_dets": [[1]],
        "det_boxes": [[[8, 16, 64, 32]]],
        "det_scores": [[0.8]],
        "det_classes": [[3]],
    }
    outputs = [T(name, np.shape(array)) for name, array in arrays.items()]
    model = load_model(make.onnx(tmp_path / "m.onnx", [T("in", (1, 3, 96, 128))], outputs))
    only(model, list(map(np.float32, arrays.values())), 3, [8, 16, 64, 32])


def test_landmarks_in_fractions(load):
    arrays = [np.float32([[0.25, 0.25, 0.75, 0.5, 0.5, 0.5]])]
    found = only(
        load(arrays, yaml="family: landmarks\nkpt_shape: [3, 2]"), arrays, 0, [32, 24, 96, 48], score=1
    )
    assert found["keypoints"][2] == [64, 48, None]


def test_body_landmarks_are_found_beside_their_maps(load):
    points = np.float32([[32, 24, 0, LOGIT, 0] * 38 + [96, 48, 0, LOGIT, 0]])
    others = [np.zeros(shape, np.float32) for shape in ((1, 96, 128, 1), (1, 24, 32, 39), (1, 117))]
    arrays = [*others, points, np.float32([[LOGIT]])]
    assert only(load(arrays), arrays, 0, [32, 24, 96, 48])["keypoints"][38] == [96, 48, 0.8]


def test_an_embedding_is_sure_only_if_pooled_or_normalised(load):
    arrays = [np.arange(512, dtype=np.float32)[None]]
    assert doubts(load(arrays, backbone=["MEAN"]))
    model = load(arrays, (512,), ["L2_NORMALIZATION"], GRIDS[:1])
    assert decode(model, arrays)["embedding"] == list(range(512)) and not doubts(model)


@pytest.mark.parametrize(
    ("shape", "low", "high", "right"),
    [
        ((1, 192, 256, 3), 0, 1, (255, 255, 255)),
        ((1, 3, 96, 128), -1, 0, (128, 128, 128)),
        ((1, 96, 128, 3), 0, 200, (200, 200, 200)),
        ((1, 48, 64, 1), 300, 900, (255, 255, 170)),
        ((1, 96, 128), -5, 5, (255, 255, 170)),
    ],
)
def test_maps_and_pictures_are_drawn_in_the_shape_of_the_photo(load, shape, low, high, right):
    across = np.indices(shape)[2 if shape[-1] in (1, 3) else -1]
    arrays = [np.where(across > across.max() / 2, high, low).astype(np.float32)]
    processor = Processor(load(arrays).layout, ())
    prepared = processor.prepare(Sample("p", UprightPhoto(Image.new("RGB", (400, 100)), 400, 100)))
    picture = Image.open(io.BytesIO(processor.draw(prepared, processor.decode(prepared, arrays), arrays)))
    assert picture.size == (400, 100) and max(picture.getpixel((20, 50))) < 15
    assert picture.getpixel((380, 50)) == pytest.approx(right, abs=4)
