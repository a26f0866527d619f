"""Class names: their files, their place in metadata, and their fit to a model."""

import json

import pytest

from npufleet.errors import ModelError
from npufleet.models import load_model, read_labels
from npufleet.models.description.vocabularies import COCO_80, COCO_91
from support import modelmaker as make
from support.modelmaker import Node, T

NAMES = ("nut", "hex bolt", "écrou")


def detector(path, classes=3, **more):
    write = make.onnx if path.suffix == ".onnx" else make.tflite
    return write(path, [T("in", (1, 64, 64, 3))], [T("out", (1, 4 + classes, 84))], **more)


def codes(model):
    return {finding.code for finding in model.findings}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.txt", "nut\nhex bolt\nécrou\n"),
        ("l.txt", "\ufeff\r\nnut \r\nhex\u00a0bolt\r\nécrou\r\n\r\n"),
        ("l.txt", "# my parts\nnut\nhex bolt\nécrou"),
        ("l.txt", "0  nut\n1  hex bolt\n2  écrou"),
        ("l.txt", "2: écrou\n0: nut\n1: 'hex bolt'"),
        ("l.csv", "id,name\n0,nut\n1,hex bolt\n2,écrou"),
        ("l.csv", "nut,0\nhex bolt,1\nécrou,2"),
        ("l.csv", 'Parts;;\n;;\nName;Class ID;\n"écrou";"2";\nnut;0;\nhex bolt;1;'),
        ("l.csv", "index,mid,display_name\n0,/m/a,nut\n1,/m/b,hex bolt\n2,/m/c,écrou"),
        ("l.csv", "```csv\nnut,0.0\nhex bolt,1.0\nécrou,2.0\n```"),
        ("l.csv", 'id,name\n0.0,nut\n1.0,"hex\nbolt"\n2.0,écrou'),
        ("l.txt", "hex bolt 1\nnut 0\nécrou 2"),
        ("l.txt", "nut: 0\nhex bolt: 1\nécrou: 2"),
        ("l.txt", "nut\t0\nhex bolt\t1\nécrou\t2"),
        ("l.txt", "My parts\n0 - nut\n1 - hex bolt\n2 - écrou"),
        ("l.txt", "nut;hex bolt;écrou;"),
        ("l.txt", "{0: 'nut',\n 1: 'hex bolt',\n 2: 'écrou'}"),
        ("l.json", '["nut", "hex bolt", "écrou"]'),
        ("l.json", '{"1": "hex bolt", "0": "nut", "2": "écrou"}'),
        ("l.json", json.dumps(["\x1b[32mnut\x1b[0m", "hex\nbolt", "écrou\0"])),
        ("l.json", '{"nut": 0, "écrou": 2, "hex bolt": 1}'),
        ("l.json", '{"0": ["n1", "nut"], "1": ["n2", "hex bolt"], "2": ["n3", "écrou"]}'),
        ("l.json", '{"id2label": {"0": "nut", "1": "hex bolt", "2": "écrou"}}'),
        (
            "l.JSON",
            json.dumps({"categories": [{"id": n + 1, "name": x} for n, x in enumerate(NAMES)]}),
        ),
        ("data.yaml", "train: a\nnc: 3\nnames: [nut, hex bolt, écrou]"),
        ("data.yml", "names:\n  0: nut\n  1: hex bolt\n  2: écrou"),
        (
            "l.pbtxt",
            "".join(
                f"item {{\n name: '/m/{n}'\n id: {n + 1}\n display_name: '{x}'\n}}\n"
                for n, x in enumerate(NAMES)
            ),
        ),
    ],
)
def test_label_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert load_model(detector(tmp_path / "m.tflite"), labels=tmp_path / name).labels == NAMES


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("l.yaml", "names: [no, off, 007, 1.10]", ("no", "off", "007", "1.10")),
        ("l.txt", "10 mph\n20 mph", ("10 mph", "20 mph")),
        ("l.txt", "1 euro\n2 euro\n5 euro\n10 euro", ("1 euro", "2 euro", "5 euro", "10 euro")),
        ("l.txt", "1 cent\n2 cents\n1 euro\n2 euros", ("1 cent", "2 cents", "1 euro", "2 euros")),
        ("l.txt", "grade 1\ngrade 2\ngrade 3", ("grade 1", "grade 2", "grade 3")),
        ("l.txt", "Boeing 737\nAirbus 320", ("Boeing 737", "Airbus 320")),
        ("l.txt", "4:3\n16:9", ("4:3", "16:9")),
        ("l.csv", "1 euro,0\n2 euro,1", ("1 euro", "2 euro")),
        ("l.txt", "0 1 euro\n1 2 euro", ("1 euro", "2 euro")),
        ("l.txt", "0\n1\n2", ("0", "1", "2")),
        ("l.txt", "0 a\n2 c", ("a", "", "c")),
        ("l.txt", "tench, Tinca tinca\ngoldfish", ("tench, Tinca tinca", "goldfish")),
    ],
)
def test_names_stay_as_written(tmp_path, name, text, names):
    (tmp_path / name).write_text(text)
    assert read_labels(tmp_path / name) == names


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("l.txt", "\n\n", "no list"),
        ("l.txt", "0 a\n0 b\n1 c", "one id twice"),
        ("l.json", '["a",\n"b" "c"]', "l.json:2: invalid JSON"),
        ("l.txt", "1 penny\n5 nickel\n25 quarter", "l.txt:3: '25 quarter' has a number that may be its id"),
        ("l.csv", "nut,120\nbolt,45\ngear,7", "no id is 0 or 1"),
        ("l.txt", "other\n1 nut\n2 bolt", "l.txt:1: 'other' has no id"),
        ("l.csv", "id,name\n0,nut\nx,bolt", "l.csv:3: 'x,bolt' has no id under 'id'"),
        ("l.csv", "nut,0\nbolt,1\ngear,2\nTotal,", "l.csv:4: 'Total' has no id"),
        ("l.yaml", "train: here", "no list"),
        ("l.txt", "a\nb", "2 names, but the model has 3 classes"),
    ],
)
def test_bad_label_files(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(ModelError, match=cause):
        load_model(detector(tmp_path / "m.tflite"), labels=tmp_path / name)


@pytest.mark.parametrize(
    "files",
    [
        {"metadata.json": {"names": dict(enumerate(NAMES))}},
        {"temp_meta.txt": repr({"task": "detect", "names": dict(enumerate(NAMES))})},
        {
            "labelmap.txt": "\n".join(NAMES),
            "metadata.json": {"name": "other tool", "task": 7, "imgsz": "big"},
        },
        {"edgefirst.json": {"dataset": {"classes": NAMES}, "model": {"task": "detection"}}},
        {"metadata.json": {"task": "classify", "kpt_shape": [17, 3], "names": NAMES}},
    ],
)
def test_names_in_appended_files(tmp_path, files):
    model = load_model(detector(tmp_path / "m.tflite", files=files))
    assert (model.labels, model.layout["task"], model.findings) == (NAMES, "detect", ())


def test_metadata_is_never_evaluated(tmp_path):
    code = f"{{0: open({str(tmp_path / 'ran')!r}, 'w').name}}"
    model = load_model(detector(tmp_path / "m.onnx", metadata={"names": code}))
    assert model.labels == () and "no-labels" in codes(model) and not (tmp_path / "ran").exists()


def test_coco_is_a_guess_and_says_so(tmp_path):
    model = load_model(detector(tmp_path / "m.onnx", 80))
    assert (model.labels[74], len(model.labels)) == ("clock", 80) and "guessed-labels" in codes(model)


def test_metadata_with_the_wrong_count_is_not_used(tmp_path):
    model = load_model(detector(tmp_path / "m.onnx", metadata={"names": list(COCO_80)}))
    assert model.labels == () and "label-count" in codes(model)


@pytest.mark.parametrize("names", [COCO_80, COCO_91, ("???", *COCO_91[1:])])
def test_cocos_numberings_are_converted(tmp_path, names):
    (tmp_path / "l.txt").write_text("\n".join(names))
    outputs = [T(name, ()) for name in "abcd"]
    op = Node(
        "TFLite_Detection_PostProcess",
        ["in"],
        "abcd",
        options={"num_classes": 90, "max_detections": 10, "max_classes_per_detection": 1},
    )
    ssd = make.tflite(tmp_path / "ssd.tflite", [T("in", (1, 64, 64, 3))], outputs, [op])
    assert load_model(ssd, labels=tmp_path / "l.txt").labels[84] == "clock"
    assert load_model(detector(tmp_path / "m.tflite", 80), labels=tmp_path / "l.txt").labels == COCO_80
