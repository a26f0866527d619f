"""Where a model's input scaling comes from: its graph, its family, or a guess that is a warning."""

import pytest

from npufleet.models import load_model
from npufleet.models.checks.answers import check_answers
from support import modelmaker as make
from support import needs
from support.modelmaker import Node, T

SHAPE = (1, 32, 32, 3)
PIXELS, UNIT, SIGNED = ([0], [1]), ([0], [255]), ([127.5], [127.5])
IMAGENET = ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
FLOAT = T("in", SHAPE)


def classifier(folder, steps=(), image=FLOAT, kind="tflite", classes=2, last="Softmax"):
    """Each step is an op's name, and its constant or the tensor that it makes."""
    ops, inner, current = [], [], "in"
    for number, (name, operand) in enumerate(steps):
        made, inputs = operand, [current]
        if not (isinstance(operand, T) and operand.data is None):
            shape = (len(operand),) if isinstance(operand, list) else ()
            inner.append(operand if isinstance(operand, T) else T(f"k{number}", shape, data=operand))
            made, inputs = T(f"t{number}", image.shape), [current, inner[-1].name]
        inner.append(made)
        ops.append(Node(name.upper() if kind == "tflite" else name, inputs, [made.name]))
        current = made.name
    ops.append(Node(last.upper() if kind == "tflite" else last, [current], ["out"]))
    return getattr(make, kind)(folder / f"m.{kind}", [image], [T("out", (1, classes))], ops, inner)


def outcome(path, **overrides):
    model = load_model(path, overrides=overrides)
    about_pixels = ("guessed-preprocessing", "input-range", "scaled-twice")
    findings = [finding for finding in (*model.findings, *check_answers(model)) if finding.severity != "info"]
    warnings = [finding.code for finding in findings if finding.code in about_pixels]
    return (model.layout["image"]["mean"], model.layout["image"]["std"]), warnings


@pytest.mark.parametrize("kind", ["tflite", "onnx"])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([("Mul", 1 / 255)], PIXELS),
        ([("Div", 127.5), ("Sub", 1)], PIXELS),
        ([("Add", [-103.9, -116.8, -123.7])], PIXELS),
        ([("Sub", IMAGENET[0]), ("Div", IMAGENET[1])], PIXELS),
        ([("Mul", 2), ("Sub", 1)], UNIT),
        ([("Sub", [0.485, 0.456, 0.406]), ("Div", [0.229, 0.224, 0.225])], UNIT),
        ([("Mul", 255)], UNIT),
        ([("Add", 1), ("Mul", 127.5)], SIGNED),
    ],
)
def test_the_graphs_own_arithmetic_tells(tmp_path, kind, steps, expected):
    assert outcome(classifier(tmp_path, steps, kind=kind)) == (expected, [])


@pytest.mark.parametrize(
    ("scale", "zero_point", "expected"),
    [(1 / 255, -128, UNIT), (2 / 255, -1, SIGNED), (1.0, -128, PIXELS), (0.018658, -14, IMAGENET)],
)
def test_a_float_input_follows_its_first_quantize(tmp_path, scale, zero_point, expected):
    steps = [("Transpose", T("moved", SHAPE)), ("Quantize", T("q", SHAPE, "int8", scale, zero_point))]
    path = classifier(tmp_path, steps)
    assert outcome(path) == (expected, [])
    assert outcome(path, mean=1000, std=1)[1] == ["input-range"]


@pytest.mark.parametrize("steps", [[], [("Mul", 1)], [("Mul", 0)], [("Mul", 17), ("Add", 40)]])
def test_what_nothing_tells_is_a_warning_until_the_user_does(tmp_path, steps):
    path = classifier(tmp_path, steps)
    assert outcome(path) == (SIGNED, ["guessed-preprocessing"])
    assert outcome(path, std=255) == (UNIT, [])


def test_well_known_classifiers_get_no_warning(tmp_path):
    assert outcome(classifier(tmp_path, classes=1001)) == (SIGNED, [])
    torch = classifier(tmp_path, image=T("in", (1, 3, 32, 32)), kind="onnx", classes=1000, last="Gemm")
    assert outcome(torch) == (IMAGENET, [])
    assert outcome(torch, bgr=True)[0] == (IMAGENET[0][::-1], IMAGENET[1][::-1])


@pytest.mark.parametrize(("scale", "warnings"), [(1 / 255, ["scaled-twice"]), (1.0, [])])
def test_a_quantized_model_calibrated_on_what_it_normalises_itself(tmp_path, scale, warnings):
    steps = [
        ("Sub", T("mean", (3,), "int8", 1.0, -128, data=[-1] * 3)),
        ("Mul", T("gain", (), "int8", 1 / 128 / 255, -128, data=127)),
    ]
    assert outcome(classifier(tmp_path, steps, T("in", SHAPE, "int8", scale, -128)))[1] == warnings


def test_only_a_scaling_that_the_graph_repeats_is_scaled_twice(tmp_path):
    path = classifier(tmp_path, [("Div", 0.5), ("Sub", 1)])
    assert outcome(path, std=255)[1] == []
    assert outcome(path, mean=127.5, std=127.5)[1] == ["scaled-twice"]


def test_no_well_known_export_is_warned_of():
    plain = [path for path in needs.kit("models").iterdir() if not path.name.startswith("kws")]
    assert [path.name for path in plain if outcome(path)[1]] == []
