"""The tables of runtime limits, against the real runtimes that boards have."""

import json
import subprocess

from npufleet.models import read_model
from npufleet.platforms.checks.runtime import too_new_for
from npufleet.platforms.op_support import runtime_limits
from support import needs
from support.modelmaker import Node, T, onnx, tflite

# Prints the runtime's version, and the files that it refuses for being too new.
LOADER = """
import json, re, sys
if sys.argv[1].endswith(".onnx"):
    from onnxruntime import __version__, InferenceSession
    load = lambda path: InferenceSession(path, providers=["CPUExecutionProvider"])
else:
    from tflite_runtime import __version__
    from tflite_runtime.interpreter import Interpreter as load
refused = []
for path in sys.argv[1:]:
    try:
        load(path)
    except Exception as error:
        if path.endswith(".onnx") or re.search("find op|out of range", str(error)):
            refused.append(path)
print(json.dumps([__version__, refused]))
"""
ENDS = [T("x", (1,))], [T("y", (1,))]


def assert_foreseen(environment, paths):
    command = [needs.board_python(environment), "-c", LOADER, *paths]
    version, refused = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert 0 < len(refused) < len(paths)
    assert [str(path) for path in paths if too_new_for(read_model(path), version)] == refused


def test_tflite_refuses_just_the_ops_that_the_table_calls_too_new(tmp_path):
    ops = [(name, version) for added in runtime_limits().tflite.values() for name, version in added.items()]
    paths = [
        tflite(tmp_path / f"{name}{version}.tflite", *ENDS, [Node(name, "x", "y", version)])
        for name, version in ops
    ]
    assert_foreseen("tflite", paths)


def test_onnx_runtime_refuses_just_the_versions_that_the_table_calls_too_new(tmp_path):
    ops = [Node("Identity", "x", "y")]
    versions = [(opset, 7) for opset in range(13, 23)] + [(13, ir) for ir in range(8, 12)]
    paths = [
        onnx(tmp_path / f"{opset}-{ir}.onnx", *ENDS, ops, opset=opset, ir_version=ir)
        for opset, ir in versions
    ]
    assert_foreseen("oldest", paths)
