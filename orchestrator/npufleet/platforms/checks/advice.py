"""Gives each finding that `convert` can mend the line to run."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from npufleet.models import Model, ModelFile
from npufleet.models.checks.answers import head_cuts
from npufleet.models.checks.graph import arithmetic, grouped_convolutions, onnx_integer_ops
from npufleet.models.graph import producers
from npufleet.models.tflite.reader import SSD_POSTPROCESS
from npufleet.platforms import catalogue
from npufleet.platforms.availability import soc_of
from npufleet.platforms.checks.runtime import MEDIATEK_PREFIXES, too_new_for
from npufleet.platforms.op_support import op_support_of, runtime_limits
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding
from npufleet.text.names import as_argument

_PHOTOS = "photos/"
_SIGMOID = "MTKEXT_LOGISTIC"


@dataclass(frozen=True)
class _Case:
    """A finding about a model, for a target or for none."""

    finding: Finding
    model: Model
    facts: Facts | None

    @property
    def file(self) -> ModelFile:
        return self.model.file

    def line(self, ending: str, *flags: str) -> str:
        """A `convert` command in backticks. The new file lies beside the model, and its name has `ending`."""
        path = self.file.path
        source, output = as_argument(path), as_argument(path.with_name(path.stem + ending))
        image, target = self.model.layout["image"], self.facts and self.facts.soc
        if image and any(None in tensor.shape[1:] for tensor in self.file.inputs):
            flags = (*flags, "--size", f"{image['width']}x{image['height']}")
        words = ["deploy", "convert", source, *flags, *(("--target", target) if target else ()), "-o", output]
        return f"`{shlex.join(words)}`"

    def quantize(self) -> str | None:
        """The advice to make full-integer TFLite of it, if `convert` can."""
        integer = self.file.format == "tflite" and arithmetic(self.file) == "integer"
        if integer or onnx_integer_ops(self.file):
            return None
        inputs = "photos" if self.model.layout["image"] else ".npy tensors"
        line = self.line("_int8.tflite", "--calibrate", _PHOTOS)
        return f"Run {line}, where {_PHOTOS} holds {inputs} like those that it will see."

    def repair(self, *flags: str) -> str | None:
        """The advice to repair it. A float .tflite must be quantized as well, unless the target takes it."""
        floats = self.file.format == "tflite" and arithmetic(self.file) not in ("integer", None)
        if floats and not self._takes_floats():
            return self.quantize()
        return f"Run {self.line(f'_repaired.{self.file.format}', *flags)}."

    def or_else(self, advice: str | None, condition: str) -> str | None:
        """Keep the finding's own hint, for where `convert` does not suffice."""
        own = self.finding.hint
        return f"{advice} {condition} {own[0].lower()}{own[1:]}" if advice and own else advice

    def _takes_floats(self) -> bool:
        specs = [catalogue.backends()[name] for name in soc_of(self.facts).backends] if self.facts else []
        support = op_support_of(specs[0], self.facts) if specs and self.facts else None
        return support is not None and support.floats == "fp16"


def advised(findings: Iterable[Finding], model: Model, facts: Facts | None) -> list[Finding]:
    """The findings, with a `convert` line as the hint of each that it can mend."""
    if model.file.compiled_for:
        return list(findings)
    cases = (_Case(finding, model, facts) for finding in findings)
    hints = ((case.finding, _RULES.get(case.finding.code, _no_advice)(case)) for case in cases)
    return [replace(finding, hint=hint) if hint else finding for finding, hint in hints]


def cut_head_hint(model: Model, facts: Facts | None) -> str:
    """For an ONNX model that is yet to be quantized, by deploy or by a vendor's converter."""
    case = _Case(Finding("cut-head", "info", ""), model, facts)
    cut = replace(case, facts=None).line(
        "_cut.onnx", "--cut-at", *(tensor.name for tensor in head_cuts(model))
    )
    whole = case.quantize()
    return f"{whole} For another converter, {cut} only cuts it." if whole else f"Run {cut}."


def _no_advice(case: _Case) -> None:
    return None


def _other_format(case: _Case) -> str | None:
    """An ONNX file that this NPU has no backend for, or a poor one."""
    unplaced = case.file.format == "onnx" and case.facts and case.facts.npu
    advice = case.quantize() if unplaced and "TFLite" in (case.finding.hint or "") else None
    # The command takes the place of the last sentence, which asks for the same in words.
    reasons = (case.finding.hint or "").partition("Export ")[0].strip()
    return advice and f"{reasons} {advice}".strip()


def _shared_scale(case: _Case) -> str | None:
    return case.repair() if head_cuts(case.model) else None


def _mediatek_ops(case: _Case) -> str | None:
    own = {op.name for op in case.file.ops if op.custom and op.name.startswith(MEDIATEK_PREFIXES)}
    if _SIGMOID not in own or _SIGMOID not in case.finding.message:
        return None
    return case.or_else(case.repair(), "Or" if own == {_SIGMOID} else "For the other ops,")


def _custom_ops(case: _Case) -> str | None:
    return case.repair() if SSD_POSTPROCESS in case.finding.message else None


def _refused_by_compiler(case: _Case) -> str | None:
    mendable = any(name in case.finding.message for name in (_SIGMOID, SSD_POSTPROCESS))
    return case.or_else(case.repair(), "Or") if mendable else None


def _dynamic_shape(case: _Case) -> str | None:
    advice = case.repair()
    if advice and not case.model.layout["image"] and any(None in one.shape[1:] for one in case.file.inputs):
        return f"{advice} It takes the sizes from `shapes` in the YAML file beside the model."
    return advice


def _too_new(case: _Case) -> str | None:
    file = case.file
    if file.format == "tflite":
        package = case.facts.packages.get("tflite_runtime") if case.facts else None
        fixed = tuple(op for op in file.ops if op.name not in runtime_limits().tflite_plain)
        if package is None or too_new_for(replace(file, ops=fixed), package.version or ""):
            return None
    return case.or_else(case.repair(), "If an op needs the newer version,")


def _int8_activations(case: _Case) -> str | None:
    return None if onnx_integer_ops(case.file) else case.repair()


def _groups(case: _Case) -> str | None:
    return case.or_else(case.repair(), "Or,") if grouped_convolutions(case.file) else None


def _newer_ops(case: _Case) -> str | None:
    named = (f"{name} version" for name in runtime_limits().tflite_plain)
    mendable = any(words in case.finding.message for words in named)
    return case.or_else(case.repair(), "For what remains,") if mendable else None


def _float_edges(case: _Case) -> str | None:
    file, made_by = case.file, producers(case.file)
    fed = {tensor.index for tensor in file.inputs if tensor.dtype == "float32"}
    converting = {op.name for op in file.ops if op.name == "QUANTIZE" and fed.intersection(op.inputs)}
    converting |= {made_by[one.index].name for one in file.outputs if one.index in made_by} & {"DEQUANTIZE"}
    if arithmetic(file) not in ("integer", None) or not any(
        name in case.finding.message for name in converting
    ):
        return None
    return f"{case.repair()} That makes its float inputs and outputs integer. {case.finding.hint}"


_RULES: dict[str, Callable[[_Case], str | None]] = {
    **dict.fromkeys(("float-model", "dynamic-range-model", "convolutions-not-known"), _Case.quantize),
    **dict.fromkeys((codes.NPU_NOT_USED, codes.BACKEND_UNAVAILABLE), _other_format),
    **dict.fromkeys((codes.CRUSHED_SCORES, codes.COARSE_SCORES, codes.SHARED_SCALE_RISK), _shared_scale),
    codes.MEDIATEK_OPS: _mediatek_ops,
    "custom-ops": _custom_ops,
    "compile-failed": _refused_by_compiler,
    "dynamic-shape": _dynamic_shape,
    "runtime-too-old": _too_new,
    "int8-on-nnapi": _int8_activations,
    "op-limits": _groups,
    "compiler-lacks-ops": _newer_ops,
    "cpu-ops": _float_edges,
}
