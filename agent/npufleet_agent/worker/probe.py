"""Whether a Python package on the board works. Runs in a worker, since an import can crash."""

from __future__ import annotations

import binascii
import importlib

from npufleet_agent.calls import call
from npufleet_agent.protocol import Message
from npufleet_agent.worker.runner import Runner

# A TFLite model of one tensor and no ops. A TFLite package built for another numpy imports
# cleanly, and fails only when it makes an interpreter.
_EMPTY_MODEL = (
    "GAAAAFRGTDMAAA4AFAAQAAwACAAAAAQADgAAABAAAAAcAAAAdAAAAAMAAAABAAAACAAAAAQABAAEAAAAAQAAABAAAAAMABQA"
    "EAAMAAgABAAMAAAAEAAAABAAAAAUAAAAGAAAAAAAAAABAAAAAAAAAAEAAAAAAAAAAQAAAAwAAAAAAAYACAAEAAYAAAAEAAAA"
    "AQAAAAEAAAAAAAAA"
)


@call
def package(runner: Runner, name: str) -> Message:
    runner.enter(f"the import of {name}")
    found: Message = runner.guarded(lambda: _describe(name))
    return found


def _describe(name: str) -> Message:
    module = importlib.import_module(name)
    found = {"version": getattr(module, "__version__", None)}
    if name == "onnxruntime":
        found["providers"] = module.get_available_providers()
    elif name == "PIL":
        importlib.import_module("PIL.Image")
    elif name in ("tflite_runtime", "ai_edge_litert"):
        interpreter = importlib.import_module(name + ".interpreter")
        interpreter.Interpreter(model_content=binascii.a2b_base64(_EMPTY_MODEL))
    return found
