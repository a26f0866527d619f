"""A model's accuracy on one board: on each backend asked for, and on the CPU beside it."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace

from npufleet.board.target import Target
from npufleet.datasets.classes import pair_classes
from npufleet.datasets.records import Dataset
from npufleet.errors import BoardError, FileError
from npufleet.inference.feeding import Feeder
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder
from npufleet.models import Model
from npufleet.operations.evaluate.worst import WorstPhotos
from npufleet.results.evaluation import MAIN_METRICS, EvalResult, Reference
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, Problem, typical_ms


@dataclass
class EvalPasses:
    """Runs passes over the dataset on one board, and keeps each, since several results may need the CPU's."""

    target: Target
    dataset: Dataset
    folder: RunFolder | None
    _passes: dict[tuple[str | None, bool], tuple[EvalResult, WorstPhotos]] = field(default_factory=dict)

    def scored(self, request: ModelRequest, original: bool = False, reference: bool = False) -> EvalResult:
        """Score a pass. That of a `reference` is no result of its own, so it publishes and draws nothing."""
        key = (request.backend, original)
        if key not in self._passes:
            log = f"{'source' if original else request.backend}.log" if self._passes else "runtime.log"
            builder, worst = ResultBuilder(self.target, request, self.folder, log), WorstPhotos()
            result = _score(builder, self.dataset, worst, not reference)
            self._passes[key] = result, worst
            if result.backend and result.backend.accelerator == "cpu":
                self._passes.setdefault(("cpu", original), (result, worst))
        result, worst = self._passes[key]
        if reference or not result.metrics:
            return result
        save = functools.partial(self.folder.write, self.target.name) if self.folder else None
        drawn = worst.drawn(save, result.backend.name if result.backend else "")
        return replace(result, photos_with_mistakes=worst.count, worst=drawn)

    def compared(self, result: EvalResult, request: ModelRequest, original: Model | None) -> EvalResult:
        """Add the CPU's scores of the model, and of the `original` that it was converted from."""
        own, on_cpu = result, replace(request, backend="cpu")
        self.target.publish(lambda: own)
        others = {"cpu": self.scored(on_cpu, reference=True)}
        if original and self.target.agent.connected:
            others["source"] = self.scored(replace(on_cpu, model=original, variants={}), True, reference=True)
        for name, other in others.items():
            result = _beside(result, name, other)
        references = [reference for reference in (result.cpu, result.source) if reference]
        drops = [
            reference.metrics[metric] - value
            for reference in references
            for metric, value in (result.metrics or {}).items()
            if metric in MAIN_METRICS and metric in reference.metrics
        ]
        return replace(result, drop=max(drops) if len(references) == len(others) else None)


def _beside(result: EvalResult, name: str, other: EvalResult) -> EvalResult:
    """The result with the CPU's score in its field `name`, or with the reason why there is none."""
    if other.status == "unreachable":
        return replace(result, status=other.status, error=other.error)
    if other.metrics and other.photos == result.photos:
        reference = Reference(
            other.metrics, typical_ms(other.timing), other.model.sha256 if other.model else None
        )
        return replace(result, cpu=reference) if name == "cpu" else replace(result, source=reference)
    why = other.error or Problem("it scored other photos")
    message = f"the board's CPU gave no score for the {'model' if name == 'cpu' else name}: {why.message}"
    return replace(result, findings=(*result.findings, Finding("no-reference", "warning", message, why.hint)))


def _score(builder: ResultBuilder, dataset: Dataset, worst: WorstPhotos, publish: bool) -> EvalResult:
    """Score one pass. If it breaks off there are no metrics, as those of a part would pass for the whole."""
    from npufleet.operations.evaluate.scores import ClassScores, ObjectScores

    feeder = None
    failed: list[InputResult] = []
    scored: list[InputResult] = []
    outcome = EvalResult(board=builder.target.name)
    with builder.recording(), builder.load() as loaded:
        feeder, model = Feeder(loaded, runs=1, pictures=False), loaded.candidate.model
        hooks = loaded.request.hooks or loaded.candidate.hooks
        functions = hooks.functions if hooks else ()
        try:
            pairing = pair_classes(model, dataset, functions)
        except FileError as fault:
            raise BoardError(fault.message, fault.hint) from None
        layout = model.layout.copy()
        if "decode" in functions:
            # Of the user's own objects, only the boxes are scored.
            layout["task"] = "detect"
        scores = ClassScores(pairing) if dataset.by_folder else ObjectScores(pairing, dataset, layout)
        known = {None, *pairing.of_model.values()}
        photos = [photo for photo in dataset.photos if photo.class_index in known]

        def so_far() -> EvalResult:
            assert feeder
            metrics = (scores.metrics() if scored else None) or {}
            if main := [f"{name} {metrics[name]:.4f}" for name in MAIN_METRICS if name in metrics]:
                message = f"the first {len(scored)} of {len(photos)} photos score {', '.join(main)}"
                builder.note(Finding("partial-score", "info", message))
            return EvalResult(board=builder.target.name, timing=feeder.timing(), inputs=(*scored, *failed))

        if publish:
            builder.publish(so_far)
        for photo, result in zip(
            photos, feeder.results([Input(photo.path, "") for photo in photos]), strict=True
        ):
            if result.error:
                failed.append(result)
            else:
                worst.add(result, scores.add(photo, result))
                scored.append(InputResult(input=result.input))
        builder.note(*pairing.findings, *scores.findings)
        if metrics := scores.metrics():
            outcome = replace(
                outcome, photos=len(photos) - len(failed), metrics=metrics, per_class=scores.per_class()
            )
        if failed and failed[0].error:
            count = f"{len(failed)} of {len(photos)} photos failed and are not scored"
            raise BoardError(f"{count}, as {failed[0].error.message}", failed[0].error.hint)
        if not metrics:
            raise BoardError("the dataset marks only crowds of the model's classes", "Give single objects.")
    return builder.complete(
        replace(outcome, timing=feeder.timing() if feeder else None, inputs=tuple(failed))
    )
