"""Reads .tflite and .onnx files without running them, and works out how to feed and decode them."""

from npufleet.models.description.labels import read_labels
from npufleet.models.description.settings import OVERRIDES, Override
from npufleet.models.graph import ModelFile, Op, Tensor
from npufleet.models.model import Model, load_model, load_source
from npufleet.models.reader import MODEL_SUFFIXES, read_model

__all__ = [
    "MODEL_SUFFIXES",
    "OVERRIDES",
    "Model",
    "ModelFile",
    "Op",
    "Override",
    "Tensor",
    "load_model",
    "load_source",
    "read_labels",
    "read_model",
]
