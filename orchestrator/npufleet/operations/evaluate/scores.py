"""Scores answers one photo at a time, so that no box or mask outlives its photo.

pycocotools matches each photo's detections to its objects. What is kept of a detection is its score and the
IoU thresholds at which it matched: 6 bytes. Its `accumulate` would need every detection, and prints.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as masks
from pycocotools.cocoeval import COCOeval

from npufleet.datasets.classes import Pairing
from npufleet.datasets.records import Dataset, Photo, Truth
from npufleet.operations.evaluate.worst import Mistakes
from npufleet.results import codes
from npufleet.results.evaluation import SURE_SCORE
from npufleet.results.findings import Finding
from npufleet.results.records import Detection, InputResult
from npufleet.results.things import class_name
from npufleet_agent.layout import Layout, head_of

Entry = dict[str, Any]

_PREFIXES = {"bbox": "", "segm": "mask_", "keypoints": "keypoint_"}
_THRESHOLDS = 10
# A person's area over that of the box, which Ultralytics uses where the ground truth gives no area.
_BODY_SHARE = 0.53


class ClassScores:
    def __init__(self, pairing: Pairing) -> None:
        self._pairing = pairing
        self._photos: Counter[int] = Counter()
        self._first: Counter[int] = Counter()
        self._among_five = 0
        self.findings: list[Finding] = []

    def add(self, photo: Photo, result: InputResult) -> Mistakes:
        assert photo.class_index is not None
        answers = [self._pairing.of_model.get(guess.class_id) for guess in result.classes or ()]
        self._photos[photo.class_index] += 1
        self._first[photo.class_index] += photo.class_index in answers[:1]
        self._among_five += photo.class_index in answers[:5]
        if photo.class_index in answers[:1]:
            return Mistakes()
        guesses = result.classes or ()
        right = guesses[answers.index(photo.class_index)].score if photo.class_index in answers else None
        # The surer a wrong answer, the worse.
        lead = (guesses[0].score or 0) - (right or 0) if guesses else 0
        answer = tuple(map(class_name, guesses[:1]))
        return Mistakes((self._pairing.names[photo.class_index],), answer, lead)

    def metrics(self) -> dict[str, float]:
        total = self._photos.total()
        return {"top1": self._first.total() / total, "top5": self._among_five / total} if total else {}

    def per_class(self) -> dict[str, float]:
        return {
            self._pairing.names[index]: self._first[index] / count for index, count in self._photos.items()
        }


class ObjectScores:
    def __init__(self, pairing: Pairing, dataset: Dataset, layout: Layout) -> None:
        self._pairing = pairing
        self._scored = set(pairing.of_model.values())
        self._model_ids = {index: class_id for class_id, index in pairing.of_model.items()}
        self.findings: list[Finding] = []
        self._matchers = {"bbox": _Matcher("bbox")}
        truths = (
            truth for photo in dataset.photos for truth in photo.objects if truth.class_index in self._scored
        )
        if layout["task"] == "segment":
            self._add_masks(truths)
        elif layout["task"] == "pose":
            self._add_keypoints(truths, head_of(layout)["keypoints"][0])

    def _add_masks(self, truths: Iterable[Truth]) -> None:
        outlined = Counter(truth.outline is not None for truth in truths)
        bare, total = outlined[False], outlined.total()
        if bare < total:
            self._matchers["segm"] = _Matcher("segm")
        if bare:
            outcome = "only boxes are scored" if bare == total else "mask mAP leaves them out"
            self._note("masks-missing", f"{bare} of the dataset's {total} objects have no mask, so {outcome}")

    def _add_keypoints(self, truths: Iterable[Truth], count: int) -> None:
        counts = {len(truth.keypoints) // 3 for truth in truths} - {0}
        if counts == {count}:
            self._matchers["keypoints"] = _Matcher("keypoints", count)
        else:
            has = " or ".join(map(str, sorted(counts))) or "no"
            message = f"the dataset has {has} keypoints and the model {count}, so only boxes are scored"
            self._note("keypoints-missing", message)

    def _note(self, code: str, message: str) -> None:
        self.findings.append(Finding(code, "info", message))

    def add(self, photo: Photo, result: InputResult) -> Mistakes:
        size = (result.width or 1, result.height or 1)
        frame = photo.frame or size
        if frame not in ((1, 1), size) and not any(noted.code == codes.PHOTO_SIZE for noted in self.findings):
            message = (
                f"{photo.path} is {size[0]}x{size[1]} when upright, but its annotations say "
                f"{frame[0]:g}x{frame[1]:g}; those of such photos were scaled to fit"
            )
            hint = "If the photos were annotated without their EXIF rotation, the scores are too low."
            self.findings.append(Finding(codes.PHOTO_SIZE, "warning", message, hint))
        scale = (size[0] / frame[0], size[1] / frame[1])
        by_class: dict[int, tuple[list[Truth], list[Detection]]] = defaultdict(lambda: ([], []))
        for truth in photo.objects:
            if truth.class_index in self._scored:
                by_class[truth.class_index][0].append(truth)
        for found in result.detections or ():
            if found.class_id in self._pairing.of_model:
                by_class[self._pairing.of_model[found.class_id]][1].append(found)
        missed, extra, names = list[str](), list[str](), self._pairing.names
        for kind, matcher in self._matchers.items():
            for index, (truths, detections) in by_class.items():
                expected = [_expected(kind, truth, size, scale, matcher.keypoints) for truth in truths]
                given = [_given(kind, found, size, matcher.keypoints) for found in detections]
                unfound, false = matcher.add(index, expected, given)
                if kind == "bbox":
                    missed += [names[index]] * unfound
                    extra += [names[index]] * false
        labels = [
            (names[index], _expected("bbox", truth, size, scale, 0)["bbox"], self._model_ids[index])
            for index, (truths, _) in by_class.items()
            for truth in truths
            if not truth.crowd
        ]
        return Mistakes(tuple(missed), tuple(extra), len(missed) + len(extra), labels)

    def metrics(self) -> dict[str, float]:
        metrics = {}
        for kind, matcher in self._matchers.items():
            if precisions := list(matcher.precisions().values()):
                mean = np.mean(precisions, axis=0)
                named = {"map50_95": mean.mean(), "map50": mean[0], "map75": mean[5]}
                metrics.update({_PREFIXES[kind] + name: float(value) for name, value in named.items()})
        return metrics

    def per_class(self) -> dict[str, float]:
        precisions = self._matchers["bbox"].precisions()
        return {self._pairing.names[index]: float(values.mean()) for index, values in precisions.items()}


class _Matcher:
    """COCO's average precision of one kind, over objects of every size."""

    def __init__(self, kind: str, keypoints: int = 0) -> None:
        self.keypoints = keypoints
        self._coco = COCOeval(iouType=kind)
        self._params = self._coco.params
        if keypoints not in (0, 17):
            # COCO's tolerances are those of the human body; Ultralytics gives any other shape these.
            self._params.kpt_oks_sigmas = np.full(keypoints, 1 / keypoints)
        self._objects: Counter[int] = Counter()
        self._scores: dict[int, array[int]] = defaultdict(lambda: array("H"))
        self._hits: dict[int, array[int]] = defaultdict(lambda: array("H"))
        self._ignored: dict[int, array[int]] = defaultdict(lambda: array("H"))

    def add(self, index: int, truths: list[Entry], detections: list[Entry]) -> tuple[int, int]:
        """Return how many objects no sure detection found, and how many of those found none, at IoU 0.5."""
        coco, most = self._coco, self._params.maxDets[-1]
        for number, entry in enumerate((*truths, *detections), 1):
            entry["id"] = number
        coco._gts, coco._dts = {(0, 0): truths}, {(0, 0): detections}
        overlaps = coco.computeOks if self.keypoints else coco.computeIoU
        coco.ious = {(0, 0): overlaps(0, 0)}
        matched = coco.evaluateImg(0, 0, self._params.areaRng[0], most)
        bits = 1 << np.arange(_THRESHOLDS)
        objects = int((matched["gtIgnore"] == 0).sum())
        self._objects[index] += objects
        # A score has four decimals.
        self._scores[index].extend(round(min(max(0.0, score), 1.0) * 10_000) for score in matched["dtScores"])
        self._hits[index].extend((bits @ (matched["dtMatches"] > 0)).tolist())
        self._ignored[index].extend((bits @ matched["dtIgnore"]).tolist())
        sure = (np.array(matched["dtScores"]) >= SURE_SCORE) & (matched["dtIgnore"][0] == 0)
        right = int((matched["dtMatches"][0][sure] > 0).sum())
        return objects - right, int(sure.sum()) - right

    def precisions(self) -> dict[int, NDArray[np.float64]]:
        """For each class that has objects, its average precision at each IoU threshold."""
        return {index: self._average(index, count) for index, count in sorted(self._objects.items()) if count}

    def _average(self, index: int, objects: int) -> NDArray[np.float64]:
        order = np.argsort(-np.array(self._scores[index], np.int32), kind="stable")
        hits, ignored = (np.array(marks[index], np.uint16)[order] for marks in (self._hits, self._ignored))
        averages = np.zeros(_THRESHOLDS)
        for step in range(_THRESHOLDS):
            right = np.cumsum(hits[(ignored >> step & 1) == 0] >> step & 1)
            precision = right / np.arange(1, len(right) + 1)
            best_later = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
            averages[step] = best_later[np.searchsorted(right / objects, self._params.recThrs)].mean()
        return averages


def _expected(
    kind: str, truth: Truth, size: tuple[int, int], scale: tuple[float, float], points: int
) -> Entry:
    """An object that lacks this kind of ground truth is ignored, as COCO does with unmarked people."""
    x, y, width, height = box = [value * scale[axis % 2] for axis, value in enumerate(truth.box)]
    area = truth.area * scale[0] * scale[1] if truth.area else width * height * _BODY_SHARE
    entry: Entry = {"bbox": box, "area": area, "iscrowd": int(truth.crowd), "ignore": truth.crowd}
    if kind == "segm":
        outline = truth.outline and _mask(truth.outline, size, scale)
        entry["segmentation"] = outline or _mask(
            [[x, y, x + width, y, x + width, y + height, x, y + height]], size, (1, 1)
        )
        entry["ignore"] |= not outline
    elif kind == "keypoints":
        entry["keypoints"] = (np.reshape(truth.keypoints or [0] * 3 * points, (-1, 3)) * (*scale, 1)).ravel()
        entry["ignore"] |= not entry["keypoints"][2::3].any()
    return entry


def _mask(outline: Any, size: tuple[int, int], scale: tuple[float, float]) -> Entry | None:
    """None for runs that were measured on a photo of another size."""
    width, height = size
    if isinstance(outline, list):
        # A stray coordinate would have the library trace a line of any length.
        corners = [np.reshape(points[: len(points) // 2 * 2], (-1, 2)) * scale for points in outline]
        polygons = [np.clip(points, -max(size), 2 * max(size)).ravel().tolist() for points in corners]
        return dict(masks.merge(masks.frPyObjects(polygons, height, width)))
    if outline["size"] != [height, width]:
        return None
    return dict(masks.frPyObjects(outline, height, width) if isinstance(outline["counts"], list) else outline)


def _given(kind: str, found: Detection, size: tuple[int, int], points: int) -> Entry:
    left, top, right, bottom = found.box
    entry: Entry = {"score": found.score, "bbox": [left, top, right - left, bottom - top], "area": 1}
    if kind == "segm":
        entry["segmentation"] = found.mask or _mask([[0] * 6], size, (1, 1))
    elif kind == "keypoints":
        entry["keypoints"] = [
            value for x, y, _ in found.keypoints or [(0, 0, 0)] * points for value in (x, y, 1)
        ]
    return entry
