"""ONNX Runtime's telemetry, which is on unless a variable is set before its import."""

import os


def turn_off_telemetry() -> None:
    """Turn it off in this process and its children, unless the user has set the variable."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
