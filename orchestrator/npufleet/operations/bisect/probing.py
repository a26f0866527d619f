"""Tries the cuts that the search asks for on one board, and keeps what they showed."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from npufleet.board.target import Target
from npufleet.errors import BoardError, ModelError
from npufleet.inference.loaded_model import Observations
from npufleet.inference.request import ModelRequest
from npufleet.models.graph import Tensor
from npufleet.operations.bisect.judging import Judgement, judge_output
from npufleet.operations.bisect.loading import Attempt, attempt, attempt_cut
from npufleet.operations.bisect.parts import CutModel, ModelParts, Values
from npufleet.operations.bisect.search import Places
from npufleet.results.bisection import CutLoad, LayerError, LoadOutcome

# An inference costs little beside a load, and repeats show a fault that comes and goes.
_WHOLE_RUNS, _CUT_RUNS = 10, 3
# One load's outputs must fit one reply, and the board's memory.
_SURVEY_BYTES = 64 << 20
# For a backend that does not take hundreds of outputs.
_FEW_OUTPUTS = 32


@dataclass(frozen=True)
class TriedCut:
    cut: CutModel
    attempt: Attempt


class BoardProber:
    """The search's `Prober`. `differs` says whether the whole model's outputs are a wrong answer."""

    def __init__(
        self,
        target: Target,
        request: ModelRequest,
        parts: ModelParts,
        differs: Callable[[list[Any]], bool],
        scratch: Path,
        *,
        thorough: bool = False,
    ) -> None:
        """A `thorough` survey that fails is tried again with few outputs at a time."""
        self._target, self._request, self._differs = target, request, differs
        self._scratch, self._thorough = scratch, thorough
        self.parts = parts
        self.parents: Sequence[Sequence[int]] = parts.parents
        self.observed = Observations()
        self.loads: list[CutLoad] = []
        self.layers: dict[int, LayerError] = {}
        self.suspects: tuple[int, int] | None = None
        # The last try of each cut that failed.
        self.failed: dict[Places, TriedCut] = {}
        # Whether each op's own error was measured.
        self.surveyed = False
        self._usual: dict[int, float | None] = {}
        self._handed_on: dict[int, Values] = {}
        self._answer: Values = {}

    def whole(self) -> LoadOutcome:
        self._report("the whole model")
        fed = [self.parts.values[tensor.index] for tensor in self.parts.file.inputs]
        made = attempt(self._target, self._request, fed, _WHOLE_RUNS)
        self.observed = made.observed
        if made.outcome == "left":
            raise BoardError(f"{made.detail}, so there is nothing to bisect", "`deploy inspect` may say why.")
        if made.outcome == "right":
            if self.parts.no_reference:
                hint = "Without the CPU's values, bisect finds only crashes, hangs and refusals."
                raise BoardError(f"the model ran, and cannot be judged: {self.parts.no_reference}", hint)
            outputs = zip(self.parts.file.outputs, made.runs[0], strict=True)
            self._answer = {tensor.index: array for tensor, array in outputs}
            distinct = {b"".join(array.tobytes() for array in run): run for run in made.runs}
            made.outcome = _outcome(list(map(self._differs, distinct.values())))
        return self._record("the whole model", made.outcome)

    def run(self, ops: Places) -> LoadOutcome:
        name = self._name(ops)
        tried = self._try(name, ops, self.parts.frontier(ops), _CUT_RUNS)
        made = tried.attempt
        if made.outcome == "right" and not self.parts.no_reference:
            is_prefix = len(ops) > ops[-1]
            judged = [self._judge(ops, _values(tried.cut, run), is_prefix) for run in made.runs]
            faults = [next(filter(None, (each.fault for each in run.values())), "") for run in judged]
            made.outcome, made.detail = _outcome(list(map(bool, faults))), max(faults)
            if is_prefix:
                self._handed_on[len(ops)] = _values(tried.cut, made.runs[0])
                self._plot(ops[-1], judged[0])
        if made.outcome in ("right", "left"):
            shutil.rmtree(tried.cut.model.file.path.parent, ignore_errors=True)
        else:
            self.failed[ops] = tried
        return self._record(name, made.outcome)

    def survey(self, end: int) -> int | None:
        if self.parts.no_reference:
            return None
        got = self._expose(range(end), end)
        measured = [place for place in range(end) if self._is_among(place, got)]
        if self._thorough and len(measured) < end:
            got |= self._expose(range(len(measured), end), _FEW_OUTPUTS)
            measured = [place for place in range(end) if self._is_among(place, got)]
        self._target.report("working out each op's own error")
        try:
            alone = self.parts.each_alone(measured, {**self.parts.values, **got})
        except ModelError:
            # A backend's wrong indices or shapes can be more than the CPU will take.
            alone = {}
        self.surveyed = bool(alone) and len(measured) == end
        suspects = []
        for place in measured:
            judged = self._against(self.parts.values, got, place, place + 1)
            own = self._against(alone, got, place) if alone else {}
            self._plot(place, judged, own)
            suspects += [place] if any(each.fault for each in own.values()) else []
            if alone and not suspects:
                self._usual.update({tensor: each.error for tensor, each in judged.items()})
        return min(suspects, default=None)

    def fusing_harms(self) -> bool:
        every = tuple(range(len(self.parents)))
        return self.surveyed and any(each.fault for each in self._judge(every, self._answer, True).values())

    def inherits(self, place: int) -> bool:
        given = {**self.parts.values, **self._handed_on.get(place, {})}
        own = self._against(self.parts.each_alone([place], given), self._handed_on[place + 1], place)
        return not any(each.fault for each in own.values())

    def narrowed(self, first: int, last: int) -> None:
        self.suspects = self.parts.ops[first].index, self.parts.ops[last].index

    def _expose(self, places: range, most: int) -> Values:
        """Get these ops' outputs, a group at a time, up to the first load that fails."""
        got: Values = {}
        for group in self._groups(places, most):
            name = f"every output of {self._span(group[0], group[-1])}"
            tried = self._try(name, tuple(range(group[-1] + 1)), self.parts.outputs_of(group), 1)
            shutil.rmtree(tried.cut.model.file.path.parent, ignore_errors=True)
            if tried.attempt.outcome != "right":
                self._record(name, tried.attempt.outcome)
                break
            got |= _values(tried.cut, tried.attempt.runs[0])
            self._record(name, "measured")
        return got

    def _groups(self, places: range, most: int) -> Iterator[list[int]]:
        group, size = list[int](), 0
        for place in places:
            own = sum(self.parts.values[tensor.index].nbytes for tensor in self.parts.outputs_of([place]))
            if group and (size + own > _SURVEY_BYTES or len(group) >= most):
                yield group
                group, size = [], 0
            group.append(place)
            size += own
        yield group

    def _try(self, name: str, ops: Places, outputs: Sequence[Tensor], runs: int) -> TriedCut:
        self._report(name)
        path = self._scratch / str(len(self.loads)) / f"cut.{self.parts.file.format}"
        cut = self.parts.cut(path, ops, outputs, self.parts.values)
        return TriedCut(cut, attempt_cut(self._target, self._request, cut, runs))

    def _judge(self, ops: Places, got: Values, is_prefix: bool) -> dict[int, Judgement]:
        """The last op comes first, so that its fault is the one described."""
        judged: dict[int, Judgement] = {}
        for place in reversed(ops):
            judged |= self._against(self.parts.values, got, place, len(ops), drifted=is_prefix)
        return judged

    def _against(
        self, expected: Values, got: Values, place: int, ops: int = 1, *, drifted: bool = False
    ) -> dict[int, Judgement]:
        """Judge those of one op's outputs that `got` has. If `drifted`, the survey sets their limits."""
        op, usual = self.parts.ops[place], self._usual if drifted else {}
        return {
            tensor: judge_output(op, expected[tensor], got[tensor], ops, usual.get(tensor))
            for tensor in op.outputs
            if tensor in got
        }

    def _is_among(self, place: int, got: Values) -> bool:
        return self.parts.outputs_of([place])[0].index in got

    def _plot(
        self, place: int, judged: dict[int, Judgement], own: dict[int, Judgement] | None = None
    ) -> None:
        op = self.parts.ops[place]

        def worst(among: dict[int, Judgement]) -> float | None:
            errors = [each.error for tensor, each in among.items() if tensor in op.outputs]
            return max((round(error, 4) for error in errors if error is not None), default=None)

        name = self.parts.outputs_of([place])[0].name
        layer = LayerError(index=op.index, op=op.name, output=name, error=worst(judged))
        known = self.layers.get(place, layer).own_error
        self.layers[place] = replace(layer, own_error=worst(own) if own else known)

    def _name(self, ops: Places) -> str:
        if len(ops) > ops[-1]:
            return self._span(0, ops[-1])
        indices = ", ".join(str(self.parts.ops[place].index) for place in ops)
        return f"op {indices} alone" if len(ops) == 1 else f"ops {indices} alone"

    def _span(self, first: int, last: int) -> str:
        indices = self.parts.ops[first].index, self.parts.ops[last].index
        return f"op {indices[0]}" if first == last else f"ops {indices[0]} to {indices[1]}"

    def _report(self, name: str) -> None:
        self._target.step = f"load {len(self.loads) + 1}, {name}"
        self._target.report("cutting" if self.loads else "starting")

    def _record(self, name: str, outcome: LoadOutcome) -> LoadOutcome:
        self._target.step = None
        self.loads.append(CutLoad(name, outcome))
        return outcome


def _values(cut: CutModel, run: Sequence[Any]) -> Values:
    return {tensor.index: array for tensor, array in zip(cut.outputs, run, strict=True)}


def _outcome(wrong: Sequence[bool]) -> LoadOutcome:
    return "wrong" if all(wrong) else "unsteady" if any(wrong) else "right"
