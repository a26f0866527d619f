"""Models that describe their input by one vector."""

from __future__ import annotations

from npufleet_agent.vision.decoders.base import HeadOutputs
from npufleet_agent.vision.records import Json


def decode(outputs: HeadOutputs) -> Json:
    vector = outputs.levels[0]["vector"].rows().ravel()
    return {"embedding": [float(f"{value:.7g}") for value in vector.tolist()]}
