"""Builds the layout: all that the agent needs to feed a model and read its answer, as plain JSON."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from npufleet.errors import ModelError, suggestion
from npufleet.models.families import RAW, possible_families, recognise
from npufleet.models.families.base import Clues, Conventions, Guess, Head, ParameterError
from npufleet.models.families.ssd.postprocessed import with_known_shape
from npufleet.models.families.tracing import Output, traced
from npufleet.models.graph import NUMBER_TYPES, ModelFile, Shape, Tensor
from npufleet.models.onnx.reader import tensor_shapes
from npufleet.models.preprocessing import ImageInput, describe_image, image_input, without_impossible_scaling
from npufleet.results.findings import Finding
from npufleet_agent.layout import HeadSpec, Layout, TensorSpec

LAYOUT_FORMAT = 1
# A dynamic input is given this size for recognition, and then its family's.
_FIRST_SIDE = Conventions().side


@dataclass(frozen=True)
class Recognition:
    layout: Layout
    head: Head
    findings: list[Finding]


def build_layout(
    file: ModelFile, graph: ModelFile, stated: Mapping[str, Any], given: Mapping[str, Any], label_count: int
) -> Recognition:
    """`file` runs; `graph` is its original. The user's `given` must fit, an exporter's `stated` need not."""
    own = graph if file.format == "dla" else file
    image = image_input(own.inputs)
    settings = {**(without_impossible_scaling(image, stated) if image else stated), **given}
    op_names = frozenset(op.name.lower() for op in graph.ops)

    def recognised_at(side: int) -> tuple[list[Shape], Clues, Head]:
        size = _size(file, image, settings, given, side)
        inputs, outputs = _tensors(own, graph, image, size, settings)
        clues = Clues(outputs, size, settings, label_count, op_names, bool(image and image.channels_first))
        return inputs, clues, _head(file, clues, given)

    inputs, clues, head = recognised_at(_FIRST_SIDE)
    sizeless = image and None in (image.width, image.height) and "size" not in settings
    if sizeless and head.conventions.side != _FIRST_SIDE:
        # Grids and priors follow the size, so the head is read again.
        inputs, clues, head = recognised_at(head.conventions.side)
    size, outputs = clues.size, clues.outputs
    findings = list(map(_guessed, head.guesses))
    if sizeless and size:
        message = f"The input has no fixed size; guessed {size[0]}x{size[1]}."
        findings.append(Finding("guessed-size", "info", message, "Pass --size to choose another."))
    description = None
    if image and size:
        description, guesses = describe_image(image, size, head, graph, settings)
        findings += guesses
    else:
        findings += _dynamic_inputs(own.inputs, inputs, settings) + _unfeedable(own.inputs)
    if head is RAW and settings.get("task") != "raw":
        message = "The outputs are of no known family, so they are returned as tensors."
        findings.append(Finding("unrecognised-layout", "info", message, _families_hint(clues)))
    layout: Layout = {
        "format": LAYOUT_FORMAT,
        "task": head.task,
        "family": head.family,
        "inputs": [_spec(tensor, shape) for tensor, shape in zip(own.inputs, inputs, strict=True)],
        "outputs": [_spec(output.tensor, output.shape) for output in outputs],
        "image": description,
        "head": _head_spec(head, settings) if head.decoding else None,
    }
    return Recognition(layout, head, findings)


def _guessed(guess: Guess) -> Finding:
    return Finding(
        "guessed-layout", "info" if guess.confirmed else "warning", f"Guessed that {guess.what}.", guess.hint
    )


def _spec(tensor: Tensor, shape: Shape) -> TensorSpec:
    return TensorSpec(
        name=tensor.name,
        shape=list(shape),
        dtype=tensor.dtype,
        scale=tensor.scale,
        zero_point=tensor.zero_point,
    )


def _head_spec(head: Head, settings: Mapping[str, Any]) -> HeadSpec:
    spec: HeadSpec = {**head.decoding, "classes": head.classes}
    for key in ("conf", "iou", "max_detections", "class_agnostic"):
        if key in settings:
            spec[key] = settings[key]
    if head.conventions.padding != Conventions.padding:
        spec["padding"] = head.conventions.padding
    if not head.conventions.centred:
        spec["centred"] = False
    return spec


def _head(file: ModelFile, clues: Clues, given: Mapping[str, Any]) -> Head:
    if not clues.outputs:
        return RAW
    try:
        head = recognise(clues)
        if head or not clues.told:
            return head or RAW
        head = recognise(replace(clues, settings={k: v for k, v in clues.settings.items() if k != "task"}))
    except ParameterError as fault:
        raise ModelError(file.path, fault.cause, fault.hint) from None
    shapes = ", ".join(str(list(output.shape)) for output in clues.outputs)
    if head is None and clues.family:
        cause = f"its outputs ({shapes}) do not fit the family {clues.family}"
        raise ModelError(file.path, cause, _families_hint(clues))
    if "task" in given:
        hint = f"They fit the task {head.task}; leave the task out." if head else "Use the task raw."
        raise ModelError(file.path, f"its outputs ({shapes}) do not fit the task {given['task']}", hint)
    return head or RAW


def _families_hint(clues: Clues) -> str:
    flags = [f"--family {family}" for family in possible_families(clues)] if clues.outputs else []
    if not flags:
        return "No family has such outputs. `--raw` saves the tensors."
    return f"Their shapes would fit {', '.join(flags)}. Pass the one that the model is."


def _size(
    file: ModelFile,
    image: ImageInput | None,
    settings: Mapping[str, Any],
    given: Mapping[str, Any],
    side: int,
) -> tuple[int, int] | None:
    if image is None:
        return None
    width, height = settings.get("size", (side, side))
    size = image.width or width, image.height or height
    if "size" in given and size != (width, height):
        cause = f"its input is fixed at {image.width or 'any'}x{image.height or 'any'}, not {width}x{height}"
        raise ModelError(file.path, cause, "Leave the size out, or export the model at that size.")
    return size


def _tensors(
    own: ModelFile,
    graph: ModelFile,
    image: ImageInput | None,
    size: tuple[int, int] | None,
    settings: Mapping[str, Any],
) -> tuple[list[Shape], list[Output]]:
    inputs: list[Shape] = (
        [image.shape(size)] if image and size else _input_shapes(own, settings.get("shapes", {}))
    )
    outputs = [
        with_known_shape(traced(graph, index, tensor, original))
        for index, (tensor, original) in enumerate(zip(own.outputs, _originals(own, graph), strict=True))
    ]
    # Inference reads the file again, so it is kept for the outputs that recognition cannot do without.
    if own.format == "onnx" and image and any(map(_is_vague, outputs)):
        inferred = tensor_shapes(own, inputs)
        outputs = [replace(output, shape=inferred.get(output.name) or output.shape) for output in outputs]
    return inputs, outputs


def _is_vague(output: Output) -> bool:
    """One unknown size is harmless in finished boxes, but offsets need their grids."""
    on_grids = output.head.only_rearranges or "exp" in output.head.names
    return not output.shape or output.shape[1:].count(None) > (0 if on_grids else 1)


def _input_shapes(file: ModelFile, chosen: Mapping[str, Sequence[int]]) -> list[Shape]:
    declared = {tensor.name: tensor.shape for tensor in file.inputs}
    for name, shape in chosen.items():
        if name not in declared:
            hint = suggestion(name, declared) or f"Its inputs are {', '.join(declared)}."
            raise ModelError(file.path, f"`shapes` names {name!r}, which is not an input", hint)
        own = declared[name]
        if len(own) != len(shape) or any(
            fixed not in (None, size) for fixed, size in zip(own, shape, strict=True)
        ):
            hint = "Change only its dynamic sizes in `shapes`."
            raise ModelError(file.path, f"the input {name!r} is {list(own)}, not {list(shape)}", hint)
    return [tuple(chosen.get(one.name, [size or 1 for size in one.shape])) for one in file.inputs]


def _dynamic_inputs(
    tensors: Sequence[Tensor], shapes: Sequence[Shape], settings: Mapping[str, Any]
) -> list[Finding]:
    hint = "An array that you give sets it. Without one, set `shapes` in a YAML file beside the model."
    return [
        Finding(
            "guessed-size",
            "info",
            f"The input {tensor.name!r} has no fixed size; guessed {list(shape)}.",
            hint,
        )
        for tensor, shape in zip(tensors, shapes, strict=True)
        if None in tensor.shape[1:] and tensor.name not in settings.get("shapes", {})
    ]


def _unfeedable(tensors: Sequence[Tensor]) -> list[Finding]:
    hint = "Export the model with inputs of plain numbers."
    return [
        Finding("input-type", "error", f"The input {tensor.name!r} has the type {tensor.dtype}.", hint)
        for tensor in tensors
        if tensor.dtype not in NUMBER_TYPES
    ]


def _originals(own: ModelFile, graph: ModelFile) -> list[Tensor]:
    """For each output, the same one in the original graph. Compilers may rename and reorder them."""
    if own is graph:
        return list(own.outputs)
    unmatched, originals = list(graph.outputs), []
    for tensor in own.outputs:
        alike = [other for other in unmatched if _same_shape(tensor.shape, other.shape)]
        if not alike:
            break
        originals.append(next((other for other in alike if other.name == tensor.name), alike[0]))
        unmatched.remove(originals[-1])
    same_inputs = len(own.inputs) == len(graph.inputs) and all(
        _same_shape(one.shape, other.shape) for one, other in zip(own.inputs, graph.inputs, strict=True)
    )
    if unmatched or len(originals) != len(own.outputs) or not same_inputs:
        cause = f"was not compiled from {graph.path}: their inputs or outputs differ"
        raise ModelError(own.path, cause, "Name the file that was given to the compiler as the source.")
    return originals


def _same_shape(one: Shape, other: Shape) -> bool:
    if not one or not other:
        return True
    return len(one) == len(other) and all(None in (a, b) or a == b for a, b in zip(one, other, strict=True))
