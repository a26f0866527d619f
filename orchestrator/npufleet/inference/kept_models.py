"""Models that stay loaded from one operation to the next, one on each board."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from npufleet.board.agent import Hello
from npufleet.errors import AgentError
from npufleet.inference.candidates import Candidate, candidates
from npufleet.inference.loaded_model import LoadedModel, Observations
from npufleet.inference.request import ModelRequest
from npufleet.inference.result_builder import ResultBuilder


@dataclass(frozen=True)
class _Kept:
    # Its `observed` is what the load showed, and no later use adds to that.
    model: LoadedModel
    # Each connection has its own, and a new connection has no worker.
    hello: Hello


class KeptModels:
    """Nothing else may start a worker over the same connections. The models end with those."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}

    @contextlib.contextmanager
    def use(self, builder: ResultBuilder, read_log: bool = True) -> Iterator[LoadedModel]:
        """Give the builder's model, and load it if need be. After a failure, the next use loads again.

        `read_log` adds what the runtime printed meanwhile, for one more round trip.
        """
        name = builder.target.name
        loaded = self._still_loaded(builder) or _load(builder)
        kept = _Kept(loaded, builder.target.agent.hello)
        builder.observed = _copied(loaded.observed)
        model = replace(loaded, observed=builder.observed)
        model.worker.log = loaded.observed.log
        try:
            yield model
            if read_log:
                builder.observed.log += model.worker.printed()
        except Exception as fault:
            if isinstance(fault, AgentError) and fault.code == "input":
                self._kept[name] = kept
            else:
                model.close()
            raise
        self._kept[name] = kept

    def _still_loaded(self, builder: ResultBuilder) -> LoadedModel | None:
        kept, agent = self._kept.pop(builder.target.name, None), builder.target.agent
        if kept is None or not agent.connected or kept.hello is not agent.hello:
            return None
        # Who held the lock at the load says nothing of now.
        kept.model.worker.lock_holder = None
        if kept.model.request is builder.request:
            return kept.model
        candidate = _same_graph(kept.model, builder.request)
        return kept.model.reinterpreted(builder.request, candidate) if candidate else None


def _load(builder: ResultBuilder) -> LoadedModel:
    model = builder.load()
    model.observed.log = model.worker.log + model.worker.printed()
    return model


def _copied(observed: Observations) -> Observations:
    return replace(observed, findings=list(observed.findings))


def _same_graph(model: LoadedModel, request: ModelRequest) -> Candidate | None:
    """The request's candidate that the runtime holds already, if only the work around it differs."""
    soc = model.target.facts().soc
    before, now = model.request.model_for(soc), request.model_for(soc)
    if before and now and before.file.sha256 != now.file.sha256:
        return None
    offered = (found for found in candidates(model.target, request) if isinstance(found, Candidate))
    return next((found for found in offered if _graph(found) == _graph(model.candidate)), None)


def _graph(candidate: Candidate) -> object:
    shapes = [spec["shape"] for spec in candidate.model.layout["inputs"]]
    return candidate.plan, candidate.model.file.sha256, shapes
