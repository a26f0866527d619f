"""Inputs through a loaded model, and their results back."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from npufleet.board.agent import checked, sent_ahead
from npufleet.board.lanes import open_lanes
from npufleet.board.transfer import LocalFile, stored_path
from npufleet.errors import AgentError, BoardError, DeployError
from npufleet.inference.inputs import Input, read_input
from npufleet.inference.loaded_model import LoadedModel
from npufleet.inference.odd_outputs import OddOutput, warn_once
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import InputResult, Problem, Timing, failure
from npufleet_agent.calls import Failure, Reply

# Up to this many inputs are kept in the board's store, so that a repeat sends nothing. More are
# streamed, which spares the board's flash.
_STORED_INPUTS = 16
# The input that the board works on, and those on their way meanwhile.
WINDOW = 4
_REFUTED = "guessed-family-refuted"


@dataclass(frozen=True)
class _Processed:
    decoded: dict[str, Any]
    samples_ms: list[float]
    pre_ms: float
    post_ms: float
    picture_size: int
    odd_outputs: tuple[OddOutput, ...] = ()


def storable(inputs: Sequence[Input]) -> dict[str, LocalFile]:
    """The inputs to upload with the model, by path. One that cannot be read fails later, alone."""
    stored = {}
    for item in inputs if len(inputs) <= _STORED_INPUTS else ():
        data = read_input(item)
        if isinstance(data, bytes):
            stored[item.path] = LocalFile(Path(item.path), hashlib.sha256(data).hexdigest(), len(data))
    return stored


def streamed_bytes(inputs: Sequence[Input], stored: Mapping[str, LocalFile]) -> int:
    """The size of the inputs that travel with their calls."""
    total = 0
    for item in inputs:
        with contextlib.suppress(OSError):
            total += 0 if item.path in stored else len(item.data or b"") or os.path.getsize(item.path)
    return total


def failed_input(name: str, problem: Problem) -> InputResult:
    """Build a failed input's result, whose message starts with its name."""
    message = f"{name}: {problem.message.removeprefix(name + ': ')}"
    return InputResult(input=name, status="failed", error=replace(problem, message=message))


def fail_on_bad_inputs(results: Sequence[InputResult]) -> None:
    """Raise the first input's error as the board's."""
    problems = [result.error for result in results if result.error]
    if problems:
        more = f" (and {len(problems) - 1} more of {len(results)} inputs)" if len(problems) > 1 else ""
        raise BoardError(problems[0].message + more, problems[0].hint)


@dataclass
class Feeder:
    """Feeds inputs to a model, saves their pictures in `folder`, and keeps their times."""

    model: LoadedModel
    folder: RunFolder | None = None
    # The timed invokes per input. None gives one each, and a few for the first.
    runs: int | None = None
    pictures: bool = True
    raw: bool = False
    stored: Mapping[str, LocalFile] = field(default_factory=dict)
    samples_ms: list[float] = field(default_factory=list)
    _pre_ms: list[float] = field(default_factory=list)
    _post_ms: list[float] = field(default_factory=list)

    def results(self, inputs: Sequence[Input]) -> Iterator[InputResult]:
        """One result per input, in order. A bad input costs only itself."""
        on_board = self._has_pillow or all(item.is_array for item in inputs)
        if on_board:
            open_lanes(self.model.target.agent, streamed_bytes(inputs, self.stored))
        outcomes = (self._on_board if on_board else self._on_host)(inputs, self.pictures)
        for done, (item, outcome) in enumerate(zip(inputs, outcomes, strict=True), 1):
            self.model.target.report("running", done, len(inputs))
            if isinstance(outcome, Problem):
                yield failed_input(item.path, outcome)
            else:
                yield self._result(item, outcome, timed_on_board=on_board)

    def timing(self) -> Timing:
        steady = self.model.timing(self.samples_ms)
        return replace(steady, pre_ms=_median(self._pre_ms), post_ms=_median(self._post_ms))

    @property
    def _has_pillow(self) -> bool:
        pillow = self.model.target.facts().packages.get("PIL")
        return bool(pillow and not pillow.error)

    def _runs_for(self, index: int) -> int | None:
        return self.runs or (1 if index else None)

    def _on_board(self, inputs: Iterable[Input], pictures: bool) -> Iterator[Reply | Problem]:
        sending = (self._send(item, self._runs_for(index), pictures) for index, item in enumerate(inputs))
        for problem in sent_ahead(sending, WINDOW):
            yield problem or self._receive()

    def _send(self, item: Input, runs: int | None, picture: bool) -> Problem | None:
        stored = self.stored.get(item.path)
        data = b"" if stored else read_input(item)
        if isinstance(data, Problem):
            return data
        path = stored and stored_path(self.model.target.agent, stored.sha256)
        self.model.worker.send(
            "runner.infer", data, name=item.path, path=path, runs=runs, picture=picture, raw=self.raw
        )
        return None

    def _receive(self) -> Reply | Problem:
        try:
            return self.model.target.agent.receive()
        except AgentError as fault:
            if fault.code not in ("input", "memory"):
                raise
            return Problem(fault.message, fault.hint)

    def _on_host(self, inputs: Iterable[Input], pictures: bool) -> Iterator[Reply | Problem]:
        from npufleet_agent.vision import Processor
        from npufleet_agent.worker.inference import process

        message = "the board has no Pillow, so photos were prepared and decoded on this computer"
        hint = "Install Pillow on the board to get its own pre- and post-processing times."
        self.model.observed.findings.append(Finding("host-decoding", "info", message, hint))
        layout = self.model.candidate.model.layout
        processor = Processor(layout, **self.model.decoding)
        for index, item in enumerate(inputs):
            data = read_input(item)
            remote = functools.partial(self.model.invoke, runs=self._runs_for(index))
            try:
                yield (
                    data
                    if isinstance(data, Problem)
                    else process(processor, layout, data, item.path, remote, pictures, self.raw)
                )
            except Failure as fault:
                yield Problem(fault.message, fault.hint)

    def _result(
        self, item: Input, reply: Reply, timed_on_board: bool, save_picture: bool = True
    ) -> InputResult:
        processed = checked(_Processed, reply.value)
        self.samples_ms += processed.samples_ms
        warn_once(self.model.observed.findings, processed.odd_outputs, item.path, is_photo=not item.is_array)
        if timed_on_board:
            self._pre_ms.append(processed.pre_ms)
            self._post_ms.append(processed.post_ms)
        own = {"input": item.path, "status": "ok", "error": None, "picture": None, "raw": None}
        result = checked(InputResult, {**processed.decoded, **own})
        if result.undecoded and not any(one.code == _REFUTED for one in self.model.observed.findings):
            family = self.model.candidate.model.layout["family"]
            message = f"The outputs are returned as tensors: read as {family}'s, {result.undecoded}."
            hint = "Name its family, such as --family yolo-obb or --family yolox, and check --mean and --std."
            self.model.observed.findings.append(Finding(_REFUTED, "warning", message, hint))
        try:
            picture = self._save(
                item.stem + ".jpg", reply.blob[: processed.picture_size] if save_picture else b""
            )
            raw = self._save(item.stem + ".npz", reply.blob[processed.picture_size :])
        except DeployError as fault:
            return replace(result, **failure(fault))
        return replace(result, picture=picture, raw=raw)

    def _save(self, name: str, data: bytes) -> str | None:
        return self.folder.write(self.model.target.name, name, data) if self.folder and data else None


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
