"""Loads a model in this computer's runtime. A child process does it, since a bad file can crash one."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path

from npufleet.models import Model
from npufleet.platforms.checks.runtime import without_kernels
from npufleet.results import codes
from npufleet.results.findings import Finding, Severity

_TIMEOUT_S = 120
_NO_RUNTIME = 3
_RUNTIMES = {"tflite": "ai_edge_litert", "onnx": "onnxruntime"}


def check_loading(model: Model) -> list[Finding]:
    """Say why the file does not load here, or why that was not tried."""
    file = model.file
    if file.compiled_for:
        return _not_tried("it is compiled for an NPU")
    if without_kernels(file):
        return _not_tried("it has custom ops")
    runtime = _RUNTIMES[file.format]
    plan = {"engine": file.format, "runtime": runtime, "threads": 1}
    try:
        ended = subprocess.run(
            [sys.executable, str(Path(__file__).with_name("loading_child.py"))],
            input=json.dumps([str(file.path), plan, {**model.layout, "head": None}]),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={"ORT_DISABLE_TELEMETRY": "1", **os.environ},
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return _failed(model, f"{runtime} had not finished after {_TIMEOUT_S} s", "warning")
    if ended.returncode == 0:
        return []
    if ended.returncode == _NO_RUNTIME:
        return _not_tried(f"{runtime} is not installed", "warning")
    said = ended.stderr.strip().splitlines()[-1:]
    reason = (
        said[0] if ended.returncode == 1 and said else f"it crashes {runtime} (status {ended.returncode})"
    )
    return _failed(model, reason, "error")


def _not_tried(why: str, severity: Severity = "info") -> list[Finding]:
    message = f"It was not loaded on this computer, since {why}."
    return [Finding("load-not-tried", severity, message, "`deploy verify` loads it on a board.")]


def _failed(model: Model, reason: str, severity: Severity) -> list[Finding]:
    hint = "A board's runtime is likely to refuse it too. Export or convert it again."
    if any(finding.code == codes.GUESSED_SIZE for finding in model.findings):
        severity, hint = (
            "warning",
            "The guessed size may be the cause: set --size, or `shapes` in its YAML file.",
        )
    elif model.file.format == "onnx" and any(op.custom for op in model.file.ops):
        severity, hint = "warning", "It has custom ops, and loads only where a provider or library has them."
    return [Finding("load-failed", severity, f"It does not load on this computer: {reason}", hint)]
