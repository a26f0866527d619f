"""Runs read back from their folders. A stored document is data, and may be anything."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from npufleet.errors import FileError
from npufleet.results.bench import BenchResult
from npufleet.results.document import FORMAT, Run
from npufleet.results.encoding import HIDDEN, from_data, to_data
from npufleet.results.findings import Finding
from npufleet.results.folder import DOCUMENT
from npufleet.results.packed import PackedInput
from npufleet.results.records import InputResult, Problem, Result
from npufleet.text.textfile import read_text

_MAX_BYTES = 2**31
_DEEPEST = 64
_RUN_COMMAND = re.compile(r'[^\[]{0,100}"command": "run"')
_FRAME_FIELDS = {"input", "frame", "status", "picture"}
_WHAT_A_RUN_IS = f"Name a run's folder, or its {DOCUMENT}."
_MODEL_FIELDS = {item.name for item in dataclasses.fields(BenchResult)}
_COMMON_FIELDS = {item.name for item in dataclasses.fields(Result)}


@dataclass(frozen=True, kw_only=True)
class StoredResult(BenchResult):
    """A result of any command: the shared records, and in `rest` the command's own fields as JSON data."""

    rest: dict[str, Any] = field(default_factory=dict, metadata=HIDDEN)


@dataclass(frozen=True, kw_only=True)
class _Envelope:
    version: str = "unknown"
    command: str | None = None
    started: str = ""
    complete: bool = True
    error: Problem | None = None
    exit_code: int | None = None
    options: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    results: list[dict[str, Any]]


@dataclass(frozen=True)
class StoredRun:
    """A run that was read back. `folder` is where its document lies now, whatever that says."""

    path: Path
    run: Run[StoredResult]

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def name(self) -> str:
        return Path(os.path.realpath(self.folder)).name if self.path.name == DOCUMENT else self.path.stem

    def file(self, relative: str | None) -> Path | None:
        """A file that the document names, if it is there and inside the run's folder, links resolved."""
        if not relative or relative[0] in "/\\" or ":" in relative:
            return None
        try:
            path = (self.folder / relative).resolve()
            return path if path.is_relative_to(self.folder.resolve()) and path.is_file() else None
        except (OSError, ValueError, RuntimeError):
            return None


def read_run(place: str | os.PathLike[str]) -> StoredRun:
    """Read a run's folder, or a document's file. Unknown fields are no fault. Raises FileError."""
    path = Path(place, DOCUMENT) if os.path.isdir(place) else Path(place)
    if not os.path.exists(path):
        raise FileError(
            place, f"holds no {DOCUMENT}" if os.path.isdir(place) else "no such run", _WHAT_A_RUN_IS
        )
    return _stored(path, _document(path))


def as_stored(run: Run[Any], folder: Path) -> StoredRun:
    """Give what `read_run` would of a run that was just saved. A video's packed frames are not copied."""
    bare = tuple(dataclasses.replace(result, inputs=()) for result in run.results)
    data = to_data(dataclasses.replace(run, results=bare))
    for entry, result in zip(data["results"], run.results, strict=True):
        entry["inputs"] = [item if isinstance(item, PackedInput) else to_data(item) for item in result.inputs]
    return _stored(folder / DOCUMENT, data)


def _stored(path: Path, data: dict[str, Any]) -> StoredRun:
    try:
        envelope = from_data(_Envelope, data)
    except ValueError as fault:
        raise _damaged(path, str(fault)) from None
    results = []
    for number, entry in enumerate(envelope.results, 1):
        try:
            results.append(_result(_with_verification(entry), strict=envelope.command == "bench"))
        except ValueError as fault:
            raise _damaged(path, f"result {number}: {fault}") from None
    told = {item.name: getattr(envelope, item.name) for item in dataclasses.fields(envelope)}
    return StoredRun(path, Run(**{**told, "results": tuple(results), "folder": path.parent}))


def _document(path: Path) -> dict[str, Any]:
    text = read_text(path, max_bytes=_MAX_BYTES)
    if not text.strip():
        raise FileError(path, "is empty", "The run may have ended before it could save anything.")
    try:
        hook = _packed_if_frame if _RUN_COMMAND.match(text) else None
        data = json.loads(text, parse_float=_finite, parse_constant=lambda name: None, object_hook=hook)
    except json.JSONDecodeError as fault:
        raise FileError(path, f"is not whole JSON: {fault.msg}", _WHAT_A_RUN_IS, line=fault.lineno) from None
    except (RecursionError, ValueError):
        raise _damaged(path, "it is nested too deeply, or holds an endless number") from None
    if not isinstance(data, dict) or type(data.get("format")) is not int or "results" not in data:
        raise FileError(path, "is not a result document", _WHAT_A_RUN_IS)
    if data["format"] != FORMAT:
        raise FileError(
            path, f"has format {data['format']}, and this deploy reads {FORMAT}", "Upgrade npufleet."
        )
    if _depth(data) > _DEEPEST:
        raise _damaged(path, "it is nested too deeply")
    return data


def _packed_if_frame(entry: dict[str, Any]) -> Any:
    """Done while the text is parsed, so that a long video's answers are never all unpacked at once."""
    if entry.keys() >= _FRAME_FIELDS and _depth(entry) < _DEEPEST:
        with contextlib.suppress(ValueError, OverflowError):
            return PackedInput.of(from_data(InputResult, entry))
    return entry


def _finite(text: str) -> float | None:
    value = float(text)
    return value if abs(value) < 1e100 else None


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level:
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        depth, level = depth + 1, [child for child in children if isinstance(child, dict | list)]
    return depth


def _with_verification(entry: dict[str, Any]) -> dict[str, Any]:
    """Give a rollout's result the verdict, times and pictures of the `verify` that it holds."""
    check = entry.get("verify")
    if not isinstance(check, dict):
        return entry
    lent = {name: value for name, value in check.items() if name not in _COMMON_FIELDS}
    own = {name: value for name, value in entry.items() if name != "verify"}
    return own | {name: value for name, value in lent.items() if own.get(name) is None}


def _result(entry: dict[str, Any], strict: bool) -> StoredResult:
    """Read one result. Another command may use the name of one of bench's fields for something of its own."""
    known = {"board": None, **{name: value for name, value in entry.items() if name in _MODEL_FIELDS}}
    items = known.get("inputs")
    if isinstance(items, list) and any(isinstance(item, PackedInput) for item in items):
        inputs = (item if isinstance(item, PackedInput) else from_data(InputResult, item) for item in items)
        return dataclasses.replace(_result({**entry, "inputs": []}, strict), inputs=tuple(inputs))
    if not strict:
        known = {name: value for name, value in known.items() if name in _COMMON_FIELDS or _fits(name, value)}
    rest = {name: value for name, value in entry.items() if name not in known}
    return dataclasses.replace(from_data(StoredResult, known), rest=rest)


def _fits(name: str, value: Any) -> bool:
    try:
        from_data(BenchResult, {"board": None, name: value})
    except ValueError:
        return False
    return True


def _damaged(path: Path, why: str) -> FileError:
    return FileError(path, f"is damaged: {why}", "Use the file as deploy wrote it.")
