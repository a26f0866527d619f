"""A model that is loaded in a worker on one board, and stays so until it is closed."""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npufleet.board.agent import checked
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, stored_path
from npufleet.errors import AgentError, BoardError
from npufleet.inference.candidates import Candidate, local_file
from npufleet.inference.choice import choose
from npufleet.inference.graph_cache import GraphCache, ran_without_cache
from npufleet.inference.inputs import read_input
from npufleet.inference.request import ModelRequest
from npufleet.inference.worker import Worker
from npufleet.platforms.catalogue import backends
from npufleet.platforms.checks.cpu_ops import split_of
from npufleet.platforms.compiler_errors import load_failure
from npufleet.platforms.op_support import op_support_of
from npufleet.platforms.verdict import Placement, judge, placement_findings
from npufleet.results import codes
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.records import Npu, Split, Timing

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays


@dataclass
class Observations:
    """What has been learnt of a model on a board. The caller owns it, so it outlasts a failure."""

    # The last one that was tried.
    candidate: Candidate | None = None
    npu: Npu | None = None
    findings: list[Finding] = field(default_factory=list)
    # What the runtime printed. It is complete once the model is closed, or has failed to load.
    log: str = ""


@dataclass(frozen=True)
class _LoadReply:
    load_ms: float
    first_ms: float | None
    placement: Placement
    # The runtime gives a mean and no single times, so there are no percentiles.
    mean_only: bool = False


@dataclass(frozen=True)
class _FirstInput:
    """It lies in the board's store at `path`, or is sent as `data`."""

    name: str
    path: str | None = None
    data: bytes = b""


@dataclass(frozen=True)
class _InvokeReply:
    tensors: list[dict[str, Any]]
    samples_ms: list[float]


@dataclass(frozen=True)
class LoadedModel:
    """Made by `load`. As a context manager it closes itself, and lets every exception through."""

    target: Target
    request: ModelRequest
    candidate: Candidate
    worker: Worker
    observed: Observations
    _reply: _LoadReply
    _first: _FirstInput | None

    @classmethod
    def load(
        cls, target: Target, request: ModelRequest, observed: Observations, also: Sequence[LocalFile] = ()
    ) -> LoadedModel:
        """Load it on the best backend that takes it, or raise BoardError. `also` is uploaded with it."""
        worker, first = Worker(target.agent, request.timeout_s), _first_input(target, request, also)

        def attempt(candidate: Candidate) -> LoadedModel | Finding:
            """Give the reason if the backend refuses. A crash or a hang is no refusal, and is raised."""
            observed.candidate, observed.npu, plan = candidate, None, candidate.plan
            target.upload([local_file(candidate.model.file), *also])
            target.report(f"loading on {plan.backend}")
            try:
                reply = _start_cached(target, request, candidate, worker, first, observed.findings)
            except AgentError as fault:
                if fault.code != "runtime":
                    raise
                message, hint = load_failure(worker.printed(), plan.compiled_by) or (
                    fault.message,
                    fault.hint or _input_hint(request, candidate),
                )
                return Finding("backend-failed", "warning", f"{plan.backend}: {message}", hint)
            observed.npu = judge(plan, reply.placement, candidate.model.file)
            if observed.npu.verdict == "cpu" and plan.accelerator != "cpu":
                hint = "The runtime's log, in the run's folder, may say why it refused each op."
                return Finding(
                    codes.NOTHING_DELEGATED, "warning", f"{plan.backend} took no part of the model", hint
                )
            observed.npu = replace(observed.npu, split=_split(target, candidate, reply.placement))
            observed.findings += placement_findings(observed.npu)
            return cls(target, request, candidate, worker, observed, reply, first)

        try:
            return choose(target, request, attempt, observed.findings)
        except Exception:
            _stop(worker, observed)
            raise

    def __enter__(self) -> LoadedModel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        _stop(self.worker, self.observed)

    @property
    def decoding(self) -> dict[str, Any]:
        """The keywords of the vision code's Processor, for this computer, which runs no code of a board's."""
        if self.candidate.hooks and not self.request.hooks:
            raise BoardError(
                f"the release '{self.request.name}' has hooks, and this needs them on this computer",
                f"Name your {self.candidate.hooks.name} with --hooks. A board's code never runs here.",
            )
        return _decoding(self.request, self.candidate)

    def reload(self, options: Mapping[str, str]) -> None:
        """Load it again in a new worker, with further delegate options. Its timings stay the first load's."""
        plan = replace(self.candidate.plan, options={**self.candidate.plan.options, **options})
        _start(self.target, self.request, replace(self.candidate, plan=plan), self.worker, self._first, {})

    def reinterpreted(self, request: ModelRequest, candidate: Candidate) -> LoadedModel:
        """Give the loaded graph the layout and labels of a candidate that has the same file and plan."""
        self.worker.ask(
            "runner.reinterpret", layout=candidate.model.layout, decoding=_decoding(request, candidate)
        )
        return replace(
            self, request=request, candidate=candidate, observed=replace(self.observed, candidate=candidate)
        )

    def invoke(self, tensors: Arrays, runs: int | None = 1) -> tuple[Arrays, list[float]]:
        """Run tensors on the board. Return the raw outputs, and each invoke's milliseconds."""
        from npufleet_agent.worker.packing import pack, unpack

        described, data = pack(tensors)
        reply = self.worker.ask("runner.invoke", data, tensors=described, runs=runs)
        invoked = checked(_InvokeReply, reply.value)
        try:
            return unpack(invoked.tensors, reply.blob), invoked.samples_ms
        except (KeyError, TypeError, ValueError) as fault:
            raise BoardError(f"the agent's tensors make no sense: {fault}") from None

    def timing(self, samples_ms: Sequence[float] = ()) -> Timing:
        """Give the load's times, with the steady state that the samples show."""
        return Timing(
            load_ms=self._reply.load_ms,
            first_ms=self._reply.first_ms,
            p50_ms=statistics.median(samples_ms) if samples_ms and not self._reply.mean_only else None,
            mean_ms=statistics.fmean(samples_ms) if samples_ms else None,
            runs=len(samples_ms) or None,
        )


def _decoding(request: ModelRequest, candidate: Candidate) -> dict[str, Any]:
    hooks = to_data(request.hooks or candidate.hooks)
    return {"labels": list(candidate.model.labels), "conf": request.conf, "iou": request.iou, "hooks": hooks}


def _split(target: Target, candidate: Candidate, placement: Placement) -> Split | None:
    if not placement.delegated:
        return None
    file, facts, spec = candidate.model.file, target.facts(), backends().get(candidate.plan.backend)
    on_cpu = {op.index for op in file.ops}.difference(placement.delegated)
    support = op_support_of(spec, facts) if spec else None
    split = split_of(file, on_cpu, source=candidate.model.source, support=support, bsp=facts.bsp)
    # The partitions follow from TFLite's rule, which a delegate may set aside.
    if split and len(split.partitions or ()) != placement.partitions:
        return replace(split, partitions=None)
    return split


def _input_hint(request: ModelRequest, candidate: Candidate) -> str | None:
    """A model with dynamic inputs may fail on the shapes that it was warmed up with."""
    inputs = candidate.model.layout["inputs"]
    if not any("dynamic" in spec for spec in inputs):
        return None
    if request.first_input:
        return f"Check that the model takes the shapes and values of {request.first_input.path}."
    return f"It ran on noise of the shapes {[spec['shape'] for spec in inputs]}. Give it a real input."


def _first_input(target: Target, request: ModelRequest, stored: Sequence[LocalFile]) -> _FirstInput | None:
    item = request.first_input
    if item is None:
        return None
    if file := next((file for file in stored if file.path == Path(item.path)), None):
        return _FirstInput(item.path, stored_path(target.agent, file.sha256))
    data = read_input(item)
    return _FirstInput(item.path, data=data) if isinstance(data, bytes) else None


def _start_cached(
    target: Target,
    request: ModelRequest,
    candidate: Candidate,
    worker: Worker,
    first: _FirstInput | None,
    findings: list[Finding],
) -> _LoadReply:
    """Load with the driver's graph cache, if the plan has one, and after a failure once more without."""
    if not candidate.plan.cache_key or request.scratch:
        return _start(target, request, candidate, worker, first, {})
    cache = GraphCache(target.agent, candidate.plan)
    try:
        reply = _start(target, request, candidate, worker, first, cache.env)
    except AgentError as fault:
        cache.discard()
        if fault.code == "hang":
            raise
        reply = _start(target, request, candidate, worker, first, {})
        findings.append(ran_without_cache(fault.message))
        return reply
    if cache.warm:
        message = "the driver's graph cache held this model, which shortens the first inference"
        findings.append(Finding("graph-cache-used", "info", message))
    return reply


def _start(
    target: Target,
    request: ModelRequest,
    candidate: Candidate,
    worker: Worker,
    first: _FirstInput | None,
    env: Mapping[str, str],
) -> _LoadReply:
    reply = worker.start(
        {**candidate.plan.env, **env},
        "runner.load",
        first.data if first else b"",
        plan=to_data(candidate.plan),
        path=stored_path(target.agent, candidate.model.file.sha256),
        layout=candidate.model.layout,
        decoding=_decoding(request, candidate),
        carry_state=request.carry_state,
        first=first and {"name": first.name, "path": first.path},
    )
    return checked(_LoadReply, reply)


def _stop(worker: Worker, observed: Observations) -> None:
    with contextlib.suppress(BoardError):
        worker.stop()
    observed.log = worker.log
