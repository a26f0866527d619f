"""Turns photos into tensors and tensors into answers, as a layout from the host directs.

It needs numpy. Pillow loads only when a photo is read or drawn.
"""

from npufleet_agent.vision.processor import Prepared, Processor, Sample
from npufleet_agent.vision.records import InputError

__all__ = ["InputError", "Prepared", "Processor", "Sample"]
