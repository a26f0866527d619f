"""The stages around a model's inference."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from npufleet_agent.vision import detectors
from npufleet_agent.vision.arrays import is_array_file, read_arrays, wanted
from npufleet_agent.vision.geometry import Placement, place
from npufleet_agent.vision.masks import class_masks, instance_mask
from npufleet_agent.vision.photos import pixel_table, read_photo, to_tensor
from npufleet_agent.vision.records import Array, InputError, Json, Objects, Prepared, Sample
from npufleet_agent.vision.tensors import Part, dequantize, parts_of, quantize, sigmoid, softmax

_MAX_LISTED_VALUES = 256


class Processor:
    """Reads, prepares, decodes and draws for one model. It keeps nothing between inputs.

    `conf` and `iou` default to the layout's. `top` is how many classes a classifier lists.
    """

    def __init__(
        self,
        layout: Json,
        labels: Sequence[str],
        conf: float | None = None,
        iou: float | None = None,
        top: int = 5,
    ) -> None:
        self._task: str = layout["task"]
        self._inputs: list[Json] = layout["inputs"]
        self._outputs: list[Json] = layout["outputs"]
        self._image: Json = layout.get("image") or {}
        self._head: Json = layout.get("head") or {}
        self._labels = labels
        self._conf = self._head.get("conf", 0.0) if conf is None else conf
        self._iou = self._head.get("iou", 1.0) if iou is None else iou
        self._top = top
        self._size = (self._image.get("width", 0), self._image.get("height", 0))
        self._table = pixel_table(self._image, self._inputs[0]) if self._image else np.empty(0)

    def read(self, data: bytes, name: str) -> Sample:
        if is_array_file(data, name):
            return Sample(name, arrays=read_arrays(data, name, self._inputs))
        if not self._image:
            raise InputError(f"{name}: this model takes tensors, not photos", wanted(self._inputs))
        return Sample(name, photo=read_photo(data, name, max(self._size)))

    def prepare(self, sample: Sample) -> Prepared:
        photo = sample.photo
        if photo is None:
            return Prepared(list(sample.arrays))
        placement = place((photo.width, photo.height), self._size, self._image["resize"])
        tensor = to_tensor(photo, placement, self._image, self._table, self._inputs[0]["shape"][0])
        return Prepared([tensor], photo, placement)

    def generated(self, seed: int) -> list[Array]:
        """Noise in each input's own range; the same for one seed on every version of numpy."""
        random = np.random.RandomState(seed)
        if not self._image:
            return [_noise(random, spec) for spec in self._inputs]
        shape = self._inputs[0]["shape"]
        rows = np.arange(len(self._table)).reshape((-1, 1, 1) if self._image["channels_first"] else -1)
        return [np.ascontiguousarray(self._table[rows, random.randint(0, 256, shape, dtype=np.uint8)])]

    def decode(self, prepared: Prepared, outputs: list[Array]) -> Json:
        """The answer, as the JSON fields of one input's entry. Without a photo, boxes are in input pixels."""
        outputs = self._shaped(outputs)
        photo = prepared.photo
        decoded: Json = {} if photo is None else {"width": photo.width, "height": photo.height}
        if self._task == "raw" or not self._image:
            decoded["tensors"] = [_summary(name, real) for name, real in self.dequantized(outputs).items()]
        if self._task == "raw":
            return decoded
        levels = [parts_of(level, outputs, self._outputs) for level in self._head["levels"]]
        if self._task == "classify":
            return {**decoded, "classes": self._classes(levels[0]["scores"])}
        placement = prepared.placement or place(self._size, self._size, "stretch")
        if self._task == "semantic":
            masks = class_masks(self._class_map(levels[0]), placement)
            return {**decoded, "segments": [{**self._named(class_id), **mask} for class_id, mask in masks]}
        return {**decoded, "detections": self._detections(self._objects(levels), outputs, placement)}

    def draw(self, prepared: Prepared, decoded: Json) -> bytes | None:
        """The photo with the answer on it, as JPEG. None if there is no photo or nothing to draw."""
        if prepared.photo is None or self._task == "raw":
            return None
        from npufleet_agent.vision.pictures import draw

        return draw(prepared.photo, decoded)

    def dequantized(self, outputs: list[Array]) -> dict[str, Array]:
        """Every output's real values, by name."""
        named: dict[str, Array] = {}
        for index, (spec, raw) in enumerate(zip(self._outputs, self._shaped(outputs))):
            name = spec["name"] if spec["name"] and spec["name"] not in named else f"{spec['name']}#{index}"
            named[name] = dequantize(raw, spec)
        return named

    def slices(self, outputs: list[Array]) -> dict[str, Array]:
        """Real values by meaning, each with a row for a candidate. NaN is kept, since it is evidence."""
        if self._task == "raw":
            return self.dequantized(outputs)
        outputs = self._shaped(outputs)
        levels = self._head["levels"]
        parts = {
            name if len(levels) == 1 else f"{name}.{index}": part
            for index, level in enumerate(levels)
            for name, part in parts_of(level, outputs, self._outputs).items()
        }
        if self._head.get("prototypes"):
            parts["prototypes"] = Part(self._head["prototypes"], outputs, self._outputs)
        return {name: dequantize(part.raw.T, part.spec).astype(np.float32) for name, part in parts.items()}

    def _shaped(self, outputs: list[Array]) -> list[Array]:
        """A runtime that knows no shapes hands over flat outputs."""
        if len(outputs) != len(self._outputs):
            raise InputError(
                f"the model gave {len(outputs)} outputs where {len(self._outputs)} were expected",
                "If it is compiled, check that --source names its original.",
            )
        shaped = []
        for raw, spec in zip(map(np.asarray, outputs), self._outputs):
            shape = spec["shape"]
            fits = shape and None not in shape and raw.size == int(np.prod(shape))
            shaped.append(raw.reshape(shape) if fits and raw.ndim != len(shape) else raw)
        return shaped

    def _named(self, class_id: int) -> Json:
        known = 0 <= class_id < len(self._labels) and self._labels[class_id]
        return {"class_id": class_id, "label": known or f"class {class_id}"}

    def _classes(self, part: Part) -> list[Json]:
        scores = part.scores(part.raw[:, 0])
        if not np.isfinite(part.raw).any():
            return []
        logits = self._head["logits"]
        if logits is None:
            logits = scores.min() < 0 or scores.max() > 1.01
        if logits:
            scores = softmax(scores) if len(scores) > 1 else sigmoid(scores)
        best = np.argsort(-scores, kind="stable")[: self._top]
        return [{**self._named(int(index)), "score": _score(scores[index])} for index in best]

    def _class_map(self, parts: dict[str, Part]) -> Array:
        part = parts.get("classes") or parts["scores"]
        if "classes" in parts:
            class_ids = np.rint(part.rows()).astype(np.int32)
        elif len(part.raw) == 1:
            class_ids = (part.scores(part.raw[0]) > (0 if self._head["logits"] else 0.5)).astype(np.int32)
        else:
            class_ids = part.raw.argmax(axis=0)
        return class_ids.reshape(part.grid)

    def _objects(self, levels: list[dict[str, Part]]) -> Objects:
        size = np.array(self._size)
        levels = [detectors.settled(self._head, *pair) for pair in zip(self._head["levels"], levels)]
        if self._head["kind"] == "candidates":
            return detectors.from_candidates(self._head, levels, size, self._conf, self._iou)
        if self._head["kind"] == "rows":
            return detectors.from_rows(self._head, levels[0], size, self._conf)
        return detectors.from_keypoints(levels[0], size, self._conf)

    def _detections(self, objects: Objects, outputs: list[Array], placement: Placement) -> list[Json]:
        boxes = placement.boxes_to_photo(objects.boxes).round(1)
        where = self._head.get("prototypes")
        prototypes = Part(where, outputs, self._outputs) if where else None
        detections = []
        for row in np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1)):
            found = self._named(int(objects.class_ids[row]))
            found.update(score=_score(objects.scores[row]), box=boxes[row].tolist())
            if prototypes is not None and objects.coefficients is not None:
                found.update(instance_mask(objects.coefficients[row], prototypes, found["box"], placement))
            if objects.keypoints is not None:
                points = objects.keypoints[row]
                scores = [_score(point[2]) if len(point) > 2 else None for point in points]
                places = placement.to_photo(points[:, :2]).round(1).tolist()
                found["keypoints"] = [[x, y, score] for (x, y), score in zip(places, scores)]
            detections.append(found)
        return detections


def _score(value: float) -> float:
    return round(min(max(float(value), 0.0), 1.0), 4)


def _noise(random: np.random.RandomState, spec: Json) -> Array:
    dtype: np.dtype[Any] = np.dtype(spec["dtype"])
    if dtype.kind in "iu" and (spec["scale"] or dtype.itemsize == 1):
        limits = np.iinfo(dtype)
        return np.asarray(random.randint(limits.min, limits.max + 1, spec["shape"], dtype=dtype))
    # Wide integers are mostly indices, and only 0 and 1 are sure to be in range.
    values = np.asarray(random.random_sample(spec["shape"]))
    return np.asarray(values > 0.5 if dtype.kind == "b" else quantize(values, spec))


def _summary(name: str, real: Array) -> Json:
    summary: Json = {"name": name, "shape": list(real.shape), "dtype": real.dtype.name}
    summary.update(min=None, max=None, mean=None)
    if real.dtype.kind not in "biuf":
        return summary
    known = real[np.isfinite(real)]
    if known.size:
        mean = _number(known.mean(dtype=np.float64).item())
        summary.update(min=_number(known.min().item()), max=_number(known.max().item()), mean=mean)
    if real.size <= _MAX_LISTED_VALUES:
        summary["values"] = [_number(value) for value in real.ravel().tolist()]
    return summary


def _number(value: float) -> float | None:
    if not isinstance(value, float):
        return value
    return float(f"{value:.7g}") if math.isfinite(value) else None
