"""Puts a search's conclusion into words, with what to do next."""

from __future__ import annotations

import shlex

from npufleet.conversion.repairs.needs import needs_of
from npufleet.models import Op
from npufleet.models.checks.graph import grouped_convolutions
from npufleet.models.tflite.reader import SSD_POSTPROCESS
from npufleet.operations.bisect.parts import ModelParts
from npufleet.operations.bisect.probing import BoardProber
from npufleet.operations.bisect.search import Conclusion
from npufleet.results.boards import Facts
from npufleet.text.names import as_argument, short_tensor

_VERBS = {"wrong": "is wrong on", "crash": "crashes", "hang": "hangs", "refused": "is refused by"}
_MOST_LISTED = 8
# The repair of `convert` that removes each op.
_REPAIRS = {
    "BATCH_MATMUL": "replace-batch-matmul",
    "MTKEXT_LOGISTIC": "replace-mediatek-ops",
    SSD_POSTPROCESS: "cut-postprocess",
}
_HEAVY = ("conv", "fully_connected", "gemm", "matmul")
_LONGEST_CUT = 8

HINTS = {
    "intermittent": "Suspect the driver, the power supply or the heat: see `deploy doctor`.",
    "left-accelerator": "Send the reproducer to the vendor: it shows the fault.",
    "everywhere": "Suspect the installation and not the model: see `deploy doctor`.",
    "unexplained": "Without --layers, bisect searches by cutting.",
}


def summary(found: Conclusion, prober: BoardProber, backend: str) -> str:
    parts = prober.parts
    if not found.window:
        return _without_an_op(found, prober, backend)
    op, detail = parts.ops[found.window[-1]], prober.failed[found.window].attempt.detail
    fault = f"{_VERBS[found.outcome]} {backend}"
    if found.verdict == "everywhere":
        return f"no op is at fault, since each one that was tried alone {fault}: {detail}"
    output = short_tensor(parts.outputs_of(found.window[-1:])[0].name)
    named = f"op {op.index} of {len(parts.file.ops)}, {op.name} ({output})"
    others = [f"{parts.ops[place].index} ({parts.ops[place].name})" for place in found.window[:-1]]
    company = f"the {len(others)} ops before it" if len(others) > _MOST_LISTED else f"op {', '.join(others)}"
    if found.verdict == "left-accelerator":
        return (
            f"no op can be named: {named} left the accelerator once it was cut out. "
            f"Together with {company} it {fault}: {detail}"
        )
    return f"{named}, {fault}{f', but only together with {company}' if others else ''}: {detail}"


def _without_an_op(found: Conclusion, prober: BoardProber, backend: str) -> str:
    if found.verdict == "intermittent":
        return f"the fault comes and goes on {backend}: one and the same model passed and failed"
    if found.verdict == "drift":
        return f"no op is at fault on {backend}: the difference is rounding, which builds up along the graph"
    if found.verdict == "unexplained":
        return f"the model fails on {backend}, and no op that could be measured is wrong"
    each = ", and so does each op's" if prober.surveyed else "; its ops could not be measured singly"
    return f"no op is at fault on {backend}: the model's output agrees with the CPU's{each}"


def way_round(parts: ModelParts, place: int, facts: Facts) -> str | None:
    """The `convert` line that makes a model without this op, if there is one."""
    file, op = parts.file, parts.ops[place]
    repair = "ungroup-convolutions" if op in grouped_convolutions(file) else _REPAIRS.get(op.name)
    ends = parts.frontier(range(place)) if place else []
    if repair in needs_of(file, [facts], False).repairs:
        flags, effect = [], "does without this op"
    elif 0 < len(ends) <= _LONGEST_CUT and not any(map(_is_heavy, parts.ops[place:])):
        flags = ["--cut-at", *(tensor.name for tensor in ends)]
        effect = "ends the model ahead of it, and leaves the rest to your application"
    else:
        return None
    target = ["--target", facts.soc] if facts.soc else []
    output = file.path.with_name(f"{file.path.stem}_repaired{file.path.suffix}")
    words = ["deploy", "convert", as_argument(file.path), *flags, *target, "-o", as_argument(output)]
    return f"`{shlex.join(words)}` {effect}."


def _is_heavy(op: Op) -> bool:
    return any(word in op.name.lower() for word in _HEAVY)
