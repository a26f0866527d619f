"""ONNX Runtime, with one execution provider ahead of the CPU's."""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

import onnxruntime

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure
from npufleet_agent.layout import Layout
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes.base import Arrays, Runtime

_CPU = "CPUExecutionProvider"


def opener(plan: Message) -> type[Onnx]:
    return Onnx


class Onnx(Runtime):
    def __init__(self, path: str, plan: Message, layout: Layout) -> None:
        self._provider = plan.get("provider") or _CPU
        self._input_names = [tensor["name"] for tensor in layout["inputs"]]
        self._output_names = [tensor["name"] for tensor in layout["outputs"]]
        self._feed: Message = {}
        self._results: Arrays = []
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = plan["threads"]
        if self._provider != _CPU or plan.get("profile"):
            # Only a profile shows where nodes ran on every version. It ends after the first invoke.
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(tempfile.gettempdir(), f"npufleet-{os.getpid()}")
            options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        self._session = onnxruntime.InferenceSession(path, options, **self._selection(plan, options))
        self._session.disable_fallback()
        if self._provider not in self._session.get_providers():
            self.profile()
            raise Failure(
                f"ONNX Runtime could not start {self._provider}, and would have run on the CPU",
                "The runtime's log has its reason.",
                "runtime",
            )

    def set_inputs(self, tensors: Arrays) -> None:
        self._feed = dict(zip(self._input_names, tensors))

    def invoke(self) -> None:
        self._results = self._session.run(self._output_names, self._feed)

    def outputs(self) -> Arrays:
        return self._results

    def placement(self) -> Message:
        if self._provider == _CPU:
            return {"partitions": 0, "delegated": []}
        placement = placement_from_profile(self.profile(), self._provider)
        if placement.get("partitions") and hasattr(self._session, "get_provider_graph_assignment_info"):
            ours = [
                part
                for part in self._session.get_provider_graph_assignment_info()
                if part.ep_name == self._provider
            ]
            placement["delegated_count"] = sum(len(part.get_nodes()) for part in ours) or None
        return placement

    def _selection(self, plan: Message, options: Any) -> Message:
        """Choose the provider: by name if it is built in, by device if it is a plugin library."""
        settings = plan.get("options") or {}
        if self._provider == _CPU:
            return {"providers": [_CPU]}
        # Without it, Neuron's providers look for Android's temporary folder.
        os.environ.setdefault("TMPDIR", tempfile.gettempdir())
        if not plan.get("library"):
            return {"providers": [self._provider, _CPU], "provider_options": [settings, {}]}
        onnxruntime.register_execution_provider_library(self._provider, sysroot.located(plan["library"]))
        devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == self._provider]
        if not devices:
            raise Failure(f"{plan['library']} offers no device for {self._provider}", code="runtime")
        options.add_provider_for_devices(devices, settings)
        return {}

    def profile(self) -> list[Message]:
        path = self._session.end_profiling()
        try:
            with open(path, encoding="utf-8", errors="replace") as file:
                events: list[Message] = json.load(file, strict=False)
            os.unlink(path)
        except (OSError, ValueError):
            return []
        return events


def placement_from_profile(events: list[Message], provider: str) -> Message:
    """A profile lists nodes after fusing, so a compiled partition is one node and hides its ops."""
    nodes: dict[str, Message] = {}
    providers: dict[str, Message] = {}
    for event in events:
        args = event.get("args") or {}
        if event.get("cat") == "Node" and event["name"].endswith("_kernel_time") and args.get("provider"):
            share = providers.setdefault(args["provider"], {"nodes": 0, "time_ms": 0.0})
            share["time_ms"] += event.get("dur", 0) / 1000
            # A node inside a loop has an event for each turn.
            key = f"{event['name']}:{args.get('node_index')}"
            share["nodes"] += key not in nodes
            nodes[key] = args
    if not nodes:
        return {}
    ours = [args["provider"] == provider for args in nodes.values()]
    return {
        "partitions": sum(now and not before for before, now in zip([False, *ours], ours)),
        "cpu_ops": [args.get("op_name", "?") for args in nodes.values() if args["provider"] == _CPU],
        "providers": providers,
    }
