"""The cache of compiled models on this computer.

Each entry is a folder named for its recipe. It holds the model, the compiler's log, and `record.json`,
which is written last. A lock on the entry makes boards alike, in any thread or process, compile once.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import ModelError
from npufleet.local_paths import cache_folder, write_file
from npufleet.models import ModelFile, read_model
from npufleet.platforms.compiler_errors import compile_failure
from npufleet.platforms.compilers import CompileError, Outcome, Tool
from npufleet.results.encoding import from_data, to_data

FORMAT = 1
CACHE_BYTES = 2 << 30
# Another command may still be sending a model that it took from the cache so lately.
_IN_USE_S = 3600

# Runs the compiler with these flags, and on success leaves its output at that path.
Compile = Callable[[tuple[str, ...], Path], Outcome]


@dataclass(frozen=True)
class _Record:
    """One compilation. With no `sha256` it was refused, and `attempt` tells that refusal from the next."""

    sha256: str | None = None
    attempt: str | None = None
    message: str = ""
    hint: str | None = None


def compile_once(
    tool: Tool,
    version: str,
    flags: tuple[str, ...],
    source: ModelFile,
    run: Compile,
    scratch: Path | None = None,
) -> ModelFile:
    """The compiled model, by `run` or from the cache, which `scratch` replaces. Raises CompileError."""
    from filelock import FileLock

    recipe = {
        "format": FORMAT,
        "source": source.sha256,
        "compiler": tool.spec.id,
        "version": version,
        # NXP's fork of vela bears the version numbers of Arm's.
        "on_board": tool.on_board,
        "flags": flags,
    }
    folder = (scratch or cache_folder("compiled")) / hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[
        :32
    ]
    output = folder / ("model" + Path(tool.spec.output).suffix)

    def note(record: _Record) -> None:
        write_file(folder / "record.json", json.dumps({**recipe, **to_data(record)}, indent=1).encode())

    before = _read_record(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            record = _read_record(folder)
            with contextlib.suppress(ModelError):
                if record.sha256 and (cached := read_model(output)).sha256 == record.sha256:
                    with contextlib.suppress(OSError):
                        os.utime(folder / "record.json")
                    return cached
            # A refusal serves those who waited for it. Whoever comes later may have mended its cause.
            if record.attempt and record != before:
                raise CompileError(record.message, record.hint, repeatable=True)
            try:
                made = _compile(tool, flags, run, output)
            except CompileError as fault:
                if fault.repeatable:
                    note(_Record(None, uuid.uuid4().hex, fault.message, fault.hint))
                raise
            note(_Record(made.sha256))
            _trim(folder.parent)
            return made
    except OSError as fault:
        raise CompileError(
            f"{fault.filename or folder} cannot be used on this computer: {fault.strerror or fault}",
            "Free some space, or set XDG_CACHE_HOME to a folder that you can write.",
        ) from fault


def _trim(cache: Path) -> None:
    """Past the cache's limit, remove the models that were used longest ago. Their locks stay."""
    entries = []
    for record in cache.glob("*/record.json"):
        with contextlib.suppress(OSError):
            files = [path for path in record.parent.iterdir() if path.name != "lock"]
            entries.append((record.stat().st_mtime, sum(path.stat().st_size for path in files), files))
    total = 0
    for used_s, size, files in sorted(entries, reverse=True):
        total += size
        for path in files if total > CACHE_BYTES and time.time() - used_s > _IN_USE_S else ():
            with contextlib.suppress(OSError):
                path.unlink()


def _read_record(folder: Path) -> _Record:
    try:
        return from_data(_Record, json.loads((folder / "record.json").read_bytes()))
    except (OSError, ValueError):
        return _Record()


def _compile(tool: Tool, flags: tuple[str, ...], run: Compile, output: Path) -> ModelFile:
    output.unlink(missing_ok=True)
    outcome = run(flags, output)
    log = output.with_name("compiler.log")
    log.write_text(outcome.printed, encoding="utf-8", errors="replace")
    if not output.exists():
        raise compile_failure(tool, outcome, log)
    try:
        return read_model(output)
    except ModelError as fault:
        raise CompileError(f"{tool.title} wrote no usable model: {fault.message}", f"See {log}") from None
