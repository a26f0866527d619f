"""Writes what a vendor's support asks for: the smallest failing model, its data, the log and a script."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from npufleet.board.target import Target
from npufleet.inference.request import ModelRequest
from npufleet.operations.bisect.judging import limit_after
from npufleet.operations.bisect.parts import ModelParts
from npufleet.operations.bisect.probing import TriedCut
from npufleet.platforms import catalogue, compilers
from npufleet.platforms.availability import compiler_of, soc_of
from npufleet.platforms.plan import Plan
from npufleet.results.encoding import to_data
from npufleet.results.folder import RunFolder

SCRIPT = "reproduce.py"
# The stable delegate is loaded by a private call of TFLite's, which a short script cannot make.
UNSCRIPTED_ENGINE = "stable"
_BOARD_FACTS = ("soc_name", "npu", "model", "bsp", "os", "kernel", "machine", "python", "packages")


def write_reproducer(
    folder: RunFolder,
    target: Target,
    request: ModelRequest,
    plan: Plan,
    parts: ModelParts,
    tried: TriedCut,
    stem: str,
    summary: str,
) -> str:
    """Give the model's path in the run's folder."""
    file, candidate = tried.cut.model.file, tried.attempt.observed.candidate

    def write(suffix: str, data: bytes) -> str:
        return folder.write(target.name, stem + suffix, data)

    path = write(f".{file.format}", file.path.read_bytes())
    write(".npz", _arrays(parts, tried))
    write(".log", tried.attempt.observed.log.encode(errors="replace"))
    loaded = path
    if candidate and candidate.model.file.compiled_for:
        loaded = write(f".compiled.{candidate.model.file.format}", candidate.model.file.path.read_bytes())
    facts = to_data(target.facts())
    case = {
        "fault": summary,
        "simulated": target.simulated,
        "board": {name: facts[name] for name in _BOARD_FACTS},
        "model": Path(loaded).name,
        "data": f"{stem}.npz",
        "inputs": [spec["name"] for spec in tried.cut.model.layout["inputs"]],
        "outputs": [tensor.name for tensor in tried.cut.outputs],
        "limit": limit_after(len(file.ops)),
        "compile": None if candidate else _compile_command(target, request, plan, tried),
        "plan": to_data(candidate.plan if candidate else plan),
    }
    folder.write(target.name, "reproduce.json", json.dumps(case, indent=1).encode() + b"\n")
    if plan.engine != UNSCRIPTED_ENGINE:
        folder.write(target.name, SCRIPT, Path(__file__).with_name(SCRIPT).read_bytes())
    return path


def _arrays(parts: ModelParts, tried: TriedCut) -> bytes:
    groups = {
        "input": tried.cut.fed,
        "expected": [] if parts.no_reference else [parts.values[one.index] for one in tried.cut.outputs],
        "got": next(iter(tried.attempt.runs), []),
    }
    named: dict[str, Any] = {
        f"{kind}_{place}": array for kind, arrays in groups.items() for place, array in enumerate(arrays)
    }
    stream = io.BytesIO()
    np.savez_compressed(stream, **named)
    return stream.getvalue()


def _compile_command(target: Target, request: ModelRequest, plan: Plan, tried: TriedCut) -> list[str] | None:
    backend, facts = catalogue.backends().get(plan.backend), target.facts()
    spec = compiler_of(backend) if backend else None
    tool = next(iter(compilers.tools(spec, facts, target.settings)), None) if spec else None
    if tool is None:
        return None
    own = target.settings.compiler_args if request.compiler_args is None else request.compiler_args
    flags = compilers.flags_for(tool, soc_of(facts), tried.cut.model.file)
    return [*tool.command, *flags, *own, *tool.spec.files]
