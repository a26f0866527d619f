"""Whether a board's TFLite or ONNX Runtime is new enough for a model, and has kernels for its ops."""

from __future__ import annotations

from collections.abc import Iterator

from npufleet.models import ModelFile, Op
from npufleet.models.checks.graph import layers_by_arithmetic, listed
from npufleet.models.checks.stamp import COMPILED_OPS
from npufleet.platforms.availability import soc_of, working_runtimes
from npufleet.platforms.catalogue import BackendSpec
from npufleet.platforms.op_support import OpSupport, bsps, runtime_limits, version
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding

MEDIATEK_PREFIXES = ("MTKEXT_", "MTK_")
MEDIATEK_ADVICE = "Convert it again with mtk_converter's tflite_op_export_spec='builtin_ignore_version'."

_TFLITE_CUSTOM_KERNELS = ("TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify")


def check_runtime(file: ModelFile, spec: BackendSpec, facts: Facts) -> list[Finding]:
    """Check that the runtime is new enough. LiteRT is newer than any op in our table, so is not judged."""
    working = working_runtimes(spec, facts) if file.format != "dla" else []
    # On the CPU each package is tried in turn; a delegate gets the first.
    name = next(reversed(working if spec.accelerator == "cpu" else working[:1]), None)
    if name not in ("tflite_runtime", "onnxruntime"):
        return []
    installed = facts.packages[name].version or ""
    return [
        Finding("runtime-too-old", "error", f"{fault}.", _advice(file, soc_of(facts).family, installed))
        for fault in too_new_for(file, installed)
    ]


def too_new_for(file: ModelFile, installed: str) -> list[str]:
    """What this version of the file's runtime cannot load. Empty too if the version is not known."""
    if not version(installed):
        return []
    return list(_too_new_onnx(file, installed) if file.format == "onnx" else _too_new_tflite(file, installed))


def first_bsp_for(file: ModelFile, family: str) -> str | None:
    """The oldest BSP whose runtime is not known to refuse the file."""
    for name, bsp in bsps(family).items():
        if not too_new_for(file, bsp.onnxruntime if file.format == "onnx" else bsp.tflite):
            return name
    return None


def _advice(file: ModelFile, family: str, installed: str) -> str:
    advice = (
        f"Convert it with TensorFlow {'.'.join(map(str, version(installed, 2)))} or older, as full-integer"
    )
    if file.format == "onnx":
        limits = runtime_limits().onnxruntime[".".join(map(str, version(installed, 2)))]
        advice = f"Export it with opset {limits.opset} or lower, and an ir_version of {limits.ir} or lower"
    bsp = first_bsp_for(file, family)
    return f"{advice}, or update the BSP{f' to {bsp} or later' if bsp else ''}."


def _too_new_onnx(file: ModelFile, installed: str) -> Iterator[str]:
    limits = runtime_limits().onnxruntime.get(".".join(map(str, version(installed, 2))))
    if limits is None:
        return
    uses = (
        ("opset", file.opsets.get("ai.onnx", 0), limits.opset),
        ("IR version", file.ir_version or 0, limits.ir),
    )
    for what, used, limit in uses:
        if used > limit:
            yield f"ONNX Runtime {installed} supports up to {what} {limit}; the model uses {used}"


def _too_new_tflite(file: ModelFile, installed: str) -> Iterator[str]:
    """Find ops too new for TFLite. The file's `min_runtime_version` is too often wrong or absent."""
    limits, release = runtime_limits(), version(installed, 2)
    needs: dict[str, str] = {}
    for name, used in sorted({(op.name, op.version) for op in file.ops if not op.custom}):
        entry = "BUILTIN" if name.startswith("BUILTIN_") else name
        for since, added in limits.tflite.items():
            if version(since) > release and used >= added.get(entry, used + 1):
                needs[f"{name} v{used}"] = since
    if needs:
        ops = ", ".join(f"{op} (from {since})" for op, since in needs.items())
        yield f"TFLite {installed} is too old for {ops}"
    failing = {name for name, last in limits.tflite_dynamic_range.items() if release <= version(last)}
    if any(op.name in failing for op in file.ops) and (
        hybrid := [op for op in layers_by_arithmetic(file).get("dynamic-range", ()) if op.name in failing]
    ):
        yield f"TFLite {installed} cannot run {listed(hybrid)} with int8 weights and float activations"


def without_kernels(file: ModelFile) -> list[Op]:
    """The custom ops that TFLite itself cannot run, apart from those that stand for a compiled graph."""
    known = (*_TFLITE_CUSTOM_KERNELS, *COMPILED_OPS)
    return [op for op in file.ops if op.custom and op.name not in known] if file.format == "tflite" else []


def check_kernels(file: ModelFile, support: OpSupport | None) -> Iterator[Finding]:
    """Check that TFLite's interpreter has a CPU kernel for each op that no delegate takes."""
    ops = [op for op in without_kernels(file) if op.name not in (support.custom_ops if support else ())]
    if mediatek := [op for op in ops if op.name.startswith(MEDIATEK_PREFIXES)]:
        message = f"TFLite has no kernel for MediaTek's {listed(mediatek)}"
        if support and support.mediatek_ops:
            message += f", and whether {support.name} takes them is not known."
            yield Finding(codes.MEDIATEK_OPS, "warning", message, MEDIATEK_ADVICE)
        else:
            yield Finding(codes.MEDIATEK_OPS, "error", f"{message}.", MEDIATEK_ADVICE)
    if flex := [op for op in ops if op.name.startswith("Flex")]:
        message = f"{listed(flex)} need the whole of TensorFlow, which a board's Python runtime lacks."
        yield Finding(
            "flex-ops", "error", message, "Convert it with TFLITE_BUILTINS alone, without SELECT_TF_OPS."
        )
    if others := [op for op in ops if not op.name.startswith((*MEDIATEK_PREFIXES, "Flex"))]:
        message = f"TFLite has no kernel for {listed(others)}, so the model loads only if a delegate has one."
        hint = "Export it with builtin ops only. If it was compiled for another accelerator, use its source."
        yield Finding("custom-ops", "warning", message, hint)
