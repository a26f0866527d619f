"""Fits a request to the inputs that it will be given, before any board is touched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from npufleet.inference.inputs import Input, read_input
from npufleet.inference.request import ModelRequest
from npufleet.models import Model
from npufleet.results import codes

_ABOUT_PHOTOS = (codes.GUESSED_PREPROCESSING, codes.INPUT_RANGE)


def for_inputs(request: ModelRequest, inputs: Sequence[Input]) -> ModelRequest:
    """The first input warms the model up and, if all are arrays, gives its dynamic inputs their shapes."""
    if not inputs:
        return request
    request = replace(request, first_input=inputs[0])
    if not all(item.is_array for item in inputs):
        return request
    variants = {soc: _for_arrays(variant, inputs[0]) for soc, variant in request.variants.items()}
    return replace(request, model=request.model and _for_arrays(request.model, inputs[0]), variants=variants)


def _for_arrays(model: Model, first: Input) -> Model:
    if settings := _shape_settings(model, first):
        model = model.reloaded(settings)
    return replace(model, findings=tuple(one for one in model.findings if one.code not in _ABOUT_PHOTOS))


def _shape_settings(model: Model, first: Input) -> dict[str, Any]:
    """Empty if no size is dynamic, or if the input does not fit. It then fails later, alone."""
    if model.file.compiled_for or not any(None in tensor.shape for tensor in model.file.inputs):
        return {}
    from npufleet_agent.vision import InputError
    from npufleet_agent.vision.arrays import read_arrays

    image, data = model.layout["image"], read_input(first)
    specs = [spec.copy() for spec in model.layout["inputs"]]
    if image:
        specs[0]["dynamic"] = [axis for axis, size in enumerate(model.file.inputs[0].shape) if size is None]
    try:
        arrays = read_arrays(data, first.path, specs) if isinstance(data, bytes) else ()
    except InputError:
        return {}
    if not (image and arrays):
        shapes = {
            spec["name"]: array.shape for spec, array in zip(specs, arrays, strict=False) if "dynamic" in spec
        }
        return {"shapes": shapes} if shapes else {}
    height, width = arrays[0].shape[2:] if image["channels_first"] else arrays[0].shape[1:3]
    return {} if model.arguments and "size" in model.arguments.overrides else {"size": [width, height]}
