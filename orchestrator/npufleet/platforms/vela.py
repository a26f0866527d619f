"""Asks this computer's vela what it makes of a model for the i.MX 93."""

from __future__ import annotations

import functools

from npufleet.models import ModelFile
from npufleet.platforms import catalogue
from npufleet.platforms.compiled import compile_once
from npufleet.platforms.compilers import CompileError, compile_on_host, flags_for, host_tools, host_version

_TIMEOUT_S = 600.0


def compile_with_vela(file: ModelFile) -> ModelFile:
    """Compile, with caching. Ops other than `ethos-u` are those left to the CPU. Raises DeployError."""
    found = host_tools(catalogue.compilers()["vela"])
    if not found:
        raise CompileError("vela is not on this computer", "Install ethos-u-vela with pip.")
    tool = found[0]
    flags = flags_for(tool, catalogue.socs()["imx93"], file)
    run = functools.partial(compile_on_host, tool, file, _TIMEOUT_S)
    return compile_once(tool, host_version(tool), flags, file, run)
