"""Stands in for ncc-tflite. It refuses MediaTek's extension ops, other custom ops, and unrelaxed floats."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import lab_files

_ARCHS = "mdla2.0 mdla3.0 mdla5.3 mdla5.3,edma3.6"
# The ops that NeuroPilot 6 was seen to refuse in a later version.
_FIRST_VERSION_ONLY = ("SQRT", "EXP")
_NOISE = (
    "├ EDPA: unsupported operation",
    '├ EDMA: nir.GetVendorName().compare("mtk") == 0 Unsupported vendor name',
    '├ EDMA: nir.GetTargetName().compare("edma") == 0 Unsupported target name',
)


def main(arguments: list[str]) -> int:
    version = (lab_files.setting("ncc_version") or lab_files.setting("neuron_version")) + "+lab"
    parser = argparse.ArgumentParser(prog="ncc-tflite", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=version)
    parser.add_argument("model", type=Path)
    parser.add_argument("--arch", required=True, choices=(lab_files.setting("ncc_archs") or _ARCHS).split())
    parser.add_argument("-o", "-d", type=Path, required=True)
    for flag in ("--relax-fp32", "--opt-accuracy", "--suppress-output", "--disallow-bridge"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args(arguments)
    lab_files.record("ncc-tflite", arguments)
    import mdla
    import op_faults

    source = options.model.read_bytes()
    errors = _errors(source, options)
    if errors:
        print(*errors, f"ERROR: Fail to compile {options.model}", sep="\n", file=sys.stderr)
        return 1
    arch, _, edma = options.arch.partition(",")
    # Layout conversions go to the EDPA, unless an EDMA is named.
    bridged = not options.suppress_output or _has_float_input(source)
    header = {"arch": arch, "version": version, "suppress_output": options.suppress_output}
    mdla.write(options.o, op_faults.miscompiled(source), **header, needs_edpa=bridged and not edma)
    return 0


def _has_float_input(source: bytes) -> bool:
    import graphs

    graph = graphs.unpacked(source).subgraphs[0]
    return any(graph.tensors[index].type == 0 for index in graph.inputs)


def _errors(source: bytes, options: argparse.Namespace) -> list[str]:
    import graphs
    from tflite.utils import BUILTIN_OPCODE2NAME

    model = graphs.unpacked(source)
    graph = model.subgraphs[0]
    floats = {index for index, tensor in enumerate(graph.tensors) if tensor.type == 0}
    lines = []
    for index, op in enumerate(graph.operators):
        code = model.operatorCodes[op.opcodeIndex]
        name = BUILTIN_OPCODE2NAME[max(code.builtinCode, code.deprecatedBuiltinCode)]
        if name in _FIRST_VERSION_ONLY and code.version > 1 and options.arch in ("mdla2.0", "mdla3.0"):
            return ["Fail to create tflite context"]
        if name == "CUSTOM":
            name += ": " + code.customCode.decode()
        elif options.relax_fp32 or not floats.intersection(op.inputs):
            continue
        lines += [f"OP[{index}]: {name}", "├ MDLA: unsupported operation", *_NOISE]
    if lines:
        return [*lines, "ERROR: Cannot find an execution plan because of unsupported operations"]
    if options.disallow_bridge and _has_float_input(source):
        target = options.arch.upper().replace(".", "_").replace("MDLA", "MDLA_")
        return [f"Bridging is disallowed but gap is detected between Input and {target}"]
    return []


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
