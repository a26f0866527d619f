"""Builds a model's result on one board, whether or not the work came to its end."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

from npufleet.board.agent import RebootedError
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile
from npufleet.errors import AgentError, DeployError, LinkLostError
from npufleet.inference.bisect_line import bisect_advice
from npufleet.inference.loaded_model import LoadedModel, Observations
from npufleet.inference.request import ModelRequest
from npufleet.platforms.logs import explain
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import ModelResult, failure

M = TypeVar("M", bound=ModelResult)


@dataclass
class ResultBuilder:
    """Gathers what is learnt on the way, so that a failure still gives a full result.

    with builder.recording(), builder.load() as model:
        ...
    return builder.complete(ModelResult(board=target.name, inputs=...))
    """

    target: Target
    request: ModelRequest
    folder: RunFolder | None
    log_name: str = "runtime.log"
    observed: Observations = field(default_factory=Observations)
    error: DeployError | None = None
    _log_path: str | None = None

    def load(self, also: Sequence[LocalFile] = ()) -> LoadedModel:
        return LoadedModel.load(self.target, self.request, self.observed, also)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Keep the block's DeployError as `error` rather than raise it, and then save the runtime's log."""
        try:
            yield
        except LinkLostError as loss:
            self.error = self.target.agent.explain_loss(loss)
            if isinstance(self.error, RebootedError):
                self.note(Finding(codes.BOARD_REBOOTED, "info", "the board has a new boot id"))
        except DeployError as fault:
            self.error = fault
        if isinstance(self.error, AgentError) and self.error.code in ("crash", "hang", "runtime"):
            self.advise_bisect()
        self.note(*explain(self.observed.log))
        if self.folder and self.observed.candidate:
            try:
                log = self.observed.log.encode(errors="replace")
                self._log_path = self.folder.write(self.target.name, self.log_name, log)
            except DeployError as fault:
                self.error = self.error or fault

    def publish(self, partial: Callable[[], ModelResult]) -> None:
        """Like `Target.publish`, for a result that `complete` has yet to fill in."""
        self.target.publish(lambda: self.complete(partial()))

    def note(self, *findings: Finding) -> None:
        self.observed.findings += findings

    def advise_bisect(self, given: str | None = None) -> None:
        """Give the line that looks for the op at fault, if an accelerator had the model."""
        candidate = self.observed.candidate
        if candidate and candidate.plan.accelerator != "cpu":
            self.note(*bisect_advice(self.target.name, self.request, candidate.plan.backend, given))

    def complete(self, result: M) -> M:
        """Add the model, backend, verdict, findings, log and error to a command's own fields."""
        candidate, model = self.observed.candidate, self.request.model
        checks = candidate.all_findings if candidate else model.findings if model else ()
        result = replace(
            result,
            model=candidate.model_id(self.request.name) if candidate else self.request.model_id(),
            backend=candidate.backend(self.target) if candidate else None,
            npu=self.observed.npu,
            findings=tuple(dict.fromkeys([*checks, *self.observed.findings])),
            log=self._log_path,
        )
        return replace(result, **failure(self.error)) if self.error else result
