"""`run`: a model on inputs, with results, timings and pictures."""

from npufleet.operations.run.model import RunModel

__all__ = ["RunModel"]
