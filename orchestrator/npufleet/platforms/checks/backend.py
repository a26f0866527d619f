"""What will go wrong when one backend of one board runs a model. It runs no compiler, so it is quick.

An error means that the model will not run there, or that its answers are wrong; `blocks` tells which.
"""

from __future__ import annotations

from collections.abc import Iterator

from npufleet.models import Model, ModelFile
from npufleet.models.checks.answers import check_answers, joined_outputs
from npufleet.models.checks.graph import layers_by_arithmetic, listed, operands, size_bytes
from npufleet.models.checks.stamp import read_stamp
from npufleet.platforms.availability import soc_of
from npufleet.platforms.catalogue import BackendSpec, compilers, npu_name
from npufleet.platforms.checks.ops import check_whole_graph
from npufleet.platforms.checks.runtime import check_kernels, check_runtime
from npufleet.platforms.op_support import OpSupport, bsps, op_support_of, version
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding

_FULL_INTEGER_ADVICE = (
    "Use a calibrated full-integer export. Ultralytics writes one with `yolo export format=litert "
    "quantize=8 data=YOUR.yaml`; its older versions name it *_full_integer_quant.tflite."
)
FIXED_SHAPE_ADVICE = "Export it with a fixed shape and a batch of 1."


def check_model(model: Model, spec: BackendSpec, facts: Facts) -> list[Finding]:
    """Check a model against one backend of one board.

    `model.file` is what the backend gets, or what will be compiled for it. Omits `model.findings`.
    """
    file, support = model.file, op_support_of(spec, facts)
    findings = check_answers(model)
    if file.compiled_for:
        findings += _compiled(file, spec, facts)
    elif support:
        findings += _arithmetic(file, support, spec)
        findings += _shapes(file, support, spec)
        findings += _large_tensors(file, support)
        findings += _provider_limits(file, support)
    if support and support.whole_graph:
        findings += () if file.compiled_for else check_whole_graph(file, support)
    elif spec.accelerator is not None:
        findings += check_kernels(file, support)
    # A compiler fuses most ops away, so only its output shows what the interpreter must know.
    if file.compiled_for or not spec.compiler:
        findings += check_runtime(file, spec, facts)
    return [*findings, *shared_scale_risk(model, findings), *_memory(model, facts)]


def blocks(finding: Finding) -> bool:
    """Whether the model cannot run on the backend. Any other error lets it run, and give wrong answers."""
    return finding.severity == "error" and finding.code not in (codes.CRUSHED_SCORES, codes.CLIPPED_BOXES)


def wrong_npu(message: str) -> Finding:
    """The error for a model that was compiled for another NPU than the board's."""
    hint = "Give the uncompiled model, which deploy compiles for each board."
    return Finding("wrong-npu", "error", message, hint)


def full_integer_advice(file: ModelFile) -> str:
    if file.format == "onnx":
        return "Quantize it with calibration (onnxruntime's quantize_static), or use full-integer TFLite."
    return _FULL_INTEGER_ADVICE


def shared_scale_risk(model: Model, findings: list[Finding]) -> list[Finding]:
    """Warn that the usual fix for MediaTek's ops can give a model that detects nothing."""
    advised = any(finding.code == codes.MEDIATEK_OPS for finding in findings)
    if not advised or not (
        joined_outputs(model) or any(op.name == "MTKEXT_LOGISTIC" for op in model.file.ops)
    ):
        return []
    return [
        Finding(
            codes.SHARED_SCALE_RISK,
            "warning",
            "With builtin ops alone, a detector or pose model may compile and then find nobody: "
            "boxes in pixels and scores of 0..1 share one int8 scale in its joined output.",
            "Cut the head at its last convolutions before converting. `deploy inspect` names the tensors, "
            "given the ONNX file itself or as --source.",
        )
    ]


def _compiled(file: ModelFile, spec: BackendSpec, facts: Facts) -> Iterator[Finding]:
    stamp = read_stamp(file)
    if stamp is None or file.compiled_for is None or spec.accelerator is None:
        return
    if spec.compiler is None or compilers()[spec.compiler].makes != file.compiled_for:
        where = "the CPU" if spec.accelerator == "cpu" else f"the backend {spec.id}"
        yield wrong_npu(f"It is compiled for {npu_name(file.compiled_for)}, so {where} cannot run it.")
        return
    wanted = soc_of(facts).compiler_target
    if wanted and stamp.target and stamp.target != wanted:
        message = f"{stamp.compiler} compiled it for {stamp.target}; the {facts.soc_name} needs {wanted}."
        yield wrong_npu(message)
        return
    bsp = bsps(soc_of(facts).family).get(facts.bsp or "")
    if bsp and bsp.neutron and stamp.version and version(stamp.version, 2) != version(bsp.neutron, 2):
        yield Finding(
            "compiler-mismatch",
            "warning",
            f"{stamp.compiler} {stamp.version} compiled it, but BSP {facts.bsp} has Neutron {bsp.neutron}.",
            "Unless you updated the driver and firmware, convert it with the SDK that matches the BSP.",
        )


def _arithmetic(file: ModelFile, support: OpSupport, spec: BackendSpec) -> Iterator[Finding]:
    layers = layers_by_arithmetic(file)
    total, integer = sum(map(len, layers.values())), len(layers.get("integer", ()))
    hybrid = layers.get("dynamic-range", [])
    floats = [*layers.get("float32", ()), *layers.get("float16", ())]
    advice = full_integer_advice(file)
    # Dynamic-range converters leave small layers in float.
    if len(hybrid) > integer or (hybrid and not floats):
        refused = support.dynamic_range == "refused"
        what = "It has" if not integer else f"{len(hybrid)} of its {total} layers have"
        outcome = f"{support.name} does not take them" if refused else f"{support.name} may not take them"
        message = f"{what} int8 weights but float activations (dynamic range), and {outcome}."
        yield Finding(
            codes.DYNAMIC_RANGE_MODEL, "error" if refused and not integer else "warning", message, advice
        )
    elif floats and support.floats != "fp16" and spec.accelerator == "npu":
        refused = support.floats == "refused"
        what = "It computes in float" if not integer else f"{listed(floats)} compute in float"
        outcome = "runs integers only" if refused else "is fast with integers only"
        message = f"{what}, and {support.name} {outcome}."
        yield Finding("float-model", "error" if refused and not integer else "warning", message, advice)


def _shapes(file: ModelFile, support: OpSupport, spec: BackendSpec) -> Iterator[Finding]:
    """Report inputs with no fixed size. TFLite stores a batch of 1 beside a dynamic one, and runs that."""
    for tensor in file.inputs:
        if None in (tensor.shape if file.format == "onnx" else tensor.shape[1:]):
            outcome = "compiles fixed shapes only" if spec.compiler else "may leave the model to the CPU"
            message = f"The input {tensor.name!r} has no fixed size, and {support.name} {outcome}."
            yield Finding(
                "dynamic-shape", "error" if spec.compiler else "warning", message, FIXED_SHAPE_ADVICE
            )


def _large_tensors(file: ModelFile, support: OpSupport) -> Iterator[Finding]:
    if support.large_tensor_bytes is None:
        return
    largest = max((one for one in file.tensors if not one.constant), key=size_bytes, default=None)
    if largest and size_bytes(largest) >= support.large_tensor_bytes:
        message = (
            f"Its largest tensor, {largest.name!r}, takes {size_bytes(largest) / 1e6:.0f} MB; "
            "tensors of that size have exhausted this NPU's memory."
        )
        yield Finding("large-tensor", "warning", message, "Shrink the input, or quantize the model.")


def _provider_limits(file: ModelFile, support: OpSupport) -> Iterator[Finding]:
    if support.wants_uint8 and any(
        tensor.dtype == "int8" and tensor.scale and not tensor.constant for tensor in file.tensors
    ):
        message = f"Its activations are int8, and {support.name} has been seen to take uint8 models only."
        yield Finding("int8-on-nnapi", "warning", message, "Quantize it with activation_type=QUInt8.")
    if support.doubts_convolutions and any("Conv" in op.name and operands(file, op) for op in file.ops):
        message = (
            f"Whether {support.name} takes convolutions is not known: "
            "it is made for the matrix multiplications of language models."
        )
        yield Finding("convolutions-not-known", "warning", message, "Export it as full-integer TFLite.")


def _memory(model: Model, facts: Facts) -> Iterator[Finding]:
    """Warn if the weights and the largest tensor, which any runtime holds at once, crowd the memory."""
    graph = model.file
    least = graph.size + max((size_bytes(one) for one in graph.tensors if not one.constant), default=0)
    if facts.memory_bytes and least > facts.memory_bytes / 2:
        message = (
            f"It needs at least {least / 1e6:.0f} MB, and the board has {facts.memory_bytes / 1e6:.0f} MB."
        )
        yield Finding("low-memory", "warning", message, "Shrink the input, or quantize the model.")
