"""MoveNet: 17 keypoints of one person, or of up to six with their boxes."""

from __future__ import annotations

from npufleet.models.families.base import Clues, Conventions, Head
from npufleet_agent.layout import HeadSpec

_CONVENTIONS = Conventions(side=256, pixels="0..255")


def recognise(clues: Clues) -> Head | None:
    if clues.size is None or len(clues.outputs) != 1:
        return None
    output = clues.outputs[0]
    decoding = HeadSpec(conf=0.2, keypoints=[17, 3])
    if output.shape[1:] == (1, 17, 3):
        decoding.update({"kind": "keypoints", "levels": [{"parts": {"keypoints": output.part(3)}}]})
    elif output.shape[1:] == (6, 56):
        parts = {
            "keypoints": output.part(2, 0, 51),
            "boxes": output.part(2, 51, 55),
            "scores": output.part(2, 55),
        }
        decoding.update({"kind": "rows", "y_first": True, "levels": [{"parts": parts}]})
    else:
        return None
    return Head("pose", "movenet", 1, decoding, conventions=_CONVENTIONS)
