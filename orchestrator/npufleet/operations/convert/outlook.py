"""What a target will make of a model, before and after its conversion."""

from __future__ import annotations

from npufleet.inference.choice import first_choice
from npufleet.models import Model
from npufleet.operations.inspect import supposed_backends
from npufleet.platforms.checks.backend import blocks, check_model
from npufleet.platforms.checks.forecast import forecast
from npufleet.platforms.op_support import op_support_of
from npufleet.platforms.plan import AUTO
from npufleet.results.boards import Facts
from npufleet.results.conversion import Outlook
from npufleet.results.records import Backend


def outlook(model: Model, facts: Facts) -> Outlook:
    """Check it on the backend that `auto` would try first. It may run vela."""
    kind = model.file.format
    spec, findings = first_choice(supposed_backends(facts, kind), facts, AUTO, kind)
    assert spec, "the CPU answers to auto"
    findings += check_model(model, spec, facts)
    placement = None
    if not any(map(blocks, findings)):
        placement, placed = forecast(model.file, spec, facts)
        findings += placed
    return Outlook(
        backend=Backend(spec.id, None, spec.accelerator, None),
        forecast=placement,
        findings=tuple(finding for finding in findings if finding.severity != "info"),
    )


def takes_floats(facts: Facts) -> bool:
    """Whether float TFLite suits the target's best backend."""
    support = op_support_of(supposed_backends(facts, "tflite")[0], facts)
    return support is None or support.floats == "fp16"
