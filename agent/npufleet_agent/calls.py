"""Calls by name, and their failures.

A function marked `@call` is reachable as "module.function". Its first parameter is the context: the
agent's `Session`, or in a worker the `Runner`. Bytes sent with the call arrive as `blob`. It returns
JSON data, or a `Reply` to add bytes. Modules load on first use, which keeps the start quick.
"""

from __future__ import annotations

import errno
import importlib
import traceback
from typing import Any, Callable, NamedTuple, TypeVar

from npufleet_agent.protocol import Frame, Message

Function = TypeVar("Function", bound=Callable[..., Any])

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
    if isinstance(fault, MemoryError):
        return Failure("the board ran out of memory", "Use a smaller model or input.", "memory")
    place = traceback.extract_tb(fault.__traceback__)[-1]
    return Failure(
        f"the agent met {type(fault).__name__} in {place.name}: {fault}",
        "Please report this, with the output of `deploy facts --json`.",
        "internal",
    )


def _find(name: str) -> Callable[..., Any]:
    module, _, attribute = name.rpartition(".")
    function: Callable[..., Any] = getattr(importlib.import_module(f"{__package__}.{module}"), attribute)
    if not getattr(function, "is_call", False):
        raise Failure(f"{name} is not a call")
    return function
