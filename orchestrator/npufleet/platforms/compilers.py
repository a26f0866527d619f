"""Where a vendor's compiler is, which flags a model needs, and running it on this computer."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from npufleet.errors import BoardError
from npufleet.inventory import Settings
from npufleet.models import ModelFile
from npufleet.platforms.catalogue import CompilerSpec, Soc
from npufleet.results.boards import Facts

VERSION_TIMEOUT_S = 120.0


class CompileError(BoardError):
    """A model could not be compiled. It is `repeatable` if any similar board would get the same."""

    def __init__(self, message: str, hint: str | None = None, repeatable: bool = False) -> None:
        super().__init__(message, hint)
        self.repeatable = repeatable


@dataclass(frozen=True)
class Tool:
    """One copy of a compiler."""

    spec: CompilerSpec
    command: tuple[str, ...]
    on_board: bool = False

    @property
    def title(self) -> str:
        return f"{self.spec.name} on {'the board' if self.on_board else 'this computer'}"


@dataclass(frozen=True)
class Outcome:
    """How a compiler ended. A negative `rc` is the signal that ended it."""

    rc: int | None
    printed: str
    timed_out: bool = False


def tools(spec: CompilerSpec, facts: Facts, settings: Settings) -> list[Tool]:
    """Return the copies of a compiler to try, best first. One that the inventory names is the only one."""
    named = getattr(settings, spec.setting) if spec.setting else None
    if named:
        return [Tool(spec, (os.path.abspath(shutil.which(named) or named),))]
    on_board = [Tool(spec, (path,), on_board=True) for path in spec.on_board if path in facts.paths]
    return [*on_board[:1], *host_tools(spec)[:1]]


def host_tools(spec: CompilerSpec) -> list[Tool]:
    found = [Tool(spec, (os.path.abspath(path),)) for path in map(shutil.which, spec.host_programs) if path]
    if spec.host_module and _package_version(spec):
        found.append(Tool(spec, (sys.executable, "-m", spec.host_module)))
    return found


def lack(spec: CompilerSpec, facts: Facts, settings: Settings) -> str | None:
    """Why this board's models cannot be compiled, if they cannot."""
    found = tools(spec, facts, settings)
    if not found:
        places = "neither on the board nor" if spec.on_board else "not"
        return f"{spec.name} is {places} on this computer"
    if not (found[0].on_board or shutil.which(found[0].command[0])):
        return f"{spec.setting} names {found[0].command[0]}, which is not a program on this computer"
    return None


def flags_for(tool: Tool, soc: Soc, file: ModelFile) -> tuple[str, ...]:
    spec = tool.spec
    floats = any(tensor.dtype.startswith("float") for tensor in file.tensors)
    return (
        *(flag.format(target=soc.compiler_target) for flag in spec.flags),
        *(() if tool.on_board else spec.host_flags),
        *(spec.float_flags if floats else ()),
        *soc.compiler_flags,
    )


def version_in(printed: str, program_sha256: str) -> str:
    """Find a compiler's version in its output. One that prints none is known by its hash."""
    number = r"(\d+(?:\.\d+){1,3}(?:[-+][\w.+-]{1,40})?)"
    found = re.search(rf"(?i)version\W{{1,3}}v?{number}", printed) or re.search(rf"(?m)^v?{number}", printed)
    return found[1] if found else f"build {program_sha256[:12]}"


def host_version(tool: Tool) -> str:
    if len(tool.command) > 1:
        return _package_version(tool.spec) or ""
    outcome = _execute(tool, ["--version"], None, VERSION_TIMEOUT_S)
    printed = outcome.printed if outcome.rc == 0 else ""
    return version_in(printed, hashlib.sha256(Path(tool.command[0]).read_bytes()).hexdigest())


def compile_on_host(
    tool: Tool, file: ModelFile, timeout_s: float, flags: tuple[str, ...], output: Path
) -> Outcome:
    """Run a compiler here. It names its output after its input, so it gets a copy under a fixed name."""
    with tempfile.TemporaryDirectory(dir=output.parent, ignore_cleanup_errors=True) as folder:
        shutil.copyfile(file.path, Path(folder, "model.tflite"))
        outcome = _execute(tool, [*flags, *tool.spec.files], folder, timeout_s)
        if outcome.rc == 0:
            with contextlib.suppress(FileNotFoundError):
                os.replace(Path(folder, tool.spec.output), output)
        return outcome


def _package_version(spec: CompilerSpec) -> str | None:
    import importlib.metadata

    try:
        return importlib.metadata.version(spec.host_package) if spec.host_package else None
    except importlib.metadata.PackageNotFoundError:
        return None


def _execute(tool: Tool, arguments: list[str], folder: str | None, timeout_s: float) -> Outcome:
    # A file and no pipe, which a compiler's own child could hold open past the deadline.
    with tempfile.TemporaryFile() as log:
        try:
            rc: int | None = subprocess.run(
                [*tool.command, *arguments],
                cwd=folder,
                env=_environment(Path(tool.command[0])),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                timeout=timeout_s,
            ).returncode
        except subprocess.TimeoutExpired:
            rc = None
        except OSError as fault:
            raise CompileError(f"{tool.command[0]} cannot be run: {fault.strerror}", tool.spec.hint) from None
        log.seek(max(0, log.seek(0, os.SEEK_END) - (1 << 20)))
        return Outcome(rc, log.read().decode(errors="replace"), timed_out=rc is None)


def _environment(program: Path) -> dict[str, str]:
    """Return a compiler's environment. Either vendor's unpacked SDK keeps its libraries in its own lib/."""
    sdk = program.parent.parent
    installed = str(sdk) in ("/", "/usr", "/usr/local", sys.prefix)
    if installed or program.parent.name != "bin" or not any(sdk.glob("lib/*.so*")):
        return dict(os.environ)
    search = os.pathsep.join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(sdk / "lib")]))
    return {**os.environ, "LD_LIBRARY_PATH": search}
