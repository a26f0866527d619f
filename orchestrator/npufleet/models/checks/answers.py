"""Faults that a model has on any board, and on the CPU too, so that no comparison finds them."""

from __future__ import annotations

from collections.abc import Iterator

from npufleet.models.checks.graph import last_convolutions, listed
from npufleet.models.families.tracing import real_range
from npufleet.models.graph import RESHAPING_OPS, ModelFile, Tensor, downstream, producers
from npufleet.models.model import Model
from npufleet.models.preprocessing import can_hold
from npufleet.models.scaling import distance, span, trace_input
from npufleet.results import codes
from npufleet.results.findings import Finding
from npufleet_agent.layout import head_of

CRUSHED_SCORES = "crushed-scores"

# A healthy export has steps near 1/256. Past the second limit a score has fewer than ten values.
_COARSE_STEP, _CRUSHED_STEP = 0.02, 0.1
_SIGMOIDS = {"logistic", "mtkext_logistic", "sigmoid", "qlinearsigmoid"}
# These pass on values of their first input unchanged.
_MOVING = RESHAPING_OPS | {"slice", "strided_slice", "split_v", "pad", "padv2", "reduce_max", "reducemax"}
_MOVING |= {"gather", "gather_nd", "gathernd", "gatherelements"}
_JOINING = {"concat", "concatenation", "pack", "split"}
_OFFSET_KINDS = ("yolox", "nanodet", "fastestdet")
_CHOOSING = {"topk", "topk_v2"}


def check_answers(model: Model) -> list[Finding]:
    return [*_score_steps(model), *_clipped_boxes(model), *_scaled_twice(model)]


def _score_step(model: Model) -> float | None:
    """The coarsest quantization that a score passes on its way out, if any."""
    graph = model.source or model.file
    steps = [
        *_steps_after_sigmoids(graph),
        *(form.scale for form in _forms_of_joined_outputs(model) if form.scale),
    ]
    return max(steps, default=None)


def joined_outputs(model: Model) -> list[int]:
    """The outputs that hold both boxes and finished scores. Logits may span a wide range without harm."""
    head = head_of(model.layout)
    levels = [] if head.get("logits") else [level["parts"] for level in head.get("levels", ())]
    return [
        parts["scores"]["output"]
        for parts in levels
        if "scores" in parts and "boxes" in parts and parts["scores"]["output"] == parts["boxes"]["output"]
    ]


def head_cuts(model: Model) -> list[Tensor]:
    """The tensors at which to cut a model, so that boxes and scores get scales of their own."""
    file, joined = model.file, dict.fromkeys(joined_outputs(model))
    if model.cuts and not file.compiled_for:
        return list(model.cuts)
    if file.compiled_for or not joined:
        return []
    cuts = [tensor for index in joined for tensor in last_convolutions(file, file.outputs[index])]
    # Arithmetic on a convolution's own output, as YOLOv7's learnt factors, is not in deploy's decoders.
    ends = {tensor.index for tensor in cuts}
    if any(op.name.lower() in ("add", "mul") and ends.intersection(op.inputs) for op in file.ops):
        return []
    head = downstream(file, ends)
    prototypes = head_of(model.layout).get("prototypes")
    others = [
        tensor
        for index, tensor in enumerate(file.outputs)
        if tensor.index not in head or (prototypes and prototypes["output"] == index)
    ]
    return [*cuts, *others] if cuts else []


def _score_steps(model: Model) -> Iterator[Finding]:
    step = _score_step(model)
    if step is None or step <= _COARSE_STEP:
        return
    hint = (
        "Export it with boxes in 0..1 and no NMS, or with separate outputs for boxes and scores. "
        "For an ONNX source, `deploy inspect` names the tensors at which to cut its head."
    )
    cause = f"Scores share a quantization scale with larger values, so they move in steps of {step:.3g}"
    if step > _CRUSHED_STEP:
        yield Finding(CRUSHED_SCORES, "error", f"{cause}. The answers are wrong, on the CPU too.", hint)
    else:
        message = f"{cause}, where 0.004 is usual. Expect tied scores and coarse boxes."
        yield Finding("coarse-scores", "warning", message, hint)


def _clipped_boxes(model: Model) -> Iterator[Finding]:
    """Some converters give a whole output the range of its sigmoids, which cannot hold a box's offsets."""
    head = head_of(model.layout)
    if head.get("kind") not in _OFFSET_KINDS or head.get("decoded", False) is not False:
        return
    ranges = filter(None, map(real_range, _forms_of_joined_outputs(model)))
    if narrow := next((held for held in ranges if held[0] > -0.05 and held[1] < 1.05), None):
        message = (
            f"The boxes' offsets share the scores' range, {narrow[0]:.2g} to {narrow[1]:.2g}. "
            "The boxes are wrong, on the CPU too."
        )
        hint = "Quantize the float model again, with its head cut at the last convolutions."
        yield Finding(codes.CLIPPED_BOXES, "error", message, hint)


def _forms_of_joined_outputs(model: Model) -> Iterator[Tensor]:
    """Each output that holds boxes and scores, and what it was before it was last reshaped or retyped."""
    file = model.file if model.file.outputs else model.source
    if file is None:
        return
    made_by = producers(file)
    for index in joined_outputs(model):
        tensor: Tensor | None = file.outputs[index]
        seen = set()
        while tensor and tensor.index not in seen:
            seen.add(tensor.index)
            yield tensor
            op = made_by.get(tensor.index)
            tensor = (
                file.tensors[op.inputs[0]] if op and op.inputs and op.name.lower() in RESHAPING_OPS else None
            )


def _steps_after_sigmoids(graph: ModelFile) -> Iterator[float]:
    """Follows each sigmoid's values forward, which also finds a shared scale that float ops hide later."""
    coarsest: dict[int, float] = {}
    for op in graph.ops:
        name = op.name.lower()
        carried = op.inputs if name in _JOINING else op.inputs[:1] if name in _MOVING | _CHOOSING else ()
        steps = [coarsest[tensor] for tensor in carried if tensor in coarsest]
        if steps or name in _SIGMOIDS:
            for tensor in op.outputs[:1] if name in _CHOOSING else op.outputs:
                coarsest[tensor] = max([*steps, graph.tensors[tensor].scale or 0.0])
    yield from filter(None, (coarsest.get(output.index) for output in graph.outputs))


def _scaled_twice(model: Model) -> Iterator[Finding]:
    """Compare what the graph's own normalising is made for with what it is given."""
    image, graph = model.layout.get("image"), model.source
    if not (image and graph and graph.inputs):
        return
    path, given = trace_input(graph), (image["mean"], image["std"])
    expected = path.expected_scaling()
    if expected is None or distance(span(given), span(expected)) < 0.2:
        return
    wanted, fed, result = (
        f"{low:.3g} to {high:.3g}" for low, high in (span(expected), span(given), path.result(given))
    )
    message = (
        f"The model normalises values of {wanted} itself, with {listed(path.ops)}, "
        f"but is given {fed}. Its first layer then gets {result}."
    )
    flags = f"--mean {expected[0][0]:g} --std {expected[1][0]:g}"
    hint = f"If the model does all the normalising, pass {flags}."
    if not can_hold(path.held, expected):
        hint = f"Its input was calibrated on the wrong range. Quantize it again, with values of {wanted}."
    yield Finding(codes.SCALED_TWICE, "warning", message, hint)
