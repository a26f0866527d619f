"""The built-in detector through a board's CPU and its accelerator, as the last checks of a diagnosis."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from npufleet import samples
from npufleet.board.target import Target
from npufleet.errors import LinkLostError
from npufleet.inference.evidence import confirm, signal_findings
from npufleet.inference.feeding import Feeder, fail_on_bad_inputs
from npufleet.inference.inputs import find_inputs
from npufleet.inference.request import read_request
from npufleet.inference.result_builder import ResultBuilder
from npufleet.platforms.logs import explain
from npufleet.results.diagnosis import Check
from npufleet.results.folder import RunFolder
from npufleet.results.records import Detection, Npu
from npufleet_agent.calls import OTHER_FOLDER

# An accelerator's rounding may cost one object, or add one.
_SLACK = 1


@dataclass(frozen=True)
class ModelOutcome:
    check: Check
    npu: Npu | None
    log: str


def try_model(
    target: Target, backend: str, folder: RunFolder | None, timeout_s: float, *, onnx: bool = False
) -> ModelOutcome:
    """Raises LinkLostError if the board was lost or restarted meanwhile."""
    name = "cpu-model" if backend == "cpu" else "npu-model"
    path = samples.DETECTOR_ONNX if onnx else samples.DETECTOR_TFLITE
    request = replace(read_request(path), backend=backend, timeout_s=timeout_s)
    found: Sequence[Detection] = ()
    builder = ResultBuilder(target, request, folder, f"{name}.log")
    with builder.recording(), builder.load() as model:
        results = list(Feeder(model, runs=1, pictures=False).results(find_inputs([samples.PHOTO])[0]))
        fail_on_bad_inputs(results)
        found = results[0].detections or ()
        if backend != "cpu":
            confirm(model)
    if isinstance(builder.error, LinkLostError):
        raise builder.error
    return ModelOutcome(_check(name, builder, found), builder.observed.npu, builder.observed.log)


def _check(name: str, builder: ResultBuilder, found: Sequence[Detection]) -> Check:
    if builder.error:
        known = next((line.hint for line in explain(builder.observed.log) if line.severity == "error"), None)
        in_store = not builder.observed.log and builder.target.agent.hello.folder in builder.error.message
        fallback = OTHER_FOLDER if in_store else "Send the vendor the archive that --bundle writes."
        hint = known or builder.error.hint or fallback
        return Check(name, "failed", builder.error.message, hint)
    assert builder.observed.npu and builder.observed.candidate
    npu, plan = builder.observed.npu, builder.observed.candidate.plan
    right, expected = _count_right(found)
    seen = f"found {right} of the photo's {expected} objects"
    if right < expected - _SLACK or len(found) > expected + _SLACK:
        hint = "The model is known to be right: suspect the runtime. Send the vendor the --bundle."
        return Check(
            name, "failed", f"{plan.backend} gave a wrong answer: it {seen}, among {len(found)}", hint
        )
    if plan.accelerator == "cpu":
        return Check(name, "ok", f"{plan.runtime} {seen}")
    message = f"{npu.verdict}: {plan.backend} {seen}"
    if plan.accelerator == npu.verdict == "gpu":
        return Check(name, "ok", message)
    for doubt in signal_findings(builder.target, npu):
        return Check(
            name,
            "failed" if npu.verdict == "gpu" else "warning",
            f"{message}, but {doubt.message}",
            doubt.hint,
        )
    if npu.verdict == "unknown":
        return Check(
            name,
            "warning",
            f"{message}, on a device that it does not name",
            "`deploy verify` shows the evidence.",
        )
    return Check(name, "ok", message)


def _count_right(found: Sequence[Detection]) -> tuple[int, int]:
    """How many of the photo's objects have a box of their class, with every edge near its place."""
    parts = json.loads(samples.PHOTO_TRUTH.read_text(encoding="utf-8"))["parts"]

    def fits(detection: Detection, class_id: int, box: Sequence[float]) -> bool:
        slack = max(box[2] - box[0], box[3] - box[1]) / 5
        near = all(abs(ours - true) <= slack for ours, true in zip(detection.box, box, strict=True))
        return near and detection.class_id == class_id

    return sum(any(fits(seen, part["class_id"], part["box"]) for seen in found) for part in parts), len(parts)
