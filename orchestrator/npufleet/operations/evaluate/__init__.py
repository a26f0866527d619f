"""`eval`: a model's accuracy on each board and backend, beside the CPU's."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.datasets.classes import pair_classes
from npufleet.datasets.reader import read_dataset
from npufleet.errors import BoardError, UsageError
from npufleet.models import Model, load_source
from npufleet.models.description.sidecar import read_sidecar
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.evaluate.passes import EvalPasses
from npufleet.operations.gates import GateOptions, GateOutcome, at_least, at_most, gate_failure
from npufleet.operations.model_options import (
    HookOptions,
    LockOptions,
    ThreadOptions,
    backend_names,
)
from npufleet.operations.options import argument, option, several, switch
from npufleet.platforms.plan import npu_wanted
from npufleet.results import codes
from npufleet.results.evaluation import MAIN_METRICS, METRIC_NAMES, EvalResult
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import failure

# Published mAP counts nearly every candidate, however low its score.
_USUAL_CONF = 0.001

# A drop is warned of if it passes both two points and this share of the reference's score.
_LEAST_DROP, _LARGE_SHARE = 0.02, 0.25


class Evaluate(LockOptions, ThreadOptions, HookOptions, Operation[EvalResult]):
    """Measure the accuracy of MODEL on each board, beside its latency and the CPU's score.

    DATASET is a COCO JSON file, a YOLO dataset's folder or YAML file, or a folder with a folder per class.
    With --source, the model that MODEL was converted from is scored too. --conf is 0.001 here.
    """

    command_name, result_type, measures, has_cells = "eval", EvalResult, True, True

    model = argument(parsers.path, holds="model")
    dataset = argument(parsers.path, holds="file")
    backends = several(
        backend_names, "Such as npu,gpu (auto).", metavar="LIST", holds="list", key="backend", also="backend"
    )
    images = option(
        parsers.path, "The photos' folder, if it is not found by itself.", metavar="DIR", holds="file"
    )
    limit = option(parsers.count, "Score N photos, evenly spread.", metavar="N")
    cpu = switch("Also score on the board's CPU (yes).", default=True)
    min_map = option(parsers.fraction, "The least box mAP50-95 that passes, as 0.35.", metavar="SCORE")
    min_top1 = option(parsers.fraction, "The least top-1 that passes.", metavar="SCORE")
    max_drop = option(parsers.fraction, "The most that may be lost to the CPU's, as 0.02.", metavar="SCORE")

    def prepare(self) -> None:
        if self.max_drop is not None and not self.cpu:
            raise UsageError("--max-drop needs the CPU's score", "Leave out --no-cpu.")
        conf = _USUAL_CONF if self.conf is None else self.conf
        self._request = replace(self.read_request(self.model), conf=conf)
        model = self._request.model
        task = model.layout["task"] if model else None
        self._dataset = read_dataset(self.dataset, images=self.images, limit=self.limit, task=task)
        self._original = self._converted_from(model) if model and self.cpu else None
        if self._dataset.by_folder and self.min_map is not None:
            raise UsageError("a folder per class gives no mAP", "Use --min-top1.")
        if not self._dataset.by_folder and self.min_top1 is not None:
            raise UsageError("a dataset of objects gives no top-1", "Use --min-map.")
        if model:
            pair_classes(model, self._dataset, self._request.hooks.functions if self._request.hooks else ())
        self.asked = {"dataset": self._dataset.path, "limit": self.limit, "conf": conf, "iou": self.iou}
        self.findings = self._dataset.findings
        if self._original and self.hooks:
            message = "the source is not scored, since the hooks may not fit its inputs and outputs"
            self._original = None
            self.findings += (Finding("no-reference", "warning", message, "Run eval on the source itself."),)

    def on_board(self, target: Target, folder: RunFolder | None) -> Iterator[EvalResult]:
        """Yield a result for each backend. A missed gate, or a photo that cannot be read, fails it."""
        passes = EvalPasses(target, self._dataset, folder)
        with measuring_lock(target, self.lock_timeout_s):
            for backend in self.backends or [self._request.wanted(target.settings)]:
                result = passes.scored(replace(self._request, backend=backend))
                if result.metrics and result.status != "unreachable":
                    result = passes.compared(result, self._request, self._original) if self.cpu else result
                    result = self._gated(result, npu_wanted(target.facts(), target.settings, backend))
                yield result
                if not target.agent.connected:
                    return

    def _converted_from(self, model: Model) -> Model | None:
        """Read the source of a plain model. That of a compiled one is what the CPU runs anyway."""
        path = None if model.file.compiled_for else self.source or read_sidecar(model.file.path).source
        original = load_source(model.file.path, Path(path), self.labels) if path else None
        if original is None or original.file.sha256 == model.file.sha256:
            return None
        same_classes = (original.layout["head"] or {}).get("classes") == len(model.labels)
        return replace(original, labels=model.labels) if same_classes else original

    def _gated(self, result: EvalResult, wanted: bool) -> EvalResult:
        if self.max_drop is None:
            result = replace(result, findings=(*result.findings, *_large_drop(result)))
        outcomes = list(self._score_gates(result))
        # With any gate, a wanted NPU must have run: on the CPU, the drop would always be 0.
        outcomes += GateOptions().npu_gates(result.npu, wanted) if outcomes else ()
        result, missed = (
            replace(result, gates=tuple(outcome.gate for outcome in outcomes)),
            gate_failure(outcomes),
        )
        if missed is None:
            return result
        message = f"{missed.message}; {result.error.message}" if result.error else missed.message
        return replace(
            result, **failure(BoardError(message, "`deploy inspect` and `deploy verify` look for the cause."))
        )

    def _score_gates(self, result: EvalResult) -> Iterator[GateOutcome]:
        metrics = result.metrics or {}
        if self.min_map is not None:
            yield _least_score("min-map", self.min_map, "map50_95", metrics)
        if self.min_top1 is not None:
            yield _least_score("min-top1", self.min_top1, "top1", metrics)
        if (most := self.max_drop) is not None:
            yield at_most(
                "max-drop",
                most,
                result.drop,
                lambda drop: f"the score is {drop:.4f} below the CPU's, over the limit of {most:g}",
            )


def _large_drop(result: EvalResult) -> Iterator[Finding]:
    """Without a gate, a backend that loses much of the score must still not look well."""
    best = max((value for name, value in (result.metrics or {}).items() if name in MAIN_METRICS), default=0)
    if result.drop and result.drop > max(_LEAST_DROP, _LARGE_SHARE * (best + result.drop)):
        reference = "the CPU's or the source's" if result.source else "the CPU's"
        hint = "Run `deploy verify` to look for the cause. With --max-drop, such a drop fails the run."
        yield Finding(
            codes.ACCURACY_DROP, "warning", f"the score is {result.drop:.3f} below {reference}", hint
        )


def _least_score(gate: str, least: float, metric: str, metrics: Mapping[str, float | None]) -> GateOutcome:
    name = METRIC_NAMES[metric]
    return at_least(gate, least, metrics[metric], lambda got: f"{name} is {got:.4f}, under {least:g}")
