"""Per-op times. A profiler slows what it watches, so this runs apart from any timing."""

from __future__ import annotations

import os
import shutil

from npufleet_agent import sysroot
from npufleet_agent.calls import call
from npufleet_agent.layout import Layout
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.worker.runner import Runner


@call
def find_program(session: Session, patterns: list[str], name: str, library: str | None) -> Message:
    """The first program that fits a pattern, else `name` on the PATH; and where it finds the library."""
    found = (path for pattern in patterns for path in reversed(sysroot.matches(pattern)))
    usable = next((path for path in found if os.access(sysroot.real(path), os.X_OK)), None)
    return {"program": usable or shutil.which(name), "library": library and sysroot.located(library)}


@call
def onnx_nodes(runner: Runner, plan: Message, path: str, layout: Layout, runs: int) -> list[Message]:
    """In a new worker: the mean time of each of ONNX Runtime's nodes, over `runs` after a first."""
    from npufleet_agent.runtimes.onnx import Onnx
    from npufleet_agent.vision import Processor

    runner.enter("profiling")
    runner.runtime = runtime = runner.guarded(lambda: Onnx(path, {**plan, "profile": True}, layout))
    runner.invoke(Processor(layout, ()).generated(0), runs + 1)
    events = runtime.profile()
    first = min((event for event in events if event.get("name") == "model_run"), key=lambda run: run["ts"])
    nodes: dict[str, Message] = {}
    for event in events:
        name, suffix, _ = event.get("name", "").rpartition("_kernel_time")
        if event.get("cat") == "Node" and suffix and event["ts"] >= first["ts"] + first["dur"]:
            args = event.get("args") or {}
            node = {
                "name": name,
                "op": args.get("op_name", "?"),
                "provider": args.get("provider"),
                "mean_ms": 0,
            }
            nodes.setdefault(name, node)["mean_ms"] += event["dur"] / 1000 / runs
    return list(nodes.values())
