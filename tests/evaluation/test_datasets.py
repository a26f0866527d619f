"""Datasets as tools and people save them, and their classes."""

import json
from dataclasses import replace

import pytest

from npufleet import samples
from npufleet.datasets.classes import pair_classes
from npufleet.datasets.reader import read_dataset
from npufleet.datasets.records import Dataset, Photo, Truth
from npufleet.errors import FileError
from npufleet.models import load_model
from npufleet.models.description.vocabularies import COCO_80, COCO_90, COCO_91

LINE = "1 0.5 0.5 0.25 0.5\n"
NAMES = "names: [bolt, nut]\n"


def coco(name="a.jpg", **changes):
    annotation = {"image_id": 7, "category_id": 9, "bbox": [0.375, 0.25, 0.25, 0.5], **changes}
    categories = [{"id": 3, "name": "bolt"}, {"id": 9, "name": "nut"}]
    return json.dumps(
        {"images": [{"id": 7, "file_name": name}], "annotations": [annotation], "categories": categories}
    )


def saved(folder, files):
    """The first file, or with a first name of "." the folder."""
    for name, content in files.items():
        if name != ".":
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / next(iter(files))


def yolo(line, yaml=""):
    return {"data.yaml": f"{NAMES}val: images\n{yaml}", "images/a.jpg": "", "labels/a.txt": line}


FORMS = {
    "ultralytics": {
        "d.yaml": "path: ../parts\ntrain: images/train\nval: images/val\nnames:\n  0: bolt\n  1: nut\n",
        "images/train/b.jpg": "",
        "images/val/a.JPG": "",
        "labels/val/a.txt": LINE,
    },
    "roboflow": {
        ".": "",
        "data.yaml": f"val: ../valid/images\nnc: 2\n{NAMES}",
        "valid/images/a.x.jpg": "",
        "valid/labels/a.x.txt": LINE,
    },
    "trainer's paths": {
        "d.yml": f"val: C:\\Users\\me\\set\\images\\val\n{NAMES}",
        "images/val/a.png": "",
        "labels/val/a.txt": LINE,
    },
    "list": {
        "d.yaml": f"val: val.txt\n{NAMES}",
        "val.txt": ".\\images\\a.jpg\r\n\r\n",
        "images/a.jpg": "",
        "labels/a.txt": LINE,
    },
    "labelimg": {".": "", "a.jpg": "", "a.txt": LINE, "classes.txt": "bolt\nnut\n", "._a.jpg": ""},
    "notepad": yolo("1\t0.5\t0.5\t0.25\t0.5\r\n\r\n".encode("utf-16")),
    "decimal commas": yolo("1 0,5 0,5 0,25 0,5"),
    "commas": yolo("1,0.5,0.5,0.25,0.5"),
    "semicolons": yolo("1;0,5;0,5;0,25;0,5"),
    "numpy": yolo("1.000000000000000000e+00 5e-01 5e-01 2.5e-01 5e-01"),
    "named class": yolo("nut .5 .5 .25 .5 # checked"),
    "polygon": yolo("1 0.375 0.25 0.625 0.25 0.5 0.75"),
    "keypoint pairs": yolo("1 0.5 0.5 0.25 0.5 0.9 0.9", "kpt_shape: [1, 2]"),
    "coco": {"annotations/instances_val2017.json": coco(), "val2017/a.jpg": ""},
    "coco folder": {
        ".": "",
        "annotations/instances_train2017.json": coco("b.jpg"),
        "annotations/person_keypoints_val2017.json": coco("b.jpg"),
        "annotations/instances_val2017.json": coco(),
        "images/val2017/a.jpg": "",
    },
    "roboflow coco": {".": "", "valid/_annotations.coco.json": coco(), "valid/a.jpg": ""},
    "label studio": {
        "result.json": "\ufeff" + coco("..\\media\\upload\\a.jpg", image_id="7", iscrowd=False),
        "images/a.jpg": "",
    },
    "no bbox": {"t.json": coco(bbox=[], segmentation=[[0.375, 0.25, 0.625, 0.25, 0.5, 0.75]]), "a.jpg": ""},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_truth(tmp_path, form):
    dataset = read_dataset(saved(tmp_path, FORMS[form]))
    (photo,) = dataset.photos
    (truth,) = photo.objects
    assert (dataset.classes[truth.class_index], truth.box) == ("nut", (0.375, 0.25, 0.25, 0.5))


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        (yolo(LINE + "1 320 240 50 60"), "a.txt:2: 320 is not a fraction"),
        (yolo("2 0.5 0.5 0.2 0.2"), "a.txt:1: the class id is 2, but the dataset names 2 classes"),
        (yolo("1 0.5 0.5 0.2"), "followed by 3 numbers"),
        (yolo("1 0.5 0.5 0.2 0.2 0.93"), "followed by 5 numbers"),
        (yolo("1 0.5 nan 0.2 0.2"), "not a list of numbers"),
        (yolo(LINE, "kpt_shape: 17"), "data.yaml:3: kpt_shape is wrong"),
        (yolo(""), "none of its photos has labels"),
        ({"data.yaml": f"{NAMES}val: images/gone"}, "data.yaml:2: `val` names images/gone"),
        ({"t.json": '{"images": [],\n"annotations": [,]}'}, "t.json:2: invalid JSON"),
        ({"t.json": '[{"image_id": 1, "score": 0.5}]'}, "is not COCO ground truth"),
        ({"t.json": coco()}, "none of its photos is near it"),
        ({"t.json": coco(category_id=4), "a.jpg": ""}, "category_id 4, which is not listed"),
        ({"t.json": coco(bbox=[1, 2, 3]), "a.jpg": ""}, "has the bbox"),
        ({"t.json": coco(segmentation={"size": [4, 4], "counts": [3, 3]})}, "do not add up"),
        ({".": "", "a.json": coco(), "b.json": coco()}, "several datasets: a.json, b.json"),
        ({".": "", "images/a.jpg": ""}, "no ground truth for its photos"),
        ({"set.zip": ""}, "is not a dataset"),
    ],
)
def test_a_bad_dataset_says_where_and_why(tmp_path, files, complaint):
    with pytest.raises(FileError) as caught:
        read_dataset(saved(tmp_path, files))
    assert complaint in caught.value.message
    assert caught.value.hint


def test_photos_elsewhere_or_missing(tmp_path):
    document = json.loads(coco())
    document["images"].append({"id": 8, "file_name": "gone.jpg"})
    path = saved(tmp_path, {"set/t.json": json.dumps(document), "far/away/a.jpg": ""})
    dataset = read_dataset(path, images=tmp_path / "far/away")
    assert len(dataset.photos) == 1
    assert "1 of the dataset's 2 photos were not found" in dataset.findings[0].message


def test_a_folder_per_class_and_a_limit_that_spreads(tmp_path):
    names = [
        f"{split}/{kind}/{n}.jpg" for split in ("train", "val") for kind in ("cat", "dog") for n in range(3)
    ]
    saved(tmp_path, dict.fromkeys([*names, "val/.ipynb_checkpoints/a.jpg", "val/cat/Thumbs.db"], ""))
    dataset = read_dataset(tmp_path, limit=2)
    assert dataset.classes == ("cat", "dog")
    assert [(photo.class_index, "val" in photo.path[-14:]) for photo in dataset.photos] == [
        (0, True),
        (1, True),
    ]


def paired(labels, names, count=None):
    model = load_model(samples.DETECTOR_TFLITE)
    model = replace(
        model, labels=tuple(labels), layout={**model.layout, "head": {"classes": count or len(labels)}}
    )
    objects = b"".join(Truth(index, (0, 0, 1, 1)).packed() for index in range(len(names or COCO_80)))
    return pair_classes(model, Dataset(path="set", classes=names, photos=(Photo("a.jpg", objects),)))


@pytest.mark.parametrize(("labels", "clock"), [(COCO_80, 74), (COCO_90, 84), (COCO_91, 85)])
@pytest.mark.parametrize("names", [COCO_80, None])
def test_cocos_numberings(labels, clock, names):
    pairing = paired(labels, names)
    assert (pairing.of_model[clock], len(pairing.of_model)) == (74, 80)


@pytest.mark.parametrize(
    ("labels", "names", "expected", "codes"),
    [
        (["Traffic Light", "motorbike"], ("motorcycle", "traffic_light"), {0: 1, 1: 0}, []),
        (["tench, Tinca tinca", "n01443537 goldfish"], ("n01443537", "tench"), {0: 1, 1: 0}, []),
        (["Cardigan", "cardigan"], ("cardigan", "Cardigan"), {0: 1, 1: 0}, []),
        (["caf\u00e9"], ("cafe\u0301",), {0: 0}, []),
        (["person"], ("car", "person"), {0: 1}, ["classes-unmatched"]),
        (["a", "b", "c"], ("0", "2"), {0: 0, 2: 1}, ["guessed-classes"]),
        ([], ("cat", "dog"), {0: 0, 1: 1}, ["guessed-classes"]),
    ],
)
def test_classes_pair_by_name(labels, names, expected, codes):
    pairing = paired(labels, names, count=len(labels) or 2)
    assert (pairing.of_model, [finding.code for finding in pairing.findings]) == (expected, codes)


@pytest.mark.parametrize("parent", ["nut", "NUT"])
def test_roboflows_parent_category_does_not_take_the_name(tmp_path, parent):
    text = coco(iscrowd=0.0).replace('"nut"', '"NUT"').replace('"bolt"', f'"{parent}"')
    dataset = read_dataset(saved(tmp_path, {"t.json": text, "a.jpg": ""}))
    pairing = pair_classes(load_model(samples.DETECTOR_TFLITE), dataset)
    assert pairing.of_model == {1: dataset.photos[0].objects[0].class_index}


def test_other_names_are_never_paired_by_order():
    with pytest.raises(
        FileError, match=r"none of its classes \(cat, dog\) is among the model's \(bolt, nut\)"
    ):
        paired(["bolt", "nut"], ("cat", "dog"))
