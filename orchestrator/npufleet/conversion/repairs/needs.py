"""Which repairs a model's targets need, from the tables of accelerators and BSPs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from npufleet.models import ModelFile
from npufleet.platforms import catalogue
from npufleet.platforms.availability import soc_of
from npufleet.platforms.checks.runtime import too_new_for
from npufleet.platforms.op_support import bsps, op_support_of, version
from npufleet.results.boards import Facts

# These find for themselves whether the model or the user calls for them.
_ALWAYS = ("cut-at", "cut-head", "replace-mediatek-ops")
_BEFORE_QUANTIZING = ("widen-float16", "fix-shapes", "split-output", "cut-postprocess")
# One grouped convolution raises the version of every CONV_2D in the file.
_FOR_OLD_RUNTIMES = ("ungroup-convolutions", "lower-versions")


@dataclass(frozen=True)
class Needs:
    """`repairs` are codes. `runtime` is the oldest version of the file's runtime that a target may have."""

    repairs: frozenset[str]
    runtime: str | None = None
    quantizing: bool = False


def needs_of(file: ModelFile, targets: Sequence[Facts], quantizing: bool) -> Needs:
    if quantizing:
        return Needs(frozenset((*_ALWAYS, *_BEFORE_QUANTIZING)), quantizing=True)
    targets = targets or [Facts(soc=soc.id, npu=soc.npu) for soc in catalogue.socs().values() if soc.npu]
    repairs = {*_ALWAYS, *(code for facts in targets for code in _of_accelerator(file, facts))}
    runtime = min(filter(version, (_runtime(file, facts) for facts in targets)), key=version, default=None)
    if runtime and too_new_for(file, runtime):
        repairs.update(_FOR_OLD_RUNTIMES)
    return Needs(frozenset(repairs), runtime)


def _of_accelerator(file: ModelFile, facts: Facts) -> tuple[str, ...]:
    """Those of the backend that `auto` would try first. Where the BSP is not known, that may be any."""
    lacked = {offer.name for offer in facts.backends if not offer.available}
    specs = [catalogue.backends()[name] for name in soc_of(facts).backends]
    fitting = sorted(
        (spec for spec in specs if spec.format == file.format), key=lambda spec: spec.id in lacked
    )
    supports = [op_support_of(spec, facts) for spec in (fitting[:1] if facts.packages else fitting)]
    return tuple(code for support in supports if support for code in support.repairs)


def _runtime(file: ModelFile, facts: Facts) -> str | None:
    """The board's own; where its BSP is not known either, that of the oldest BSP."""
    if facts.packages:
        package = facts.packages.get("onnxruntime" if file.format == "onnx" else "tflite_runtime")
        return package.version if package else None
    oldest = next(iter(bsps(soc_of(facts).family).values()), None)
    if oldest is None:
        return None
    return oldest.onnxruntime if file.format == "onnx" else oldest.tflite
