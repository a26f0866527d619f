"""Rounding drift passes; a dead or garbage output fails. Two sets of real kernels supply the drift."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from npufleet import samples
from npufleet.inference.agreement import Answer, compare
from npufleet.inference.agreement.colours import measure_colours
from npufleet.inference.agreement.noise import draws_for, nudged
from npufleet.models import load_model
from npufleet_agent.vision import Processor
from support import modelmaker, needs


class Pair:
    def __init__(self, path, photo, **overrides):
        self.model = load_model(path, overrides=overrides)
        self.processor = Processor(self.model.layout, self.model.labels)
        self.prepared = self.processor.prepare(self.processor.read(photo.read_bytes(), photo.name))
        self.cpu, self.nudged, self.swapped = self.invoke(OpResolverType.AUTO), (), None

    def invoke(self, resolver, tensor=None):
        interpreter = Interpreter(str(self.model.file.path), experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        tensor = self.prepared.tensors[0] if tensor is None else tensor
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

    def with_noise(self):
        photo = self.prepared.tensors[0]
        self.nudged = [self.invoke(OpResolverType.AUTO, nudged(photo, seed)) for seed in range(draws_for(1))]
        return self

    def with_swapped(self):
        self.swapped = self.invoke(OpResolverType.AUTO, self.prepared.tensors[0][..., ::-1].copy())
        return self

    def judge(self, outputs):
        def answer(raw):
            return Answer("photo", self.model.layout, raw, self.prepared, self.model.labels)

        altered = {"nudged": list(map(answer, self.nudged)), "swapped": self.swapped and answer(self.swapped)}
        return compare([(replace(answer(self.cpu), **altered), answer(outputs))], "board")

    def zeros(self):
        specs = self.model.layout["outputs"]
        return [np.full_like(raw, spec["zero_point"] or 0) for raw, spec in zip(self.cpu, specs, strict=True)]


@pytest.mark.parametrize(
    ("model", "photo"),
    [
        ("yolo11n-seg_full_integer_quant.tflite", "000000000064.jpg"),
        ("yolo11n-pose_256_full_integer_quant.tflite", "bus.jpg"),
        ("yolo26n_int8.tflite", "bus.jpg"),
        ("ssd_mobilenet_v1_coco_quant.tflite", "cats_and_dogs.jpg"),
        # No class scores above 0.2 here, so zeros are close to the truth.
        ("mobilenet_v1_0.25_224_quant.tflite", "bus.jpg"),
        ("movenet_lightning_int8.tflite", "squat.bmp"),
        ("deeplabv3_mnv2_dm05_pascal_quant.tflite", "bird_513.png"),
    ],
)
def test_drift_matches_and_zeros_do_not(model, photo):
    pair = Pair(needs.kit(f"models/{model}"), needs.kit(f"images/{photo}"))
    assert pair.judge(pair.invoke(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)).verdict == "match"
    assert pair.judge(pair.zeros()).verdict == "mismatch"


def test_one_bad_output_among_several_is_named():
    pair = Pair(needs.kit("models/yolo11n-seg_full_integer_quant.tflite"), needs.kit("images/bus.jpg"))
    prototypes, head = pair.cpu
    agreement = pair.judge([np.roll(prototypes, 1, axis=-1), head])
    assert [(part.output, part.part) for part in agreement.parts if part.state != "agrees"] == [
        ("PartitionedCall:1", "prototypes")
    ]


def test_nan_is_garbage():
    pair = Pair(needs.kit("models/mobilenet_v1_0.25_224_float.tflite"), needs.kit("images/burger.jpg"))
    spoilt = pair.cpu[0].copy()
    spoilt[0, 5] = np.nan
    assert pair.judge([spoilt]).evidence[0].code == "output-garbage"


def test_a_best_class_that_changes_narrowly_on_one_photo_is_no_match():
    pair = Pair(needs.kit("models/mobilenet_v1_0.25_224_float.tflite"), needs.kit("images/bus.jpg"))
    scores = pair.cpu[0]
    second, first = np.argsort(scores[0])[-2:]
    middle = scores[0, [first, second]].mean()
    scores[0, [first, second]] = middle + 0.015, middle - 0.015
    assert "best class" not in str(pair.judge([scores]).evidence)
    swapped = scores.copy()
    swapped[0, [first, second]] = scores[0, [second, first]]
    agreement = pair.judge([swapped])
    assert (agreement.verdict, agreement.evidence[0].code) == ("inconclusive", "few-inputs")


@pytest.mark.parametrize(("changed", "verdict"), [(1, "match"), (3, "inconclusive"), (4, "mismatch")])
def test_a_best_class_that_changes_on_most_of_a_few_photos_is_no_match(changed, verdict):
    pair = Pair(needs.kit("models/mobilenet_v1_0.25_224_float.tflite"), needs.kit("images/bus.jpg"))
    scores = pair.cpu[0]
    second, first = np.argsort(scores[0])[-2:]
    scores[0, [first, second]] = scores[0, [first, second]].mean() + np.array([0.015, -0.015])
    swapped = scores.copy()
    swapped[0, [first, second]] = scores[0, [second, first]]
    ours, theirs = (Answer("photo", pair.model.layout, [each], pair.prepared) for each in (scores, swapped))
    assert compare([(ours, theirs)] * changed + [(ours, ours)] * (4 - changed), "board").verdict == verdict


def test_swapped_classes_are_wrong_though_every_box_is_right():
    pair = Pair(samples.DETECTOR_TFLITE, samples.PHOTO)
    swapped = pair.cpu[0][:, [0, 1, 2, 3, 5, 4, 7, 6]]
    assert {evidence.code for evidence in pair.judge([swapped]).evidence} == {
        "output-wrong",
        "results-differ",
    }


@pytest.mark.parametrize(
    ("model", "photo", "where", "factor", "words"),
    [
        (None, None, np.s_[:, 4:], 0.5, "Scores change by -49.8%"),
        (None, None, np.s_[:, 2], 1.5, "Boxes' widths change by +33"),
        (None, None, np.s_[:, 6], 0, "Very clear objects lost outright: 1 of 8"),
        ("movenet_lightning_int8.tflite", "squat.bmp", np.s_[:, :, 11:], 0, "the worst, is off by 50"),
        (
            "mobilenet_v2_1.0_224_quant.tflite",
            "burger.jpg",
            np.s_[:],
            0.4,
            "The sum of all scores changes by -60",
        ),
        (
            "deeplabv3_mnv2_dm05_pascal_quant.tflite",
            "bird_513.png",
            np.s_[:, :, :300],
            0,
            "outside the background changes by -66",
        ),
    ],
)
def test_a_fault_too_small_for_the_tensors_error_is_still_no_match(model, photo, where, factor, words):
    files = (needs.kit(f"models/{model}"), needs.kit(f"images/{photo}")) if model else ()
    pair = Pair(*files or (samples.DETECTOR_TFLITE, samples.PHOTO))
    zero = pair.model.layout["outputs"][0]["zero_point"] or 0
    spoilt = pair.cpu[0].copy()
    spoilt[where] = (spoilt[where].astype(float) - zero) * factor + zero
    agreement = pair.judge([spoilt])
    assert agreement.verdict == "mismatch" and words in agreement.evidence[0].message


def test_dead_scores_show_in_an_output_of_no_known_family():
    pair = Pair(samples.DETECTOR_TFLITE, samples.PHOTO, task="raw")
    spoilt = pair.cpu[0].copy()
    spoilt[:, 6] = pair.zeros()[0][:, 6]
    assert pair.judge(pair.invoke(OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)).verdict == "match"
    assert pair.judge([spoilt]).evidence[0].code == "output-dead"


def test_inverted_masks_fail_where_the_model_selects_its_rows():
    pair = Pair(needs.kit("models/yolo11n-seg_nms_int8.tflite"), needs.kit("images/bus.jpg"))
    spoilt = [output.copy() for output in pair.cpu]
    next(output for output in spoilt if output.ndim == 3)[..., 6:] *= -1
    assert pair.judge(spoilt).evidence[0].values["measure"] == "mask-gap"


def test_the_drift_of_arm_kernels_in_movenet_passes_with_only_measured_figures():
    pair = Pair(needs.kit("models/movenet_lightning_int8.tflite"), needs.kit("images/squat.bmp")).with_noise()
    drifted = pair.cpu[0].copy()
    drifted[..., :2] += np.random.RandomState(0).uniform(-0.012, 0.012, (17, 2))
    drifted[0, 0, 5, 2] -= 0.3
    agreement = pair.judge([drifted])
    assert (agreement.verdict, agreement.evidence[0].values["error"]) == ("match", None)


@pytest.mark.parametrize(
    ("model", "photo", "errors"),
    [
        ("mobilenet_v1_0.25_128_int8.tflite", "chelsea.jpg", {"scores": 0.013}),
        ("mobilenet_v1_0.25_224_quant.tflite", "burger.jpg", {"scores": 0.051}),
        ("ssd_mobilenet_v1_coco_quant.tflite", "cats_and_dogs.jpg", {}),
        (
            "yolo11n-pose_256_full_integer_quant.tflite",
            "bus.jpg",
            dict.fromkeys(["boxes", "scores", "keypoints"], 0.067),
        ),
        pytest.param(
            "yolo11n-seg_full_integer_quant.tflite",
            "bus.jpg",
            {"boxes": 0.03, "prototypes": 0.1, "scores": 0.22},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_errors_as_large_as_other_kernels_give_pass_the_fitted_limits(model, photo, errors):
    """The sizes are those of aarch64 kernels and the VX simulator. The pattern is that of a nudged photo."""
    pair = Pair(needs.kit(f"models/{model}"), needs.kit(f"images/{photo}")).with_noise()
    layout, other = pair.model.layout, pair.invoke(OpResolverType.AUTO, nudged(pair.prepared.tensors[0], 99))
    drifted = [output.copy() for output in pair.cpu]
    parts = layout["head"]["levels"][0]["parts"]
    if not errors:
        scores = drifted[parts["scores"]["output"]]
        scores += np.random.RandomState(0).uniform(-0.03, 0.03, scores.shape)
    for name, error in errors.items():
        where = parts.get(name) or layout["head"][name]
        target, moved = drifted[where["output"]], other[where["output"]]
        if where.get("axis") is not None:
            rows = np.s_[where["start"] : where["stop"]]
            target, moved = (np.moveaxis(each, where["axis"], 0)[rows] for each in (target, moved))
        pattern = moved.astype(float) - target
        wrong = target + pattern * error * target.std() / np.sqrt(np.mean(pattern**2))
        if target.dtype.kind != "f":
            wrong = wrong.round().clip(np.iinfo(target.dtype).min, np.iinfo(target.dtype).max)
        target[...] = wrong
    agreement = pair.judge(drifted)
    assert agreement.verdict == "match", agreement.evidence


def test_a_steady_models_own_noise_shows_a_fault_that_fixed_limits_pass():
    pair = Pair(samples.DETECTOR_TFLITE, samples.PHOTO)
    zero, spoilt = pair.model.layout["outputs"][0]["zero_point"] or 0, pair.cpu[0].copy()
    spoilt[:, 4:] = (spoilt[:, 4:].astype(float) - zero) * 0.91 + zero
    assert pair.judge([spoilt]).verdict == "match"
    assert pair.with_noise().judge([spoilt]).evidence[0].values["measure"] == "score-bias"


def test_a_speck_in_an_empty_map_of_scores_is_no_fault_but_a_region_is():
    pair = Pair(needs.kit("field/selfie_segmenter_int8.tflite"), needs.kit("images/bus.jpg"))
    pair.cpu[0][...] = 0
    pair.cpu[0][:, 0, :2] = 0.01
    speck, region = pair.cpu[0].copy(), pair.cpu[0].copy()
    speck[:, 100:104, 100:104] = region[:, 50:200, 50:200] = 0.9
    assert [pair.judge([each]).verdict for each in (speck, region)] == ["inconclusive", "mismatch"]


def test_a_presence_near_zero_is_judged_as_a_score():
    pair = Pair(needs.kit("field/face_landmark_ptq.tflite"), needs.kit("images/zidane.jpg"))
    presence, points = pair.cpu
    presence[...] = 0.1
    assert pair.judge([presence + 0.3, points]).verdict == "match"
    assert pair.judge([presence + 9, points]).verdict == "mismatch"


@pytest.mark.parametrize(
    ("model", "photo"),
    [
        ("ssd_mobilenet_v1_coco_quant.tflite", "bus.jpg"),
        ("mobilenet_v1_0.25_128_int8.tflite", "zidane.jpg"),
        ("deeplabv3_mnv2_dm05_pascal_quant.tflite", "chelsea.jpg"),
    ],
)
def test_red_read_as_blue_is_named(model, photo):
    pair = Pair(needs.kit(f"models/{model}"), needs.kit(f"images/{photo}")).with_noise().with_swapped()
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    assert pair.judge(pair.invoke(kernels)).verdict == "match"
    agreement = pair.judge(pair.invoke(kernels, pair.prepared.tensors[0][..., ::-1].copy()))
    assert (agreement.verdict, agreement.evidence[0].code) == ("mismatch", "colours-swapped")
    assert "colours-swapped" not in [evidence.code for evidence in pair.judge(pair.zeros()).evidence]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("odd", [np.ones((1, 5)), np.full((1, 8), np.inf)])
def test_a_nudged_run_of_another_shape_or_with_infinity_does_not_accuse_the_colours(tmp_path, odd):
    ends = [modelmaker.T("x", (1, 8))], [modelmaker.T("y", (1, None))]
    layout = load_model(modelmaker.tflite(tmp_path / "rows.tflite", *ends), overrides={"task": "raw"}).layout
    values = np.arange(8.0)[None]
    true, swapped, tested, nudged_run = (
        Answer("photo", layout, [each]) for each in (values, values + 0.0205, values + 0.0105, odd)
    )
    assert measure_colours([(replace(true, swapped=swapped, nudged=[nudged_run]), tested)]).passed
