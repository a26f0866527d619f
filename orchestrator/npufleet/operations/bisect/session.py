"""Bisects a model on one board, from the choice of its backend to the result."""

from __future__ import annotations

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.inference.agreement import Answer, compare
from npufleet.inference.answers import default_input, prepare_input
from npufleet.inference.candidates import as_source, installed_release
from npufleet.inference.inputs import Input
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder
from npufleet.models import Model
from npufleet.operations.bisect import wording
from npufleet.operations.bisect.parts import ModelParts
from npufleet.operations.bisect.probing import BoardProber
from npufleet.operations.bisect.reproducer import UNSCRIPTED_ENGINE, write_reproducer
from npufleet.operations.bisect.search import Conclusion, search
from npufleet.platforms.plan import Plan, npu_wanted, plans
from npufleet.results.bisection import BisectResult, Culprit, FaultKind
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet_agent.vision import InputError, Prepared, Processor


class Bisection:
    """One board's search. Its result can be had at any time, with what is known by then."""

    def __init__(self, target: Target, request: ModelRequest, folder: RunFolder | None) -> None:
        self._target, self._folder = target, folder
        self._builder = ResultBuilder(target, request, folder)
        self._prober: BoardProber | None = None
        self._found = BisectResult(board=target.name)

    def run(self, item: Input | None, layers: bool, lock_timeout_s: float | None) -> BisectResult:
        target, builder = self._target, self._builder
        target.publish(self._result)
        with builder.recording(), tempfile.TemporaryDirectory(prefix="npufleet-bisect-") as scratch:
            model = self._source()
            plan = _plan(target, builder.request, model)
            # A check that would block the model is no reason not to find the op.
            request = replace(builder.request, model=model, variants={}, backend=plan.backend, force=True)
            prepared = _prepared(request, model, item)
            target.report("running on this computer's CPU")
            parts = ModelParts(model.file, prepared.tensors, Path(scratch))
            if not parts.ops:
                raise BoardError("the model has no op between its inputs and its outputs")
            differs = _answer_check(request, model, parts, prepared)
            prober = self._prober = BoardProber(
                target, request, parts, differs, Path(scratch), thorough=layers
            )
            try:
                with measuring_lock(target, lock_timeout_s):
                    found = search(prober, halve=not layers)
            finally:
                target.step = None
                self._adopt(prober)
            self._conclude(found, prober, request, plan)
        return self._result()

    def _source(self) -> Model:
        request = self._builder.request
        given = request.model_for(self._target.facts().soc)
        if given is None:
            release = installed_release(self._target, request)
            if release.hooks and not request.hooks:
                message = f"the release '{request.name}' has hooks, and bisect needs them on this computer"
                raise BoardError(message, f"Name your {release.hooks.name} with --hooks.")
            given = release.model
        model = as_source(given)
        if model is None:
            message = f"{request.name} is compiled, so its ops cannot be cut apart"
            raise BoardError(message, "Give the file that it was compiled from.")
        if given.file.compiled_for:
            message = (
                f"bisect cuts {model.file.path.name} and compiles it anew; your compiled file is not run"
            )
            hint = "If it finds nothing, give your compiler's flags with --compiler-args."
            self._builder.note(Finding("compiled-anew", "info", message, hint))
        return model

    def _adopt(self, prober: BoardProber) -> None:
        """The result's backend, verdict and log are those of the whole model."""
        own, whole = self._builder.observed, prober.observed
        own.candidate, own.npu, own.log = whole.candidate, whole.npu, whole.log

    def _conclude(self, found: Conclusion, prober: BoardProber, request: ModelRequest, plan: Plan) -> None:
        parts, summary = prober.parts, wording.summary(found, prober, plan.backend)
        self._found = replace(self._found, verdict=found.verdict, summary=summary)
        hint = wording.HINTS.get(found.verdict)
        if found.verdict == "culprit":
            op, tried = parts.ops[found.window[-1]], prober.failed[found.window]
            culprit = Culprit(
                index=op.index,
                op=op.name,
                output=parts.outputs_of(found.window[-1:])[0].name,
                kind=cast(FaultKind, found.outcome),
                detail=tried.attempt.detail,
                window=tuple(parts.ops[place].index for place in found.window),
            )
            self._found = replace(self._found, culprit=culprit)
            way_round = wording.way_round(parts, found.window[-1], self._target.facts())
            hint = " ".join(filter(None, ["Send the reproducer to the vendor.", way_round]))
            if prober.loads[0].outcome == "right":
                message = "the whole model's answer is within its limits on this input, despite that op"
                self._builder.note(Finding("answer-unharmed", "info", message))
        if found.window and self._folder:
            self._hand_over(self._folder, found, prober, request, plan, summary)
        if found.verdict not in ("healthy", "drift"):
            blamed = self._found.culprit
            raise BoardError(f"op {blamed.index}, {blamed.op}, is at fault" if blamed else summary, hint)

    def _hand_over(
        self,
        folder: RunFolder,
        found: Conclusion,
        prober: BoardProber,
        request: ModelRequest,
        plan: Plan,
        summary: str,
    ) -> None:
        parts, tried = prober.parts, prober.failed[found.window]
        stem = f"op{parts.ops[found.window[-1]].index}"
        path = write_reproducer(folder, self._target, request, plan, parts, tried, stem, summary)
        self._found = replace(self._found, reproducer=path)
        whose = "that op's" if len(found.window) == 1 else f"those {len(found.window)} ops'"
        message = f"the reproducer holds {whose} weights, and tensors that were computed from your input"
        self._builder.note(Finding("holds-weights", "info", message, "Check that you may share them."))
        if plan.engine == UNSCRIPTED_ENGINE:
            self._builder.note(
                Finding("no-script", "info", f"the reproducer has no script for {plan.backend}")
            )

    def _result(self) -> BisectResult:
        result, prober = self._found, self._prober
        if prober:
            self._adopt(prober)
            result = replace(
                result,
                total_ops=len(prober.parts.file.ops),
                suspects=None if result.verdict else prober.suspects,
                loads=tuple(prober.loads),
                layers=tuple(layer for _, layer in sorted(prober.layers.copy().items())),
            )
        return self._builder.complete(result)


def _plan(target: Target, request: ModelRequest, model: Model) -> Plan:
    """One backend takes every cut, so that none falls back to another."""
    facts, wanted = target.facts(), request.wanted(target.settings)
    offered = plans(model.file, facts, target.settings, wanted, request.threads)
    plan = next((each for each in offered if isinstance(each, Plan)), None)
    if plan and (plan.accelerator not in ("cpu", "gpu") or not npu_wanted(facts, target.settings, wanted)):
        return plan
    lack = next(each for each in offered if isinstance(each, Finding))
    raise BoardError(lack.message, lack.hint)


def _prepared(request: ModelRequest, model: Model, item: Input | None) -> Prepared:
    processor = Processor(model.layout, model.labels, hooks=to_data(request.hooks))
    item = item or default_input(processor)
    try:
        return prepare_input(processor, item, item.path)
    except InputError as fault:
        raise BoardError(fault.message, fault.hint or None) from None


def _answer_check(
    request: ModelRequest, model: Model, parts: ModelParts, prepared: Prepared
) -> Callable[[list[Any]], bool]:
    """Judge the whole model's outputs as `verify` does."""
    outputs = [parts.values[tensor.index] for tensor in model.file.outputs]
    decoding = (model.labels, request.conf, request.iou, to_data(request.hooks))
    reference = Answer("the input", model.layout, outputs, prepared, *decoding)
    return lambda got: compare([(reference, replace(reference, outputs=got))], "host").verdict == "mismatch"
