"""A model's accuracy on one board: on each backend asked for, and on the CPU beside it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.datasets.classes import pair_classes
from npufleet.datasets.records import Dataset
from npufleet.errors import BoardError, FileError, UsageError
from npufleet.inference.feeding import Inference
from npufleet.inference.gates import Gates
from npufleet.inference.inputs import Input
from npufleet.inference.loaded_model import Trial
from npufleet.inference.request import ModelOptions, ModelRequest
from npufleet.models import Model, load_model
from npufleet.models.description.sidecar import read_sidecar
from npufleet.platforms.plan import npu_wanted
from npufleet.results.evaluation import MAIN_METRICS, EvalResult, Reference
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, Problem, failure, typical_ms
from npufleet.results.verification import Gate

# Published mAP counts nearly every candidate, however low its score.
USUAL_CONF = 0.001


@dataclass(frozen=True, kw_only=True)
class Exam:
    """What to measure, and the limits that a result must meet. Raises UsageError.

    `original` is the model that the request's was converted from, which shows what quantization costs.
    """

    dataset: Dataset
    backends: Sequence[str] = ()
    on_cpu: bool = True
    original: Model | None = None
    min_map: float | None = None
    min_top1: float | None = None
    max_drop: float | None = None

    def __post_init__(self) -> None:
        for name, limit in (
            ("min-map", self.min_map),
            ("min-top1", self.min_top1),
            ("max-drop", self.max_drop),
        ):
            if limit is not None and not 0 <= limit <= 1:
                raise UsageError(f"{name} is {limit}", "It is a fraction of 1, such as 0.35.")
        if self.max_drop is not None and not self.on_cpu:
            raise UsageError("--max-drop needs the CPU's score", "Leave out --no-cpu.")
        if self.dataset.by_folder and self.min_map is not None:
            raise UsageError("a folder per class gives no mAP", "Use --min-top1.")
        if not self.dataset.by_folder and self.min_top1 is not None:
            raise UsageError("a dataset of objects gives no top-1", "Use --min-map.")


def converted_from(request: ModelRequest, options: ModelOptions) -> Model | None:
    """The source of a plain model. That of a compiled one is what the CPU runs anyway."""
    model = request.model
    if model is None or model.file.compiled_for:
        return None
    path = options.get("source") or read_sidecar(model.file.path).source
    original = load_model(path, labels=options.get("labels")) if path else None
    if original is None or original.file.sha256 == model.file.sha256:
        return None
    same_classes = (original.layout["head"] or {}).get("classes") == len(model.labels)
    return replace(original, labels=model.labels) if same_classes else original


def evaluate(
    target: Target,
    request: ModelRequest,
    exam: Exam,
    folder: RunFolder | None,
    lock_timeout_s: float | None = None,
) -> Iterator[EvalResult]:
    """One result for each backend. A missed gate, or a photo that cannot be read, fails it."""
    request = replace(request, conf=USUAL_CONF if request.conf is None else request.conf)
    sitting = _Sitting(target, exam, folder)
    with measuring_lock(target, lock_timeout_s):
        for backend in dict.fromkeys(exam.backends) or [request.wanted(target.settings)]:
            result = sitting.scored(replace(request, backend=backend))
            if result.metrics and result.status != "unreachable":
                result = sitting.compared(result, request) if exam.on_cpu else result
                result = _gated(result, exam, npu_wanted(target.facts(), target.settings, backend))
            yield result
            if not target.agent.connected:
                return


@dataclass
class _Sitting:
    """Keeps each pass over the dataset, since several results may need the CPU's."""

    target: Target
    exam: Exam
    folder: RunFolder | None
    _passes: dict[tuple[str | None, bool], EvalResult] = field(default_factory=dict)

    def scored(self, request: ModelRequest, original: bool = False) -> EvalResult:
        key = (request.backend, original)
        if key not in self._passes:
            log = f"{'source' if original else request.backend}.log" if self._passes else "runtime.log"
            result = self._passes[key] = _score(
                Trial(self.target, request, self.folder, log), self.exam.dataset
            )
            if result.backend and result.backend.accelerator == "cpu":
                self._passes.setdefault(("cpu", original), result)
        return self._passes[key]

    def compared(self, result: EvalResult, request: ModelRequest) -> EvalResult:
        on_cpu = replace(request, backend="cpu")
        others = {"cpu": self.scored(on_cpu)}
        if self.exam.original and self.target.agent.connected:
            others["source"] = self.scored(replace(on_cpu, model=self.exam.original, variants={}), True)
        for name, other in others.items():
            result = _beside(result, name, other)
        references = [it for it in (result.cpu, result.source) if it]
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


def _score(trial: Trial, dataset: Dataset) -> EvalResult:
    """One pass. If it breaks off there are no metrics, as those of a part would pass for the whole."""
    from npufleet.operations.evaluate.scores import ClassScores, ObjectScores

    inference = Inference(trial, runs=1, pictures=False)
    failed: list[InputResult] = []
    outcome = EvalResult(board=trial.target.name)
    with trial:
        trial.load()
        model = trial.route.model
        try:
            pairing = pair_classes(model, dataset)
        except FileError as fault:
            raise BoardError(fault.message, fault.hint) from None
        scores = ClassScores(pairing) if dataset.by_folder else ObjectScores(pairing, dataset, model.layout)
        known = {None, *pairing.of_model.values()}
        photos = [photo for photo in dataset.photos if photo.class_index in known]
        for photo, result in zip(
            photos, inference.results([Input(it.path, "") for it in photos]), strict=True
        ):
            if result.error:
                failed.append(result)
            else:
                scores.add(photo, result)
        trial.findings += (*pairing.findings, *scores.findings)
        if metrics := scores.metrics():
            outcome = replace(
                outcome, photos=len(photos) - len(failed), metrics=metrics, per_class=scores.per_class()
            )
        if failed and failed[0].error:
            count = f"{len(failed)} of {len(photos)} photos failed and are not scored"
            raise BoardError(f"{count}, as {failed[0].error.message}", failed[0].error.hint)
        if not metrics:
            raise BoardError("the dataset marks only crowds of the model's classes", "Give single objects.")
    return replace(outcome, **trial.fields(), timing=inference.timing(), inputs=tuple(failed))


def _gated(result: EvalResult, exam: Exam, wanted: bool) -> EvalResult:
    """With any gate, a wanted NPU must have run: on the CPU, the drop would always be 0."""
    gates, faults = [], []
    metrics = result.metrics or {}
    for name, metric, least in (("min-map", "map50_95", exam.min_map), ("min-top1", "top1", exam.min_top1)):
        if least is not None:
            gates.append(Gate(name, least, metrics[metric], metrics[metric] >= least))
            faults.append(f"{metric} is {metrics[metric]:.4f}, under {least:g}")
    if exam.max_drop is not None:
        drop = result.drop
        # Rounded, so that a drop of exactly the limit passes.
        gates.append(
            Gate("max-drop", exam.max_drop, drop, drop is not None and round(drop, 9) <= exam.max_drop)
        )
        faults.append(
            "the drop is unknown, as the CPU gave no score"
            if drop is None
            else f"the score is {drop:.4f} below the CPU's, over the limit of {exam.max_drop:g}"
        )
    for gate in Gates().on_npu(result.npu, wanted) if gates else ():
        gates.append(gate)
        faults.append(f"the NPU verdict is '{gate.value}', so the score is not the NPU's")
    missed = "; ".join(fault for gate, fault in zip(gates, faults, strict=True) if not gate.passed)
    result = replace(result, gates=tuple(gates))
    if not missed:
        return result
    hint = "`deploy inspect` and `deploy verify` look for the cause."
    return replace(
        result, **failure(BoardError(f"{missed}; {result.error.message}" if result.error else missed, hint))
    )
