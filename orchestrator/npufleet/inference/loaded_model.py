"""One model on one board, in a worker process: the frame of every operation that infers."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npufleet.board.agent import RebootedError, checked
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, stored_path
from npufleet.errors import AgentError, BoardError, DeployError, LinkLostError
from npufleet.inference.candidates import Route, fallback_findings, local_file, no_route, routes
from npufleet.inference.request import ModelRequest
from npufleet.platforms.compiler_errors import version_mismatch
from npufleet.platforms.logs import explain
from npufleet.platforms.verdict import Placement, judge, placement_findings
from npufleet.results.encoding import to_data
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.records import ModelId, Npu, failure
from npufleet_agent.calls import Reply


@dataclass(frozen=True)
class Loaded:
    load_ms: float
    first_ms: float | None
    placement: Placement
    # The runtime gives a mean and no single times, so there are no percentiles.
    mean_only: bool = False


@dataclass(frozen=True)
class _Cache:
    path: str
    warm: bool


class Trial:
    """Gathers what is learnt on the way, so that a failure still gives a full result.

        with Trial(target, request, folder) as trial:
            trial.load()
            ...
        return ModelResult(**trial.fields(), ...)

    The block swallows a DeployError, which becomes `error`. Leaving it ends the worker and saves its log.
    """

    route: Route
    loaded: Loaded

    def __init__(
        self, target: Target, request: ModelRequest, folder: RunFolder | None, log_name: str = "runtime.log"
    ) -> None:
        self.target = target
        self.request = request
        self.folder = folder
        self.error: DeployError | None = None
        self.npu: Npu | None = None
        self.findings: list[Finding] = []
        self.log = ""
        self._started = False
        self._log_name = log_name
        self._log_path: str | None = None

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, LinkLostError):
            self.error = self.target.agent.explain_loss(error)
            if isinstance(self.error, RebootedError):
                self.findings.append(Finding("board-rebooted", "info", "the board has a new boot id"))
        elif isinstance(error, DeployError):
            self.error = error
        with contextlib.suppress(BoardError):
            self._stop_worker()
        self.findings += explain(self.log)
        if self.folder and hasattr(self, "route"):
            try:
                log = self.log.encode(errors="replace")
                self._log_path = self.folder.write(self.target.name, self._log_name, log)
            except DeployError as fault:
                self.error = self.error or fault
        return isinstance(error, DeployError)

    def load(self, also: Sequence[LocalFile] = ()) -> None:
        """Load the model by the best route that works. `also` is uploaded in the same go."""
        refusals: list[Finding] = []
        for route in routes(self.target, self.request):
            refusal = route if isinstance(route, Finding) else self._attempt(route, also)
            if refusal is None:
                self.findings += fallback_findings(self.target, self.request, self.route.plan, refusals)
                return
            refusals.append(refusal)
        self.findings += [finding for finding in refusals if finding.severity == "error"]
        raise no_route(refusals)

    def reload(self, options: Mapping[str, str]) -> None:
        """Load the same route in a new worker, with further delegate options. `loaded` stays as it was."""
        self._load({}, options)

    def ask(self, name: str, blob: bytes = b"", /, **args: Any) -> Reply:
        """Make a call in the worker, whose `@call` function gets the Runner."""
        return self.target.agent.exchange("child.ask", blob, **self._wrapped(name, args))

    def send(self, name: str, blob: bytes = b"", /, **args: Any) -> None:
        """Like `ask`, without waiting: `target.agent.receive()` gives the reply."""
        self.target.agent.send("child.ask", blob, **self._wrapped(name, args))

    def printed(self) -> str:
        """What the runtime has printed since the last look. All of it also stays in `log`."""
        text = checked(str, self.target.agent.call("child.printed"))
        self.log += text
        return text

    @property
    def decoding(self) -> dict[str, Any]:
        """The keywords of the vision code's Processor."""
        return {"labels": list(self.route.model.labels), "conf": self.request.conf, "iou": self.request.iou}

    def fields(self) -> dict[str, Any]:
        """The fields of a ModelResult, but for its timing and inputs."""
        route: Route | None = getattr(self, "route", None)
        model = route.model if route else self.request.model
        name = self.request.name
        findings = [*(model.findings if model else ()), *(route.findings if route else ()), *self.findings]
        return {
            "board": self.target.name,
            "model": route.model_id(name)
            if route
            else ModelId(name, (model.source or model.file).sha256 if model else None),
            "backend": route and route.backend(self.target),
            "npu": self.npu,
            "findings": tuple(dict.fromkeys(findings)),
            "log": self._log_path,
            **(failure(self.error) if self.error else {}),
        }

    def _wrapped(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        return {"name": name, "args": args, "timeout_s": self.request.timeout_s}

    def _attempt(self, route: Route, also: Sequence[LocalFile]) -> Finding | None:
        """Return why the route is refused, if it is. A crash or a hang is no refusal: it ends the trial."""
        self.route, self.npu = route, None
        backend = route.plan.backend
        self.target.upload([local_file(route.model.file), *also])
        self.target.report(f"loading on {backend}")
        try:
            self.loaded = self._load_cached() if route.plan.cache_key else self._load({})
        except AgentError as fault:
            if fault.code != "runtime":
                raise
            mismatch = version_mismatch(self.printed(), route.plan.compiled_by)
            message, hint = mismatch or (fault.message, fault.hint)
            return Finding("backend-failed", "warning", f"{backend}: {message}", hint)
        self.npu = judge(route.plan, self.loaded.placement, route.model.file)
        if self.npu.verdict == "cpu" and route.plan.accelerator != "cpu":
            hint = "The runtime's log may say why it refused each op."
            return Finding("nothing-delegated", "warning", f"{backend} took no part of the model", hint)
        self.findings += placement_findings(self.npu)
        return None

    def _load_cached(self) -> Loaded:
        """Some models fail only with the driver's graph cache, so a failure is tried once more without."""
        plan, agent = self.route.plan, self.target.agent
        cache = checked(_Cache, agent.call("store.cache_folder", key=plan.cache_key))
        try:
            loaded = self._load(
                {key: value.replace("{cache}", cache.path) for key, value in plan.cache_env.items()}
            )
        except AgentError as fault:
            agent.call("store.cache_folder", key=plan.cache_key, discard=True)
            if fault.code == "hang":
                raise
            loaded = self._load({})
            message = f"the model failed with the graph cache ({fault.message}), and ran without it"
            self.findings.append(
                Finding("graph-cache-failed", "warning", message, "Each load compiles anew.")
            )
            return loaded
        if cache.warm:
            message = "the driver's graph cache held this model, which shortens the first inference"
            self.findings.append(Finding("graph-cache-used", "info", message))
        return loaded

    def _load(self, env: dict[str, str], options: Mapping[str, str] | None = None) -> Loaded:
        model, agent = self.route.model, self.target.agent
        plan = replace(self.route.plan, options={**self.route.plan.options, **(options or {})})
        if self._started:
            self._stop_worker()
        self._started = True
        agent.send("child.start", env={**plan.env, **env})
        path = stored_path(agent, model.file.sha256)
        self.send("runner.load", plan=to_data(plan), path=path, layout=model.layout, decoding=self.decoding)
        agent.receive()
        return checked(Loaded, agent.receive().value)

    def _stop_worker(self) -> None:
        if self._started and self.target.agent.connected:
            self.log += checked(str, self.target.agent.call("child.stop"))
        self._started = False
