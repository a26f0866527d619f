"""A model compiled for one board's NPU: from the cache, on the board, or on this computer."""

from __future__ import annotations

import contextlib
import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from npufleet.board.agent import checked
from npufleet.board.command import run_command
from npufleet.board.target import Target
from npufleet.board.transfer import LocalFile, download
from npufleet.errors import AgentError
from npufleet.inference.manifest import Digest
from npufleet.inference.request import ModelRequest
from npufleet.models import ModelFile
from npufleet.platforms import compilers
from npufleet.platforms.availability import runtime_major, soc_of
from npufleet.platforms.catalogue import CompilerSpec, Soc
from npufleet.platforms.compiled import compile_once
from npufleet.platforms.compilers import CompileError, Outcome, Tool
from npufleet.platforms.op_support import version as version_of
from npufleet.results.findings import Finding

NOTHING_COMPILED = "left every op of the model on the CPU"
_WITH = " with "


@dataclass(frozen=True)
class Compilation:
    file: ModelFile
    # Such as "vela 4.2.0 for ethos-u65-256", and then " with " the user's flags, if any.
    compiled_by: str
    padded_outputs: bool
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class _Identity:
    printed: str
    sha256: str


@dataclass(frozen=True)
class _Finished:
    rc: int | None
    stdout: str
    stderr: str
    timed_out: bool
    sha256: Digest | None


def compile_for(target: Target, spec: CompilerSpec, source: ModelFile, request: ModelRequest) -> Compilation:
    """Compile on the board, or on this computer if that breaks down. Raises CompileError."""
    facts = target.facts()
    if lacking := compilers.lack(spec, facts, target.settings):
        raise CompileError(lacking, spec.hint)
    first, *others = compilers.tools(spec, facts, target.settings)
    try:
        return _compile(target, first, source, request)
    except CompileError as fault:
        if fault.repeatable or not others:
            raise
        note = Finding("compiled-on-host", "warning", f"used {others[0].title}: {fault.message}", fault.hint)
        made = _compile(target, others[0], source, request)
        return replace(made, findings=(note, *made.findings))


def _compile(target: Target, tool: Tool, source: ModelFile, request: ModelRequest) -> Compilation:
    """Compile with the SoC's flags, or else its second try's. If both fail, raise the first failure."""
    soc = soc_of(target.facts())
    try:
        return _compile_as(target, tool, soc, source, request)
    except CompileError:
        if soc.second_try:
            second = replace(soc, compiler_target=soc.second_try.target, compiler_flags=soc.second_try.flags)
            with contextlib.suppress(CompileError):
                return _compile_as(target, tool, second, source, request)
        raise


def _compile_as(
    target: Target, tool: Tool, soc: Soc, source: ModelFile, request: ModelRequest
) -> Compilation:
    timeout_s = request.timeout_s
    own = target.settings.compiler_args if request.compiler_args is None else request.compiler_args
    target.report(f"preparing for {tool.spec.name}")

    def run(flags: tuple[str, ...], output: Path) -> Outcome:
        if tool.on_board:
            return _compile_on_board(target, tool, source, timeout_s, flags, output)
        target.report(f"compiling with {tool.title}")
        return compilers.compile_on_host(tool, source, timeout_s, flags, output)

    try:
        version = _board_version(target, tool) if tool.on_board else compilers.host_version(tool)
        if not request.force:
            _check_major(target, tool, version)
        flags = (*compilers.flags_for(tool, soc, source), *own)
        file = compile_once(tool, version, flags, source, run, request.scratch)
    except AgentError as fault:
        if fault.code != "not-started":
            raise
        raise CompileError(f"{tool.title} cannot be run: {fault.message}", tool.spec.hint) from None
    if file.compiled_for != tool.spec.makes:
        message = f"{tool.spec.name} {NOTHING_COMPILED}"
        raise CompileError(message, "The NPU needs a full-integer model with fixed shapes.", repeatable=True)
    if file.format == "tflite" and _encodings(file) != _encodings(source):
        hint = "Compile it yourself, and give deploy that file with --source."
        raise CompileError(f"{tool.title} changed the types or scales of the model's inputs or outputs", hint)
    compiled_by = (
        f"{tool.spec.name} {version} for {soc.compiler_target}{_WITH + shlex.join(own) if own else ''}"
    )
    return Compilation(
        file, compiled_by, tool.spec.padding_flag in flags, _package_findings(target, tool, version)
    )


def _package_findings(target: Target, tool: Tool, ours: str) -> tuple[Finding, ...]:
    """Warn if the board's package database gives the driver another version than the compiler's."""
    package = tool.spec.board_package
    if package is None or not version_of(ours):
        return ()
    try:
        status = run_command(target, ["/usr/bin/dpkg", "-s", package], compilers.VERSION_TIMEOUT_S).stdout
    except AgentError:
        return ()
    theirs = re.search(r"(?m)^Version: (\d+(?:\.\d+)+)", status)
    if theirs is None or version_of(theirs[1], 2) == version_of(ours, 2):
        return ()
    message = f"{tool.spec.name} is version {ours}, but the board's package {package} is {theirs[1]}"
    return (Finding("compiler-mismatch", "warning", message, tool.spec.hint),)


def compiled_with_other_args(compiled_by: str | None, request: ModelRequest) -> bool:
    """Whether deploy compiled a release with other flags than are now asked for by name."""
    if compiled_by is None or request.compiler_args is None:
        return False
    return own_compiler_args(compiled_by) != tuple(request.compiler_args)


def own_compiler_args(compiled_by: str | None) -> tuple[str, ...]:
    """Give the user's own flags, with which deploy compiled a release."""
    return tuple(shlex.split((compiled_by or "").partition(_WITH)[2]))


def _encodings(file: ModelFile) -> set[object]:
    return {(end.dtype, end.scale, end.zero_point) for end in (*file.inputs, *file.outputs)}


def _check_major(target: Target, tool: Tool, version: str) -> None:
    ours, theirs = version.partition(".")[0], runtime_major(tool.spec, target.facts())
    if theirs and ours.isdigit() and ours != theirs:
        raise CompileError(
            f"{tool.title} is version {version}, and the board's runtime, of version {theirs}, "
            "loads only what its own major version compiled",
            f"Set {tool.spec.setting} in the inventory to the {tool.spec.name} of a version {theirs} SDK.",
        )


def _board_version(target: Target, tool: Tool) -> str:
    reply = target.agent.call(
        "compiler.identify", program=tool.command[0], timeout_s=compilers.VERSION_TIMEOUT_S
    )
    identity = checked(_Identity, reply)
    return compilers.version_in(identity.printed, identity.sha256)


def _compile_on_board(
    target: Target, tool: Tool, source: ModelFile, timeout_s: float, flags: tuple[str, ...], output: Path
) -> Outcome:
    target.upload([LocalFile(source.path, source.sha256, source.size)])
    target.report(f"compiling with {tool.title}")
    reply = target.agent.call(
        "compiler.run",
        argv=[*tool.command, *flags, *tool.spec.files],
        source=source.sha256,
        output=tool.spec.output,
        timeout_s=timeout_s,
    )
    done = checked(_Finished, reply)
    if done.sha256:
        download(target.agent, f"files/{done.sha256}", done.sha256, output)
    return Outcome(done.rc, done.stdout + done.stderr, done.timed_out)
