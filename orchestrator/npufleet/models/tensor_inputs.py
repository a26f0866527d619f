"""What the agent must know to feed a model arrays: which sizes may vary, other names, and state."""

from __future__ import annotations

from collections.abc import Mapping

from npufleet.errors import ModelError, suggestion
from npufleet.models.graph import ModelFile, Tensor
from npufleet.results.findings import Finding
from npufleet_agent.layout import Layout, TensorSpec


def with_input_details(layout: Layout, file: ModelFile, graph: ModelFile, state: Mapping[str, str]) -> Layout:
    """`file` runs, and `graph` is its original. `state` maps inputs to the outputs with their next values."""
    own = graph if file.format == "dla" else file
    aliases = own.signature.inputs if own.signature else {}
    specs = [spec.copy() for spec in layout["inputs"]]
    for spec, tensor in zip(specs, own.inputs, strict=True):
        if axes := [] if file.compiled_for else _free_axes(layout, tensor):
            spec["dynamic"] = axes
        if tensor.index in aliases:
            spec["alias"] = aliases[tensor.index]
    for taken, given in state.items():
        spec, output = specs[_position(own, specs, taken)], _position(own, layout["outputs"], given)
        _check_alike(own, own.inputs[specs.index(spec)], own.outputs[output])
        spec["state"] = output
    detailed = layout.copy()
    detailed["inputs"] = specs
    if file.stateful or graph.stateful:
        detailed["stateful"] = True
    return detailed


def has_state(layout: Layout) -> bool:
    return layout.get("stateful", False) or any("state" in spec for spec in layout["inputs"])


def state_note(layout: Layout) -> list[Finding]:
    message = "The model keeps a state between inferences."
    hint = "Each input starts from a fresh one, unless `deploy run` is given --carry-state."
    return [Finding("stateful-model", "info", message, hint)] if has_state(layout) else []


def _free_axes(layout: Layout, tensor: Tensor) -> list[int]:
    """A decoder reads only the first of a batch, and measures in the pixels of one size of image."""
    if layout["head"] and layout["image"]:
        return []
    return [axis for axis, size in enumerate(tensor.shape) if size is None and (axis or not layout["head"])]


def _position(file: ModelFile, specs: list[TensorSpec], name: str) -> int:
    for position, spec in enumerate(specs):
        if name in (spec["name"], spec.get("alias")):
            return position
    names = [spec["name"] for spec in specs]
    hint = f"Map each input to the output with its next value. {suggestion(name, names) or ''}"
    raise ModelError(file.path, f"`state` names {name!r}, which is none of {', '.join(names)}", hint.strip())


def _check_alike(file: ModelFile, taken: Tensor, given: Tensor) -> None:
    sizes = zip(taken.shape, given.shape, strict=False)
    differ = len(taken.shape) != len(given.shape) or any(
        None not in pair and pair[0] != pair[1] for pair in sizes
    )
    if given.shape and differ:
        cause = f"`state` feeds {given.name!r} {list(given.shape)} to {taken.name!r} {list(taken.shape)}"
        raise ModelError(file.path, cause, "Pair an input with an output of the same shape.")
