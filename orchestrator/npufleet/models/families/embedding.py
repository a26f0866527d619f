"""Models that describe their input by one vector, for comparing faces or photos."""

from __future__ import annotations

import math

from npufleet.models.families.base import (
    Clues,
    Conventions,
    Guess,
    Head,
)
from npufleet.models.families.tracing import Output
from npufleet_agent.layout import HeadSpec

_POOLING = ("average_pool_2d", "mean", "globalaveragepool", "averagepool", "reducemean", "globalmaxpool")
_NORMALISING = {"l2_normalization", "lpnormalization", "reducel2", "rsqrt"}
_USUAL_WIDTHS = (128, 192, 256, 512, 768, 1024, 1280, 2048)
_IMAGENET_WIDTHS = (1000, 1001)
_LEAST_WIDTH = 64


def recognise(clues: Clues) -> Head | None:
    output = clues.outputs[0]
    width = vector_width(output)
    if len(clues.outputs) != 1 or width < 2:
        return None
    guesses: tuple[Guess, ...] = ()
    if not clues.family:
        if output.squashed or width in (clues.label_count, *_IMAGENET_WIDTHS) or width < _LEAST_WIDTH:
            return None
        shown = output.made_by(*_POOLING) or (
            output.made_by("div", "mul", *_NORMALISING) and output.head.names & _NORMALISING
        )
        if not (shown or (clues.size and width in _USUAL_WIDTHS and output.head.convolutions)):
            return None
        hint = "Pass --family embedding to confirm it, or --family classifier if it scores classes."
        guesses = () if shown else (Guess(f"the output is an embedding of {width} values", hint),)
    decoding = HeadSpec(kind="embedding", levels=[{"parts": {"vector": output.part(None)}}])
    return Head("raw", "embedding", None, decoding, guesses, Conventions(side=224))


def vector_width(output: Output) -> int:
    """How many values the output has if they lie along one axis, and otherwise 0."""
    sizes = [size or 0 for size in output.shape[1:]]
    return max(sizes) if sizes and math.prod(sizes) == max(sizes) else 0
