"""A GStreamer pipeline on one board: one traced pass for its speed, and a short one for the NPU's verdict."""

from __future__ import annotations

import re
import statistics
import zlib
from dataclasses import dataclass, replace

from npufleet.board.agent import checked
from npufleet.board.command import Completed, run_command
from npufleet.board.lock import measuring_lock
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, stored_path
from npufleet.errors import AgentError, BoardError, LinkLostError
from npufleet.inference.candidates import Candidate, local_file
from npufleet.inference.choice import choose_by_facts
from npufleet.inference.evidence import board_signals, signal_findings, watch_command
from npufleet.inference.graph_cache import GraphCache, ran_without_cache
from npufleet.inference.request import ModelRequest
from npufleet.operations.pipeline import gstreamer, tracers
from npufleet.operations.pipeline.gstreamer import CPU_SCALER, FILTER, NNSHARK, Pipeline
from npufleet.platforms.logs import explain, first_cause
from npufleet.platforms.plan import AUTO, Plan
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.pipeline import PipelineResult
from npufleet.results.records import Evidence, Npu, failure
from npufleet.text.words import plural

# The trace lies in the board's temporary folder, which is usually memory.
TRACE_LIMIT_BYTES = 16 << 20
# The first call of gst-inspect-1.0 after a reflash loads every plugin.
_LISTING_TIMEOUT_S = 120.0
_PLAIN_TIMEOUT_S = 30.0
# The second pass: the frames of a pipeline that we build, and the time allowed after the start.
_WATCHED_FRAMES_S, _WATCHED_S = 0.5, 1.5
# Each pause of that pass costs a frame or two.
_FEWEST_WATCHED_FRAMES = 12
_SHORTEST_STALL_S = 2.0
# The log is searched for GStreamer's English words.
_ENGLISH = {"LANGUAGE": "C"}


@dataclass(frozen=True)
class _Traced:
    completed: Completed
    full: bool
    window_s: float | None = None
    cpu_percent: float | None = None


@dataclass(frozen=True, kw_only=True)
class PipelineRequest:
    """`what` is a model to build a pipeline for, or the user's own. `timeout_s` is for the first frame."""

    what: ModelRequest | Pipeline
    video: LocalFile | None
    camera: str | None
    duration_s: float
    timeout_s: float | None


def trace_pipeline(
    target: Target, request: PipelineRequest, folder: RunFolder | None, lock_timeout_s: float | None = None
) -> PipelineResult:
    """Run and trace a pipeline. A board's failure becomes the result's `error`."""
    job = _PipelineRun(target, request, folder)
    try:
        job.prepare()
        with measuring_lock(target, lock_timeout_s):
            job.judge(job.measure())
    except LinkLostError as loss:
        job.record = replace(job.record, **failure(target.agent.explain_loss(loss)))
    except BoardError as fault:
        job.record = replace(job.record, **failure(fault))
    return job.result()


def pipeline_command(target: Target, request: PipelineRequest) -> PipelineResult:
    """The command alone, with the model at the path that a push gives it. Nothing is run."""
    job = _PipelineRun(target, request, None)
    try:
        job.features = _features(target)
    except AgentError:
        job.findings.append(Finding("no-gstreamer", "warning", "the board has no gst-inspect-1.0"))
    what = request.what
    if isinstance(what, ModelRequest):
        candidate = job.choose(what)
        path = f"{target.agent.hello.folder}/current/{what.name}/model.{candidate.model.file.format}"
        job.paths = path, request.video.path.name if request.video else None
        job.open_cache()
        if what.model:
            message = f"the command reads the release '{what.name}'"
            job.findings.append(Finding("push-first", "info", message, "`deploy push` puts the model there."))
    shown = job.pipeline()
    try:
        gstreamer.require_elements(shown, job.features or shown.factories())
    except BoardError as fault:
        job.findings.append(Finding("element-missing", "warning", fault.message, fault.hint))
    job.findings += _delegate_findings(shown)
    tracer, _ = gstreamer.choose_tracers(job.features) or (None, {})
    job.record = replace(job.record, command=shown.line, tracer=tracer)
    return job.result()


class _PipelineRun:
    """Gathers what is learnt on the way, so that a failure still gives a full result."""

    def __init__(self, target: Target, request: PipelineRequest, folder: RunFolder | None) -> None:
        self.target = target
        self.request = request
        self.folder = folder
        self.features: set[str] = set()
        self.candidate: Candidate | None = None
        # The model's and the video's, on the board.
        self.paths: tuple[str, str | None] = "", None
        self.findings: list[Finding] = []
        self.record = PipelineResult(board=target.name)
        self._tracer_env: dict[str, str] = {}
        self._cache: GraphCache | None = None

    def result(self) -> PipelineResult:
        return replace(self.record, findings=tuple(dict.fromkeys(self.findings)))

    def choose(self, model: ModelRequest) -> Candidate:
        candidate = self.candidate = choose_by_facts(self.target, model)
        # NNStreamer brings its own runtime, so what the board's Python lacks does not matter.
        self.findings += [finding for finding in candidate.all_findings if finding.code != codes.NO_RUNTIME]
        backend = replace(candidate.backend(self.target), runtime="nnstreamer", runtime_version=None)
        self.record = replace(self.record, model=candidate.model_id(model.name), backend=backend)
        scaler = gstreamer.hardware_scaler(self.target.facts().soc)
        if scaler and self.features and scaler not in self.features:
            message = f"{scaler} is missing, so the CPU scales the frames"
            self.findings.append(Finding("cpu-scaler", "info", message, "It comes with imx-gst1.0-plugin."))
        return candidate

    def pipeline(self, options: dict[str, str] | None = None, frames: int | None = None) -> Pipeline:
        """`options` go to the delegate. Both arguments change only a pipeline that we build."""
        if isinstance(self.request.what, Pipeline):
            return self.request.what
        assert self.candidate
        scaler = gstreamer.hardware_scaler(self.target.facts().soc)
        scaler = scaler if scaler and scaler in self.features else CPU_SCALER
        plan = replace(self.candidate.plan, options={**self.candidate.plan.options, **(options or {})})
        source = gstreamer.source_stages(self.paths[1], self.request.camera)
        built = gstreamer.build(
            source, scaler, plan, self.candidate.model, self.paths[0], frames, self.target.facts().bsp
        )
        return built.with_env(self._cache.env if self._cache else {})

    def prepare(self) -> None:
        target, what, video = self.target, self.request.what, self.request.video
        self.features = _features(target)
        files = []
        if isinstance(what, ModelRequest):
            files = [local_file(self.choose(what).model.file), *([video] if video else [])]
            stored = [stored_path(target.agent, file.sha256) for file in files]
            self.paths = stored[0], stored[1] if video else None
        gstreamer.require_elements(self.pipeline(), self.features)
        chosen = gstreamer.choose_tracers(self.features)
        if chosen is None:
            raise BoardError(
                "the board's GStreamer has no tracer that times elements",
                f"Add the plugin coretracers, GstShark or NNShark to the image. {NNSHARK}",
            )
        self.record, self._tracer_env = replace(self.record, tracer=chosen[0]), chosen[1]
        if chosen[0] == "latency":
            self.findings.append(
                Finding("core-tracer", "info", "timed by GStreamer's own latency tracer", NNSHARK)
            )
        self.findings += _delegate_findings(self.pipeline())
        target.upload(files)
        self.open_cache()

    def open_cache(self) -> None:
        if self.candidate and self.candidate.plan.cache_key:
            self._cache = GraphCache(self.target.agent, self.candidate.plan)

    def measure(self) -> tracers.Flow:
        """Trace the pipeline, and once more without the graph cache if no frame came."""
        traced, trace, flow = self._trace()
        if self._cache and not flow.frames and not traced.completed.timed_out:
            self._cache.discard()
            traced, trace, flow = self._trace()
            self.findings += [ran_without_cache()] if flow.frames else []
        if self.record.tracer == "gstshark" and any(element.queue for element in flow.elements):
            flow = replace(flow, elements=tuple(element for element in flow.elements if not element.queue))
            message = "queues are left out, since GstShark does not time a frame's wait in them"
            self.findings.append(
                Finding("queues-untimed", "info", message, "The pipeline's latency includes it.")
            )
        logged = explain(traced.completed.output)
        self.findings += logged + _flow_findings(traced, trace, flow)
        self.record = replace(
            self.record,
            frames=flow.frames,
            fps=flow.fps,
            first_frame_ms=flow.first_s and flow.first_s * 1000,
            latency_ms=flow.latency_ms,
            cpu_percent=traced.cpu_percent,
            bottleneck=flow.bottleneck.name if flow.bottleneck else None,
            elements=flow.elements,
        )
        _check_ending(traced, flow, logged)
        return flow

    def judge(self, flow: tracers.Flow) -> None:
        target, what, plan = self.target, self.request.what, self.candidate.plan if self.candidate else None
        if plan and plan.accelerator == "cpu":
            self.record = replace(
                self.record, npu=Npu("cpu", evidence=(Evidence("cpu-backend", "The backend is the CPU."),))
            )
            return
        npu = _with_plan(self._watch(flow), plan, self.pipeline(), flow.frames)
        self.record = replace(self.record, npu=npu)
        if not plan and npu.verdict != "proven" and self.pipeline().lacks_delegate:
            message = "tensor_filter names no delegate, so TFLite runs the model on the CPU"
            hint = "Only `custom=` selects one; `accelerator=` does not. See `deploy pipeline MODEL --print`."
            self.findings.append(Finding("no-delegate", "warning", message, hint))
        if plan.accelerator == "npu" if plan else FILTER in self.pipeline().factories():
            self.findings += signal_findings(target, npu)
        if plan and plan.accelerator == "npu" and npu.verdict in ("cpu", "gpu"):
            message = f"the {npu.verdict.upper()} ran the model, not the NPU"
            hint = "`deploy verify` with the same model says why."
            if isinstance(what, ModelRequest) and what.wanted(target.settings) != AUTO:
                raise BoardError(message, hint)
            self.findings.append(Finding(codes.NPU_NOT_USED, "warning", message, hint))

    def _watch(self, flow: tracers.Flow) -> Npu:
        """A pass of its own, since reading the signal pauses the pipeline."""
        target = self.target
        signals = board_signals(target)
        if not (self.candidate or target.facts().npu or signals.counters):
            return Npu("unknown", evidence=(Evidence("no-signal", "No NPU is known on this board."),))
        target.report("reading the hardware signal")
        count = signals.job_count
        counted = count and self.candidate and count.backend == self.candidate.plan.backend
        frames = _FEWEST_WATCHED_FRAMES + round(_WATCHED_FRAMES_S * (flow.fps or 0))
        watched = self.pipeline(count.options if count and counted else None, frames)
        timeout_s = 1.5 * (flow.first_s or 0) + max(_WATCHED_S, 6 / (flow.fps or 1))
        env = {**watched.env, **_ENGLISH}
        compiled = bool(self.candidate and self.candidate.plan.compiled_by)
        completed, npu = watch_command(
            target, watched.argv, timeout_s, env, ours=bool(counted), npu_alone=compiled
        )
        self._save("evidence.log", completed.output.encode(errors="replace"))
        if completed.rc and not completed.timed_out:
            raise _ending(
                completed, explain(completed.output), "the pipeline's second pass, for the verdict,"
            )
        # That load is mostly the start-up's. The first pass has the steady one.
        return replace(npu, evidence=tuple(item for item in npu.evidence if item.code != codes.CPU_LOAD))

    def _trace(self) -> tuple[_Traced, tracers.Trace, tracers.Flow]:
        running = self.pipeline().traceable().with_env(self._tracer_env)
        models = running.names_of(FILTER) if FILTER in running.factories() else None
        wait_s = self.request.timeout_s or (ModelRequest.timeout_s if models else _PLAIN_TIMEOUT_S)
        self.record = replace(self.record, command=running.line)
        self.target.report("running the pipeline")
        reply = self.target.agent.exchange(
            "tracing.trace",
            argv=running.argv,
            env={**running.env, **_ENGLISH},
            first_record=tracers.first_record(models),
            timeout_s=wait_s + self.request.duration_s,
            duration_s=self.request.duration_s,
            limit_bytes=TRACE_LIMIT_BYTES,
        )
        traced = checked(_Traced, reply.value)
        try:
            text = zlib.decompressobj().decompress(reply.blob, TRACE_LIMIT_BYTES)
        except zlib.error as fault:
            raise BoardError(f"the agent's trace makes no sense: {fault}", "Repeat the command.") from None
        self.record = replace(
            self.record, log=self._save("pipeline.log", traced.completed.output.encode(errors="replace"))
        )
        self.record = replace(self.record, trace=self._save("trace.log", text))
        trace = tracers.read_trace(text.decode(errors="replace"))
        return (
            traced,
            trace,
            tracers.summarise(trace, models, running.names_of("queue", "queue2", "multiqueue")),
        )

    def _save(self, name: str, data: bytes) -> str | None:
        return self.folder.write(self.target.name, name, data) if self.folder else None


def _features(target: Target) -> set[str]:
    target.report("listing GStreamer's plugins")
    try:
        listing = run_command(target, ["gst-inspect-1.0"], _LISTING_TIMEOUT_S, env=_ENGLISH)
    except AgentError as fault:
        if fault.code != "not-started":
            raise
        hint = (
            "Add gstreamer1.0 (Debian: gstreamer1.0-tools) to the image. In a container, set deploy_launcher."
        )
        raise AgentError("the board has no GStreamer: gst-inspect-1.0 was not found", hint) from None
    features = gstreamer.listed_features(listing.stdout)
    if not features:
        why = listing.stderr.strip().rpartition("\n")[2][:200] or "it gave no reason"
        raise BoardError(f"gst-inspect-1.0 lists no plugins: {why}", "Run it on the board to see why.")
    return features


def _with_plan(npu: Npu, plan: Plan | None, ran: Pipeline, frames: int) -> Npu:
    """Add what we know of the backend to a verdict that rests on the log and the signals alone."""
    if plan and plan.accelerator == "gpu" and npu.verdict != "cpu":
        return replace(npu, verdict="unknown" if npu.verdict == "proven" else "gpu")
    if plan and plan.hides_device and npu.verdict in ("proven", "delegated"):
        return replace(npu, verdict="unknown")
    if npu.verdict == "unknown" and ran.npu_only:
        said = Evidence("dla-ran", f"A DLA ran on the hardware device for {frames} frames.")
        evidence = [item for item in npu.evidence if item.code != codes.PLACEMENT_UNKNOWN]
        signal = None if npu.signal == "confirmed" else npu.signal
        return replace(npu, verdict="delegated", signal=signal, evidence=(said, *evidence))
    return npu


def _check_ending(traced: _Traced, flow: tracers.Flow, logged: list[Finding]) -> None:
    completed = traced.completed
    if completed.rc and not completed.timed_out:
        raise _ending(completed, logged, "the pipeline")
    if not flow.frames:
        raise BoardError(
            f"no frame came through in {completed.elapsed_s:.0f} s"
            if completed.timed_out
            else "the pipeline ended before a frame came through",
            "Check the source, and that each branch of a tee has a queue. --timeout allows a longer start.",
        )
    silent_s = (traced.window_s or 0) - flow.span_s
    if completed.timed_out and not traced.full and silent_s > max(_SHORTEST_STALL_S, 5 / (flow.fps or 1e9)):
        raise BoardError(
            f"the pipeline stalled after {plural(flow.frames, 'frame')}: none came for {silent_s:.0f} s",
            "Read pipeline.log, and `dmesg` on the board. If one frame takes that long, raise --duration.",
        )


def _delegate_findings(pipeline: Pipeline) -> list[Finding]:
    name = pipeline.misnamed_delegate
    if name is None:
        return []
    message = f"NXP's NNStreamer may pass no frames to {name}, since it is named with a folder"
    return [Finding("delegate-path", "warning", message, f"Write ExtDelegateLib:{name}.")]


def _ending(completed: Completed, logged: list[Finding], what: str) -> BoardError:
    if cause := first_cause(logged):
        return BoardError(f"{what} failed: {cause.message}", cause.hint)
    hint = next((line.hint for line in logged if line.severity == "error"), "Its log is in the run's folder.")
    said = re.search(
        r"^(?:ERROR: (?:from element|pipeline)|WARNING: erroneous pipeline).{0,300}", completed.output, re.M
    )
    crashed = (completed.rc or 0) < 0
    reason = f"{what} failed: {said[0].partition(': ')[2]}" if said and not crashed else None
    return BoardError(reason or completed.failure_reason(what) or f"{what} failed", hint)


def _flow_findings(traced: _Traced, trace: tracers.Trace, flow: tracers.Flow) -> list[Finding]:
    findings = []
    if traced.full:
        message = (
            f"the trace reached {TRACE_LIMIT_BYTES >> 20} MiB, so the run ended after {flow.span_s:.1f} s"
        )
        findings.append(Finding("trace-full", "info", message))
    if 0 < flow.frames < 10:
        hint = "Raise --duration, or give a longer source."
        findings.append(
            Finding("few-frames", "warning", f"the timing rests on only {plural(flow.frames, 'frame')}", hint)
        )
    elif flow.bottleneck and flow.busy_share < 0.5:
        message = (
            f"the elements work {flow.busy_share:.0%} of the time, so the source or a sink sets the pace"
        )
        hint = "A faster element would cut the latency, but not raise the frame rate."
        findings.append(Finding("source-limited", "info", message, hint))
    if trace.core_loads:
        loads = ", ".join(
            f"core {n} {statistics.median(load):.0f}%" for n, load in list(trace.core_loads.items())[:8]
        )
        hint = "On the i.MX 8M Plus core 1 is the NPU. The load is that of every process."
        findings.append(
            Finding("vivante-load", "info", f"NNShark gives the Vivante cores' load: {loads}", hint)
        )
    return findings
