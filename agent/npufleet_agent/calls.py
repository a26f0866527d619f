"""Calls by name, and their failures.

A function marked `@call` is reachable as "prefix.function", once it is listed in `CallName`. Its first
parameter is the context: the agent's `Session`, or in a worker the `Runner`. Bytes sent with the call
arrive as `blob`. It returns JSON data, or a `Reply` to add bytes.
"""

from __future__ import annotations

import errno
import importlib
import traceback
from typing import Any, Callable, Literal, NamedTuple, TypeVar

from npufleet_agent.protocol import Frame, Message

Function = TypeVar("Function", bound=Callable[..., Any])

CallName = Literal[
    "admin.command",
    "admin.login",
    "admin.programs",
    "application.left_stopped",
    "application.owed",
    "application.start",
    "application.stop",
    "camera.infer",
    "camera.start",
    "camera.stop",
    "camera.take",
    "child.ask",
    "child.printed",
    "child.start",
    "child.start_spare",
    "child.stop",
    "compiler.identify",
    "compiler.run",
    "conditions.finish",
    "conditions.temperatures",
    "conditions.watch",
    "counters.around_command",
    "counters.around_invokes",
    "counters.invoke_once",
    "facts.gather",
    "facts.hello",
    "facts.read",
    "files.begin",
    "files.commit",
    "files.compare",
    "files.listing",
    "files.read",
    "files.resume",
    "files.write",
    "lanes.create",
    "lock.acquire",
    "lock.holder",
    "lock.release",
    "measuring.measure",
    "measuring.peak_memory",
    "measuring.warm_up",
    "origins.annotate",
    "paths.ensure",
    "probe.package",
    "profiling.find_program",
    "profiling.onnx_nodes",
    "releases.activate",
    "releases.current_task",
    "releases.describe",
    "releases.is_current",
    "releases.note_health",
    "releases.rollback",
    "releases.stage",
    "releases.status",
    "releases.undo",
    "releases.undoable",
    "releases.withdraw",
    "removal.remove",
    "runner.alternate",
    "runner.close_ledger",
    "runner.infer",
    "runner.invoke",
    "runner.load",
    "runner.reinterpret",
    "shell.follow",
    "shell.run",
    "shell.start",
    "spare.adopt",
    "spare.import_ahead",
    "status.describe",
    "store.cache_folder",
    "store.commit",
    "store.discard",
    "store.offer",
    "store.read",
    "store.write",
    "tracing.trace",
    "tuning.pin",
    "tuning.restore_governor",
    "tuning.set_governor",
    "tuning.unpin",
    "writers.expect",
]
# The module behind each prefix. It loads on first use, which keeps the start quick.
MODULES = {
    "admin": "system.admin",
    "application": "system.application",
    "camera": "system.camera",
    "child": "worker.child",
    "compiler": "system.compiler",
    "conditions": "system.conditions",
    "counters": "system.counters",
    "facts": "system.facts",
    "files": "system.files",
    "lanes": "store.lanes",
    "lock": "system.lock",
    "measuring": "worker.measuring",
    "origins": "store.origins",
    "paths": "system.paths",
    "probe": "worker.probe",
    "profiling": "system.profiling",
    "releases": "store.releases",
    "removal": "store.removal",
    "runner": "worker.runner",
    "shell": "system.shell",
    "spare": "worker.spare",
    "status": "system.status",
    "store": "store.uploads",
    "tracing": "system.tracing",
    "tuning": "system.tuning",
    "writers": "store.writers",
}

_STORAGE_FAULTS = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EROFS: "the disk is read-only",
    errno.EACCES: "this login may not use it",
}
OTHER_FOLDER = "Free some space, or set deploy_dir in the inventory to a folder that this login can write."


class Failure(Exception):
    """A fault that the host shows as it is. `code` lets the host tell kinds apart."""

    def __init__(self, message: str, hint: str | None = None, code: str = "failed") -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.code = code


class Reply(NamedTuple):
    value: Any
    blob: bytes


def call(function: Function) -> Function:
    function.is_call = True  # type: ignore[attr-defined]
    return function


def answer(context: Any, request: Message, blob: bytes) -> Frame:
    """Carry out a request. Every fault becomes an error reply."""
    try:
        arguments = dict(request.get("args", {}), **({"blob": blob} if blob else {}))
        result = _find(request["call"])(context, **arguments)
    except Exception as fault:
        return error_frame(fault)
    return ({"value": result.value}, result.blob) if isinstance(result, Reply) else ({"value": result}, b"")


def error_frame(fault: Exception) -> Frame:
    failure = as_failure(fault)
    return {"error": {"message": failure.message, "hint": failure.hint, "code": failure.code}}, b""


def as_failure(fault: Exception) -> Failure:
    if isinstance(fault, Failure):
        return fault
    if isinstance(fault, OSError) and fault.errno in _STORAGE_FAULTS:
        where = fault.filename or "a file on the board"
        return Failure(f"{where}: {_STORAGE_FAULTS[fault.errno]}", OTHER_FOLDER, "storage")
    if isinstance(fault, OSError) and fault.strerror:
        return Failure(f"{fault.filename}: {fault.strerror}" if fault.filename else fault.strerror)
    if isinstance(fault, ModuleNotFoundError):
        hint = "Add it to the image. On Yocto, python3-modules has the whole standard library."
        return Failure(f"the board's Python lacks the module {fault.name}", hint)
    if isinstance(fault, MemoryError):
        return Failure("the board ran out of memory", "Use a smaller model or input.", "memory")
    if isinstance(fault, ModuleNotFoundError):
        hint = "Add it to the image. On Yocto, python3-modules has the whole standard library."
        return Failure(f"the board's Python lacks a module: {fault}", hint)
    place = traceback.extract_tb(fault.__traceback__)[-1]
    return Failure(
        f"the agent met {type(fault).__name__} in {place.name}: {fault}",
        "Please report this, with the output of `deploy facts --json`.",
        "internal",
    )


def _find(name: str) -> Callable[..., Any]:
    prefix, _, attribute = name.rpartition(".")
    module = importlib.import_module(f"{__package__}.{MODULES[prefix]}")
    function: Callable[..., Any] = getattr(module, attribute)
    if not getattr(function, "is_call", False):
        raise Failure(f"{name} is not a call")
    return function
