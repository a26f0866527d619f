"""Accuracy on a board. Every score is a fraction of 1."""

from __future__ import annotations

from dataclasses import dataclass, field

from npufleet.results.encoding import IF_SET
from npufleet.results.records import ModelResult
from npufleet.results.verification import Gate

# Those that --max-drop holds to its limit.
MAIN_METRICS = ("map50_95", "mask_map50_95", "keypoint_map50_95", "top1")
METRIC_NAMES = {
    prefix + name: f"{kind} {words}"
    for prefix, kind in (("", "Box"), ("mask_", "Mask"), ("keypoint_", "Pose"))
    for name, words in (("map50_95", "mAP50-95"), ("map50", "mAP50"), ("map75", "mAP75"))
} | {"top1": "Top-1", "top5": "Top-5"}
# mAP counts nearly every candidate. A photo's mistakes count only those that a user would be shown.
SURE_SCORE = 0.25


@dataclass(frozen=True)
class Reference:
    """A model's score on the board's CPU. `latency_ms` is the median inference."""

    metrics: dict[str, float]
    latency_ms: float | None
    sha256: str | None


@dataclass(frozen=True, kw_only=True)
class WorstPhoto:
    """`missed` has the class of each labelled object that was not found, and `extra` of each false find.

    Of a classifier they hold the right class and its answer. The pictures are relative to the run's folder.
    """

    input: str
    missed: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    picture: str | None = None
    truth_picture: str | None = None


@dataclass(frozen=True, kw_only=True)
class EvalResult(ModelResult):
    """A model's accuracy on one board.

    `inputs` lists only the photos that failed, and `photos` counts those that were scored. `cpu` is the
    same model, and `source` the one that it was converted from. `drop` is the most that a main metric lies
    below either. `per_class` holds each class's box AP, or its top-1.
    """

    photos: int | None = None
    metrics: dict[str, float] | None = None
    per_class: dict[str, float] | None = None
    cpu: Reference | None = None
    source: Reference | None = field(default=None, metadata=IF_SET)
    drop: float | None = None
    gates: tuple[Gate, ...] = ()
    photos_with_mistakes: int | None = None
    # The worst of those, worst first.
    worst: tuple[WorstPhoto, ...] = ()
