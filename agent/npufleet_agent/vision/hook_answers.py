"""Checks what a user's `decode` returned, and gives it the form of an input's result."""

from __future__ import annotations

import json
import math
from typing import Any, Sequence

from npufleet_agent.vision.records import Json

_KEYS = ("detections", "classes", "extra")


def checked_answer(made: Any, labels: Sequence[str], conf: float) -> Json:
    """Plain JSON data, best first, without detections under `conf`. Raises TypeError or ValueError."""
    if not isinstance(made, dict) or not made or not set(made) <= set(_KEYS):
        given = f"has the keys {list(made)}" if isinstance(made, dict) else f"is a {type(made).__name__}"
        raise ValueError(f"it {given}, and must be a dict with some of {', '.join(_KEYS)}")
    answer: Json = json.loads(json.dumps(made, default=_plain), parse_constant=lambda name: None)
    if "detections" in answer:
        found = [_detection(item, labels) for item in answer["detections"]]
        answer["detections"] = [item for item in _best_first(found) if item["score"] >= conf]
    if "classes" in answer:
        answer["classes"] = _best_first([_scored(item, labels) for item in answer["classes"]])
    return answer


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} has no form in JSON")
    return value.tolist()


def _best_first(items: list[Json]) -> list[Json]:
    return sorted(items, key=lambda item: -item["score"])


def _scored(item: Any, labels: Sequence[str], needs: Sequence[str] = (), may: Sequence[str] = ()) -> Json:
    needs, may = ("class_id", "score", *needs), ("label", *may)
    if not isinstance(item, dict) or not set(needs) <= set(item) <= {*needs, *may}:
        raise ValueError(f"{item!r:.80} must be a dict with {', '.join(needs)}; it may have {', '.join(may)}")
    class_id, score = _numbers([item["class_id"], item["score"]], 2, "class_id and score")
    if class_id != int(class_id) or class_id < 0:
        raise ValueError(f"the class_id {class_id} is no index")
    known = labels[int(class_id)] if class_id < len(labels) else None
    label = item.get("label") or known or f"class {int(class_id)}"
    return {"class_id": int(class_id), "label": str(label), "score": round(score, 4)}


def _detection(item: Any, labels: Sequence[str]) -> Json:
    found = _scored(item, labels, ["box"], ["keypoints"])
    box = found["box"] = [round(edge, 1) for edge in _numbers(item["box"], 4, "a box")]
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"the box {box} is not x1, y1, x2, y2")
    if "keypoints" in item:
        found["keypoints"] = [_numbers(point, 3, "a keypoint") for point in item["keypoints"]]
    return found


def _numbers(values: Any, count: int, what: str) -> list[float]:
    is_list = isinstance(values, list) and len(values) == count
    if not (is_list and all(isinstance(value, (int, float)) and math.isfinite(value) for value in values)):
        raise ValueError(f"{what} must be {count} finite numbers, not {values!r:.80}")
    return [float(value) for value in values]
