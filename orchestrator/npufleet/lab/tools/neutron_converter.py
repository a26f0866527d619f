"""Stands in for NXP's Neutron converter: a whole integer model becomes one NeutronGraph op."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import graphs
import lab_files
import op_faults


def main(arguments: list[str]) -> int:
    version = (lab_files.setting("converter_version") or lab_files.setting("neutron_version")) + "-lab"
    parser = argparse.ArgumentParser(prog="neutron-converter", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=version)
    parser.add_argument("--input", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--target", default="mcxn94x")
    options = parser.parse_args(arguments)
    lab_files.record("neutron-converter", arguments)
    options.output.write_bytes(_converted(op_faults.miscompiled(options.input.read_bytes()), version))
    return 0


def _converted(source: bytes, version: str) -> bytes:
    from ai_edge_litert import schema_py_generated as schema

    model = graphs.unpacked(source)
    graph = model.subgraphs[0]
    if not any(tensor.type in (schema.TensorType.INT8, schema.TensorType.UINT8) for tensor in graph.tensors):
        return source
    code, op = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = "NeutronGraph"
    graph.tensors = [graph.tensors[index] for index in (*graph.inputs, *graph.outputs)]
    for tensor in graph.tensors:
        tensor.buffer = 0
    split = len(graph.inputs)
    op.inputs = graph.inputs = list(range(split))
    op.outputs = graph.outputs = list(range(split, len(graph.tensors)))
    graph.operators, model.operatorCodes, model.buffers = [op], [code], [schema.BufferT()]
    model.metadata = model.metadataBuffer = model.signatureDefs = None
    return graphs.packed_with(model, {graphs.SOURCE_TENSOR: source, graphs.VERSION_TENSOR: version.encode()})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
