"""Inputs through a loaded model, and their results back."""

from __future__ import annotations

import collections
import functools
import hashlib
import os
import stat
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npufleet.board.agent import checked
from npufleet.board.transfer import LocalFile, stored_path
from npufleet.errors import AgentError, BoardError, DeployError
from npufleet.inference.inputs import Input
from npufleet.inference.loaded_model import Loaded, Trial
from npufleet.results.findings import Finding
from npufleet.results.records import InputResult, Problem, Timing, failure
from npufleet_agent.calls import Failure, Reply
from npufleet_agent.protocol import MAX_BLOB_BYTES

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays

# Up to this many inputs are kept in the board's store, so that a repeat sends nothing. More are
# streamed, which spares the board's flash.
_STORED_INPUTS = 16
# Inputs on their way while the board works on an earlier one.
_AHEAD = 3
_TENSORS = (".npy", ".npz", ".bin", ".raw")

Outcome = Reply | Problem


@dataclass(frozen=True)
class _Processed:
    decoded: dict[str, Any]
    samples_ms: list[float]
    pre_ms: float
    post_ms: float
    picture_size: int


@dataclass(frozen=True)
class _Invoked:
    tensors: list[dict[str, Any]]
    samples_ms: list[float]


def storable(inputs: Sequence[Input]) -> dict[str, LocalFile]:
    """The inputs to upload with the model, by path. One that cannot be read fails later, alone."""
    stored = {}
    for item in inputs if len(inputs) <= _STORED_INPUTS else ():
        data = read_input(item)
        if isinstance(data, bytes):
            stored[item.path] = LocalFile(Path(item.path), hashlib.sha256(data).hexdigest(), len(data))
    return stored


def failed_input(name: str, problem: Problem) -> InputResult:
    """Its message starts with the input's name, once."""
    message = f"{name}: {problem.message.removeprefix(name + ': ')}"
    return InputResult(input=name, status="failed", error=replace(problem, message=message))


def timing_of(loaded: Loaded, samples_ms: Sequence[float]) -> Timing:
    return Timing(
        load_ms=loaded.load_ms,
        first_ms=loaded.first_ms,
        p50_ms=None if loaded.mean_only else _median(samples_ms),
        mean_ms=statistics.fmean(samples_ms) if samples_ms else None,
        runs=len(samples_ms) or None,
    )


def invoke(trial: Trial, tensors: Arrays, runs: int | None = 1) -> tuple[Arrays, list[float]]:
    """Run tensors on the board. Return the raw outputs, and each invoke's milliseconds."""
    from npufleet_agent.worker.packing import pack, unpack

    described, data = pack(tensors)
    reply = trial.ask("runner.invoke", data, tensors=described, runs=runs)
    invoked = checked(_Invoked, reply.value)
    try:
        return unpack(invoked.tensors, reply.blob), invoked.samples_ms
    except (KeyError, TypeError, ValueError) as fault:
        raise BoardError(f"the agent's tensors make no sense: {fault}") from None


@dataclass
class Inference:
    """`runs` is the count of timed invokes per input; None gives one each, and a few for the first."""

    trial: Trial
    runs: int | None = None
    pictures: bool = True
    raw: bool = False
    stored: Mapping[str, LocalFile] = field(default_factory=dict)
    samples_ms: list[float] = field(default_factory=list)
    _pre_ms: list[float] = field(default_factory=list)
    _post_ms: list[float] = field(default_factory=list)

    def results(self, inputs: Sequence[Input]) -> Iterator[InputResult]:
        """One result per input, in order. A bad input costs only itself."""
        pillow = self.trial.target.facts().packages.get("PIL")
        on_board = (pillow and not pillow.error) or all(
            Path(item.path).suffix.lower() in _TENSORS for item in inputs
        )
        outcomes = self._on_board(inputs) if on_board else self._on_host(inputs)
        for done, (item, outcome) in enumerate(zip(inputs, outcomes, strict=True), 1):
            self.trial.target.report("running", done, len(inputs))
            if isinstance(outcome, Problem):
                yield failed_input(item.path, outcome)
            else:
                yield self._result(item, outcome, timed_on_board=bool(on_board))

    def timing(self) -> Timing | None:
        if not hasattr(self.trial, "loaded"):
            return None
        steady = timing_of(self.trial.loaded, self.samples_ms)
        return replace(steady, pre_ms=_median(self._pre_ms), post_ms=_median(self._post_ms))

    def _runs_for(self, index: int) -> int | None:
        return self.runs or (1 if index else None)

    def _on_board(self, inputs: Sequence[Input]) -> Iterator[Outcome]:
        waiting: collections.deque[Problem | None] = collections.deque()
        for index, item in enumerate(inputs):
            waiting.append(self._send(item, self._runs_for(index)))
            if len(waiting) > _AHEAD:
                yield waiting.popleft() or self._receive()
        for problem in waiting:
            yield problem or self._receive()

    def _send(self, item: Input, runs: int | None) -> Problem | None:
        stored = self.stored.get(item.path)
        data = b"" if stored else read_input(item)
        if isinstance(data, Problem):
            return data
        path = stored and stored_path(self.trial.target.agent, stored.sha256)
        self.trial.send(
            "runner.infer", data, name=item.path, path=path, runs=runs, picture=self.pictures, raw=self.raw
        )
        return None

    def _receive(self) -> Outcome:
        try:
            return self.trial.target.agent.receive()
        except AgentError as fault:
            if fault.code not in ("input", "memory"):
                raise
            return Problem(fault.message, fault.hint)

    def _on_host(self, inputs: Sequence[Input]) -> Iterator[Outcome]:
        from npufleet_agent.vision import Processor
        from npufleet_agent.worker.inference import process

        message = "the board has no Pillow, so photos were prepared and decoded on this computer"
        hint = "Install Pillow on the board to get its own pre- and post-processing times."
        self.trial.findings.append(Finding("host-decoding", "info", message, hint))
        processor = Processor(self.trial.route.model.layout, **self.trial.decoding)
        for index, item in enumerate(inputs):
            data = read_input(item)
            remote = functools.partial(invoke, self.trial, runs=self._runs_for(index))
            try:
                yield (
                    data
                    if isinstance(data, Problem)
                    else process(processor, data, item.path, remote, self.pictures, self.raw)
                )
            except Failure as fault:
                yield Problem(fault.message, fault.hint)

    def _result(self, item: Input, reply: Reply, timed_on_board: bool) -> InputResult:
        processed = checked(_Processed, reply.value)
        self.samples_ms += processed.samples_ms
        if timed_on_board:
            self._pre_ms.append(processed.pre_ms)
            self._post_ms.append(processed.post_ms)
        own = {"input": item.path, "status": "ok", "error": None, "picture": None, "raw": None}
        result = checked(InputResult, {**processed.decoded, **own})
        try:
            picture = self._save(item.stem + ".jpg", reply.blob[: processed.picture_size])
            raw = self._save(item.stem + ".npz", reply.blob[processed.picture_size :])
        except DeployError as fault:
            return replace(result, **failure(fault))
        return replace(result, picture=picture, raw=raw)

    def _save(self, name: str, data: bytes) -> str | None:
        folder = self.trial.folder
        return folder.write(self.trial.target.name, name, data) if folder and data else None


def read_input(item: Input) -> bytes | Problem:
    try:
        status = os.stat(item.path)
        # Opening a pipe would wait for ever, and each board reads the input anew.
        if not stat.S_ISREG(status.st_mode):
            return Problem("is not a regular file", "Save the photo to a file first.")
        if status.st_size > MAX_BLOB_BYTES:
            return Problem(f"is larger than {MAX_BLOB_BYTES >> 20} MB", "Save it as JPEG, or scale it down.")
        return Path(item.path).read_bytes()
    except OSError as fault:
        return Problem(f"cannot be read: {fault.strerror}", "Check the file's permissions.")


def _median(values: Sequence[float]) -> float | None:
    return statistics.median(values) if values else None
