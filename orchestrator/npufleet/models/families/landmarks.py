"""Landmark models, which give the points of one face, eye, hand or body in a crop around it."""

from __future__ import annotations

import math

from npufleet.models.families.base import (
    IN_YAML,
    Clues,
    Conventions,
    Guess,
    Head,
)
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import HeadSpec

# MediaPipe's models, by the sizes of their outputs that are no maps: the subject and its points' shape.
_KNOWN = {
    (1, 1404): ("face", 468, 3),
    (1, 1, 1434): ("face", 478, 3),
    (15, 213): ("eye", 71, 3),
    (1, 1, 63): ("hand", 21, 3),
    (1, 1, 63, 63): ("hand", 21, 3),
    (1, 117, 195): ("person", 39, 5),
}
# A point's x, y, depth, visibility and presence.
_MOST_VALUES = 5


def recognise(clues: Clues) -> Head | None:
    # Converters shuffle the outputs, but their names keep the original's order.
    outputs = sorted(clues.outputs, key=lambda output: (len(output.name), output.name))
    outputs = [output for output in outputs if _size(output)]
    known = _KNOWN.get(tuple(sorted(map(_size, outputs))))
    if clues.size is None or not outputs or not (known or clues.family):
        return None
    subject, *usual = known or (None,)
    shape = clues.settings.get("kpt_shape") or usual or _shape_of(max(outputs, key=_size))
    points = next((output for output in outputs if _size(output) == math.prod(shape)), None)
    if points is None or _size(points) < 2:
        return None
    parts, decoding = (
        {"points": points.part(None)},
        HeadSpec(kind="landmarks", conf=0.5, keypoints=list(shape)),
    )
    if presence := next((output for output in outputs if _size(output) == 1), None):
        parts["presence"] = presence.part(None)
        decoding["logits"] = presence.logits is not False
    decoding["levels"] = [{"parts": parts}]
    guesses = []
    if not (known or "kpt_shape" in clues.settings or len(points.shape) == 3):
        guesses.append(
            Guess("the model gives {} points of {} values".format(*shape), f"Set `kpt_shape` {IN_YAML}.")
        )
    conventions = Conventions(
        side=192, pixels="0..1", pixels_vary=not known, labels=(subject,) if subject else ()
    )
    return Head("pose", "landmarks", 1, decoding, tuple(guesses), conventions)


def _size(output: Output) -> int:
    """How many values a list or a table has; 0 for a map."""
    sizes = [size or 0 for size in output.shape[1:] if size != 1]
    listed = len(sizes) < 2 or (len(sizes) == 2 and sizes[1] <= _MOST_VALUES)
    return math.prod(sizes) if len(output.shape) > 1 and listed else 0


def _shape_of(output: Output) -> list[int]:
    size = _size(output)
    values = output.shape[-1] if output.shape[-1] in (2, 3) else 2 if size % 2 == 0 else 3
    return [size // (values or 2), values or 2]
