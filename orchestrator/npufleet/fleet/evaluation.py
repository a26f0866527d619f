"""Accuracy across a fleet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from npufleet.fleet.core import FleetCore
from npufleet.inference.request import ModelOptions, PathLike, check_positive, model_request
from npufleet.platforms.plan import check_backend_name
from npufleet.results.document import Run
from npufleet.results.evaluation import EvalResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Evaluation(FleetCore):
    def eval(
        self,
        model: PathLike,
        dataset: PathLike,
        *,
        backends: Sequence[str] = (),
        images: PathLike | None = None,
        limit: int | None = None,
        cpu: bool = True,
        min_map: float | None = None,
        min_top1: float | None = None,
        max_drop: float | None = None,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[EvalResult]:
        """Score a model on a dataset: one result for each board and backend. Missing a limit fails it.

        `cpu=False` leaves out the pass on the board's CPU. `limit` takes that many photos, evenly spread.
        """
        from npufleet.datasets.classes import pair_classes
        from npufleet.datasets.reader import read_dataset
        from npufleet.operations.evaluate.passes import USUAL_CONF, Exam, converted_from, evaluate

        check_positive("the limit", limit)
        lists = [backends] if isinstance(backends, str) else backends
        backends = [name.strip() for names in lists for name in names.split(",")]
        for name in backends:
            check_backend_name(name)
        request = model_request(model, options)
        task = request.model.layout["task"] if request.model else None
        exam = Exam(
            dataset=read_dataset(dataset, images=images, limit=limit, task=task),
            backends=backends,
            on_cpu=cpu,
            original=converted_from(request, options) if cpu else None,
            min_map=min_map,
            min_top1=min_top1,
            max_drop=max_drop,
        )
        if request.model:
            pair_classes(request.model, exam.dataset)
        asked = {
            "dataset": exam.dataset.path,
            "limit": limit,
            "conf": USUAL_CONF if request.conf is None else request.conf,
            "iou": request.iou,
        }
        recorder, targets = self._begin(
            "eval", EvalResult, out, keeps_files=True, options=asked, findings=exam.dataset.findings
        )
        self._fan_out(
            recorder, targets, lambda target: evaluate(target, request, exam, recorder.folder, lock_timeout_s)
        )
        return recorder.finish()
