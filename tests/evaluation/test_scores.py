"""Scoring photo by photo gives what pycocotools gives for the whole dataset."""

import contextlib
import io
import json

import numpy as np
import pytest
from pycocotools import mask as masks
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from npufleet.datasets.classes import Pairing
from npufleet.datasets.reader import read_dataset
from npufleet.operations.evaluate.scores import ObjectScores
from npufleet.results.records import Detection, InputResult

WIDTH, HEIGHT = 160, 120

# pycocotools 2.0 predates numpy 2's `copy` keyword.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def triangle(x, y, width, height):
    return [[x, y, x + width, y, x + width / 2, y + height]]


def runs(polygons):
    encoded = masks.merge(masks.frPyObjects(polygons, HEIGHT, WIDTH))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def invented(random, photos):
    """Objects with crowds and unmarked people among them; detections with misses, doubles and tied scores."""
    truths, detections = [], []
    for photo in range(photos):
        for _ in range(random.integers(0, 6)):
            box = np.r_[random.uniform(0, 70, 2), random.uniform(15, 45, 2)]
            points = np.c_[box[:2] + random.random((17, 2)) * box[2:], random.integers(0, 3, 17)]
            points *= random.random() > 0.15
            crowd, ids = random.random() < 0.1, {"image_id": photo, "category_id": int(random.integers(3))}
            outline = triangle(*box.tolist())
            truths.append(
                {
                    **ids,
                    "id": len(truths) + 1,
                    "bbox": box.tolist(),
                    "area": box[2] * box[3] / 2,
                    "iscrowd": int(crowd),
                    "segmentation": runs(outline) if crowd else outline,
                    "keypoints": points.ravel().tolist(),
                    "num_keypoints": int((points[:, 2] > 0).sum()),
                }
            )
            for _ in range(random.integers(0, 4)):
                near = (box + random.normal(0, 2, 4)).round().tolist()
                detections.append(
                    {
                        **ids,
                        **({"category_id": int(random.integers(4))} if random.random() < 0.2 else {}),
                        "score": round(random.random(), 1),
                        "bbox": near,
                        "segmentation": runs(triangle(*near)),
                        "keypoints": (points + random.normal(0, 1.5, (17, 3))).ravel().tolist(),
                    }
                )
    images = [
        {"id": number, "file_name": f"{number}.jpg", "width": WIDTH, "height": HEIGHT}
        for number in range(photos)
    ]
    categories = [{"id": number, "name": f"kind {number}"} for number in range(4)]
    return {"info": {}, "images": images, "annotations": truths, "categories": categories}, detections


def whole(path, detections, kind):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(path))
        evaluation = COCOeval(truth, truth.loadRes(json.loads(json.dumps(detections))), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[:3]


def as_detection(entry):
    x, y, width, height = entry["bbox"]
    points = tuple(map(tuple, np.reshape(entry["keypoints"], (-1, 3))))
    box = (x, y, x + width, y + height)
    return Detection(entry["category_id"], None, entry["score"], box, None, entry["segmentation"], points)


@pytest.mark.parametrize(
    ("task", "kind", "prefix"),
    [("detect", "bbox", ""), ("segment", "segm", "mask_"), ("pose", "keypoints", "keypoint_")],
)
@pytest.mark.parametrize("seed", [1, 2])
def test_the_scores_equal_those_of_pycocotools(tmp_path, task, kind, prefix, seed):
    document, detections = invented(np.random.default_rng(seed), 30)
    path = tmp_path / "truth.json"
    path.write_text(json.dumps(document))
    for image in document["images"]:
        (tmp_path / image["file_name"]).touch()
    dataset = read_dataset(path)
    pairing = Pairing(dataset.classes, {index: index for index in range(4)})
    scores = ObjectScores(pairing, dataset, {"task": task, "head": {"keypoints": [17, 3]}})
    for index, photo in enumerate(dataset.photos):
        found = tuple(as_detection(detection) for detection in detections if detection["image_id"] == index)
        scores.add(photo, InputResult(input=photo.path, width=WIDTH, height=HEIGHT, detections=found))
    ours = [scores.metrics()[prefix + name] for name in ("map50_95", "map50", "map75")]
    assert 0.05 < ours[0] < 0.9
    assert ours == pytest.approx(whole(path, detections, kind), abs=1e-9)


@pytest.mark.parametrize(
    ("task", "line", "metric"),
    [
        ("segment", "0 0.25 0.25 0.75 0.25 0.5 0.75", "mask_map50_95"),
        ("pose", "0 0.5 0.5 0.5 0.5 0.25 0.25 2 0.75 0.25 2 0.5 0.75 1", "keypoint_map50_95"),
    ],
)
def test_yolo_outlines_and_keypoints_are_fractions_of_the_photo(tmp_path, task, line, metric):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "a.txt").write_text(line)
    dataset = read_dataset(tmp_path)
    for shift, expected in ((0, 1), (70, 0)):
        corners = [(40 + shift, 30, 1), (120 + shift, 30, 1), (80 + shift, 90, 1)]
        mask = runs(triangle(40 + shift, 30, 80, 60))
        scores = ObjectScores(Pairing(["a"], {0: 0}), dataset, {"task": task, "head": {"keypoints": [3, 3]}})
        found = (Detection(0, None, 0.9, (40, 30, 120, 90), None, mask, corners),)
        scores.add(dataset.photos[0], InputResult(input="a", width=WIDTH, height=HEIGHT, detections=found))
        assert (scores.metrics()["map50_95"], scores.metrics()[metric]) == (1, expected)
