"""What is worth knowing before a model is deployed, but not worth repeating at every run."""

from __future__ import annotations

from collections.abc import Iterator

from npufleet.models import Model, ModelFile
from npufleet.models.checks.answers import check_answers, head_cuts
from npufleet.models.checks.graph import arithmetic
from npufleet.platforms.availability import soc_of
from npufleet.platforms.catalogue import BackendSpec
from npufleet.platforms.checks.advice import cut_head_hint
from npufleet.platforms.checks.backend import FIXED_SHAPE_ADVICE, full_integer_advice, shared_scale_risk
from npufleet.platforms.checks.runtime import check_kernels, first_bsp_for, too_new_for
from npufleet.platforms.op_support import OpSupport, bsps, op_support_of
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding, Severity

# With no target, some NPU may yet have a kernel for MediaTek's ops.
_ANY_NPU = OpSupport(
    name="a Genio's NPU", backends=(), floats="fp16", dynamic_range="unknown", mediatek_ops=True
)


def notes_without_target(model: Model) -> list[Finding]:
    file = model.file
    findings = [*check_answers(model), *check_kernels(file, _ANY_NPU)]
    findings += shared_scale_risk(model, findings)
    kind = arithmetic(file)
    if kind == "dynamic-range":
        message = "It has int8 weights but float activations (dynamic range), which integer NPUs do not take."
        findings.append(Finding(codes.DYNAMIC_RANGE_MODEL, "info", message, full_integer_advice(file)))
    elif kind in ("float16", "float32"):
        message = "It computes in float. That suits CPUs, GPUs and Genio's NPUs, but not those of i.MX."
        findings.append(Finding("float-model", "info", message, full_integer_advice(file)))
    for tensor in file.inputs:
        if None in tensor.shape:
            what = "size" if None in tensor.shape[1:] else "batch"
            message = f"The input {tensor.name!r} has no fixed {what}, which most NPUs need."
            findings.append(Finding("dynamic-shape", "info", message, FIXED_SHAPE_ADVICE))
    return findings


def notes_for(model: Model, spec: BackendSpec, facts: Facts) -> Iterator[Finding]:
    file, support = model.file, op_support_of(spec, facts)
    if facts.free_bytes is not None and file.size > facts.free_bytes:
        message = (
            f"It takes {file.size / 1e6:.1f} MB, and the board has {facts.free_bytes / 1e6:.1f} MB free."
        )
        yield Finding("disk-full", "warning", message, "Free some space, or set deploy_dir in the inventory.")
    if support is None or file.compiled_for:
        return
    if file.format == "tflite" and any(
        None in tensor.shape[:1] and None not in tensor.shape[1:] for tensor in file.inputs
    ):
        message = "Its batch is dynamic and is run as 1, which is usually harmless."
        yield Finding("dynamic-shape", "info", message, f"If the NPU refuses it: {FIXED_SHAPE_ADVICE}")
    if support.floats == "fp16" and arithmetic(file) == "float32":
        message = f"It computes in float32, which {support.name} runs as float16: about half as fast as int8."
        yield Finding("float-as-fp16", "info", message, "`deploy verify` shows whether the answers change.")
    if support.slow_per_channel and any(tensor.per_channel for tensor in file.tensors):
        message = "Its weights are quantized per channel, which can be slow on this family of NPUs."
        hint = "If it runs slowly, time a per-tensor export, and check its accuracy with `deploy eval`."
        yield Finding("per-channel-weights", "info", message, hint)
    if support.warms_up:
        message = "The first inference compiles the graph, which takes from seconds to minutes."
        hint = "It is left out of the timings" + (", and deploy caches the graph." if spec.cache_env else ".")
        yield Finding("long-warm-up", "info", message, hint)


def notes_on_bsps(file: ModelFile, spec: BackendSpec, facts: Facts) -> Iterator[Finding]:
    """Say what the model needs of a BSP, for a target whose BSP is not known."""
    family = soc_of(facts).family
    known = bsps(family)
    if spec.providers and spec.hint:
        message = f"Only some BSPs build ONNX Runtime with {' or '.join(spec.providers)}."
        yield Finding("bsp-needed", "info", message, spec.hint)
    if not known or (spec.compiler and not file.compiled_for):
        return
    first, (newest, bsp) = first_bsp_for(file, family), list(known.items())[-1]
    if first is None:
        faults = too_new_for(file, bsp.onnxruntime if file.format == "onnx" else bsp.tflite)
        message = f"Even on BSP {newest}, the newest that deploy knows, {'; '.join(faults)}."
        yield Finding("runtime-too-old", "warning", message, "Export it for an older runtime.")
    elif first != next(iter(known)):
        message = f"The runtime of BSPs before {first} is too old to load it."
        yield Finding("bsp-needed", "info", message, "Check yours with --bsp or --board.")


def cut_advice(onnx: Model, severity: Severity, facts: Facts | None = None) -> list[Finding]:
    if onnx.file.format != "onnx" or not head_cuts(onnx):
        return []
    message = (
        f"{onnx.file.path.name} joins boxes and scores in one output. Quantized whole, they share one int8 "
        "scale, and boxes in pixels then crush every score to 0. Its head must be cut first."
    )
    return [Finding("cut-head", severity, message, cut_head_hint(onnx, facts))]
