"""Settings, their precedence, preprocessing, and compiled files."""

import pytest

from npufleet.errors import ModelError, UsageError
from npufleet.models import OVERRIDES, load_model
from support import modelmaker as make
from support.modelmaker import Node, T

IMAGE = T("in", (1, 64, 64, 3))


def classifier(path, image=IMAGE, **more):
    return make.tflite(path, [image], [T("out", (1, 2))], [Node("SOFTMAX", ["in"], ["out"])], **more)


def codes(model):
    return {finding.code for finding in model.findings}


def scaling(model):
    return model.layout["image"]["mean"], model.layout["image"]["std"]


@pytest.mark.parametrize(
    ("image", "mean", "std", "guessed"),
    [
        (IMAGE, [127.5], [127.5], True),
        (T("in", (1, 3, 64, 64)), [123.675, 116.28, 103.53], [58.395, 57.12, 57.375], True),
        (T("in", (1, 28, 28, 1)), [0], [255], True),
        (T("in", (1, 64, 64, 3), "uint8"), [0], [1], False),
        (T("in", (1, 64, 64, 3), "uint8", 1 / 128, 128), [128], [128], False),
        (T("in", (1, 64, 64, 3), "int8", 1 / 255, -128), [0], [255], False),
        (T("in", (1, 64, 64, 3), "int8", 1.0, -128), [0], [1], False),
        (
            T("in", (1, 64, 64, 3), "int8", 0.018658, -14),
            [123.675, 116.28, 103.53],
            [58.395, 57.12, 57.375],
            True,
        ),
    ],
)
def test_scaling_follows_the_input(tmp_path, image, mean, std, guessed):
    model = load_model(classifier(tmp_path / "m.tflite", image))
    assert scaling(model) == (mean, std)
    assert ("guessed-preprocessing" in codes(model)) == guessed and "input-range" not in codes(model)


def test_a_model_that_scales_its_own_input_gets_plain_pixels(tmp_path):
    ops = [Node("MUL", ["in", "k"], ["x"]), Node("SOFTMAX", ["x"], ["out"])]
    path = make.tflite(
        tmp_path / "m.tflite", [IMAGE], [T("out", (1, 2))], ops, [T("k", (), data=1 / 255), T("x", (1, 2))]
    )
    assert scaling(load_model(path)) == ([0], [1])


def test_a_scaling_that_the_input_cannot_hold(tmp_path):
    """From metadata it is dropped; from the user it is kept, with a warning."""
    stated = {"metadata.json": {"mean": [127.5], "std": [127.5]}}
    path = classifier(tmp_path / "m.tflite", T("in", (1, 64, 64, 3), "int8", 1 / 255, -128), files=stated)
    assert scaling(load_model(path)) == ([0], [255])
    told = load_model(path, overrides={"mean": "127.5", "std": 127.5})
    assert scaling(told) == ([127.5], [127.5]) and "input-range" in codes(told)


def test_pytorchs_fractions_are_taken_for_pixels_of_0_to_1(tmp_path):
    model = load_model(classifier(tmp_path / "m.tflite"), overrides={"mean": "0.5, 0.5, 0.2", "std": "0.5"})
    assert scaling(model) == ([127.5, 127.5, 51], [127.5])


@pytest.mark.parametrize("sidecar", ["m.yaml", "m.yml", "m.tflite.yaml"])
def test_flags_beat_the_sidecar_which_beats_metadata(tmp_path, sidecar):
    path = classifier(
        tmp_path / "m.tflite", files={"metadata.json": {"mean": 1, "std": 2, "names": ["a", "b"]}}
    )
    (tmp_path / sidecar).write_text("mean: 3\nbgr: yes\nlabels: l.txt\nvariants: {imx93: out/v.tflite}")
    (tmp_path / "l.txt").write_text("c\nd")
    model = load_model(path, overrides=dict.fromkeys(override.name for override in OVERRIDES))
    assert (scaling(model), model.labels, model.layout["image"]["bgr"]) == (([3], [2]), ("c", "d"), True)
    assert model.variants == {"imx93": tmp_path / "out" / "v.tflite"}
    assert scaling(load_model(path, overrides={"mean": "4"})) == ([4], [2])


def test_ultralytics_metadata_beside_the_model(tmp_path):
    (tmp_path / "metadata.yaml").write_text("stride: 32\ntask: classify\nnames: {0: cat, 1: dog}")
    model = load_model(classifier(tmp_path / "m.tflite"))
    assert (model.labels, scaling(model), model.layout["image"]["resize"]) == (
        ("cat", "dog"),
        ([0], [255]),
        "crop",
    )
    assert model.findings == ()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bgr: true\ntask: detcet", "m.yaml:2: task cannot be 'detcet'"),
        ("std: 0", "m.yaml:1: std cannot be 0"),
        ("mean: [1, 2]", "m.yaml:1: mean cannot be"),
        ("mean: .nan", "m.yaml:1: mean cannot be"),
        ("- task", "must be a mapping"),
        ("variants: [a]", "m.yaml:1: variants must map"),
        ("variants:\n  imx93:", "m.yaml:2: imx93 must name a file"),
        ("labels: gone.txt", "gone.txt: no such file"),
        ("task: segment", "do not fit the task segment"),
        ("size: 320", "fixed at 64x64"),
    ],
)
def test_bad_sidecars(tmp_path, text, message):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(ModelError, match=message) as caught:
        load_model(classifier(tmp_path / "m.tflite"))
    assert caught.value.hint


def test_a_mistyped_key_is_pointed_out(tmp_path):
    (tmp_path / "m.yaml").write_text("lables: [a, b]")
    finding = load_model(classifier(tmp_path / "m.tflite")).findings[0]
    assert (finding.severity, finding.hint) == ("warning", "Did you mean 'labels'?")


@pytest.mark.parametrize("overrides", [{"size": "wide"}, {"size": "0x4"}, {"resize": "pad"}, {"meen": 1}])
def test_bad_overrides(tmp_path, overrides):
    with pytest.raises(UsageError, match=next(iter(overrides))):
        load_model(classifier(tmp_path / "m.tflite"), overrides=overrides)


def test_dynamic_inputs_get_a_size(tmp_path):
    path = make.onnx(tmp_path / "m.onnx", [T("in", (None, 3, None, None))], [T("out", (None, 84, None))])
    guessed = load_model(path)
    assert guessed.layout["inputs"][0]["shape"] == [1, 3, 640, 640] and "guessed-size" in codes(guessed)
    assert load_model(path, overrides={"size": "320x192"}).layout["inputs"][0]["shape"] == [1, 3, 192, 320]


def test_dynamic_tensors_get_a_shape(tmp_path):
    path = make.onnx(tmp_path / "m.onnx", [T("audio", (None, None))], [T("out", (None, None))])
    assert "guessed-size" in codes(load_model(path))
    (tmp_path / "m.yaml").write_text("shapes: {audio: [1, 16000]}")
    assert load_model(path).layout["inputs"][0]["shape"] == [1, 16000]


@pytest.fixture
def source(tmp_path):
    outputs = [T("boxes", (1, 4, 84)), T("scores", (1, 2, 84))]
    return make.tflite(tmp_path / "source.tflite", [IMAGE], outputs, files={"labels.txt": "a\nb"})


def compiled(path, classes=2):
    outputs = [T("o0", (1, classes, 84), "int8", 1 / 256, -128), T("o1", (1, 4, 84), "int8", 0.5, 1)]
    image = T("i", (1, 64, 64, 3), "uint8", 1 / 255, 0)
    return make.tflite(path, [image], outputs, [Node("ethos-u", ["i"], ["o0", "o1"])])


def test_a_compiled_file_has_its_sources_labels_and_its_own_tensors(tmp_path, source):
    path = compiled(tmp_path / "c.tflite")
    assert (load_model(path).source, load_model(path).labels) == (None, ())
    (tmp_path / "c.yaml").write_text("source: source.tflite")
    model = load_model(path)
    assert (model.source.path, model.labels) == (source, ("a", "b"))
    assert [(one["name"], one["scale"]) for one in model.layout["outputs"]] == [("o0", 1 / 256), ("o1", 0.5)]
    assert model.layout["head"]["levels"][0]["parts"]["boxes"]["output"] == 1


def test_a_missing_source_is_a_warning_unless_it_is_named_by_flag(tmp_path, source):
    (tmp_path / "source.yaml").write_text("source: gone.onnx")
    model = load_model(source)
    assert model.labels == ("a", "b")
    assert ("source-missing", "warning") in [(found.code, found.severity) for found in model.findings]
    with pytest.raises(ModelError, match=r"gone\.onnx: no such file"):
        load_model(source, source=tmp_path / "gone.onnx")


def test_a_wrong_source_is_refused(tmp_path, source):
    with pytest.raises(ModelError, match="was not compiled from"):
        load_model(compiled(tmp_path / "c.tflite", classes=3), source=source)
    with pytest.raises(ModelError, match="cannot be the source"):
        load_model(tmp_path / "c.tflite", source=tmp_path / "c.tflite")


def test_a_dla_needs_its_source(tmp_path, source):
    (tmp_path / "m.dla").write_bytes(b"\x01opaque")
    assert [(one.code, one.severity) for one in load_model(tmp_path / "m.dla").findings] == [
        ("source-needed", "error")
    ]
    model = load_model(tmp_path / "m.dla", source=source)
    assert (model.file.compiled_for, model.layout) == ("mdla", load_model(source).layout)


def test_a_converted_file_borrows_labels_and_stays_its_own_source(tmp_path, source):
    path = make.onnx(tmp_path / "m.onnx", [T("in", (1, 3, 64, 64))], [T("out", (1, 6, 84))])
    model = load_model(path, source=source)
    assert (model.source, model.labels) == (model.file, ("a", "b"))
