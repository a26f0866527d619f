"""The graph editors, and the parts of models that they write."""

import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from npufleet.errors import ModelError
from npufleet.models import load_model
from npufleet.models.cutting import Cutter, computed_tensor, window_edges
from npufleet.models.onnx.edit import OnnxGraph
from npufleet.models.onnx.versions import lower_ir_version, lower_opset
from npufleet.models.reader import read_model
from npufleet.models.tflite.edit import TfliteGraph
from support import modelmaker
from support.modelmaker import Node, T

X = np.array([[1, -2, 3, -4]], np.float32)
FORMATS = {"tflite": ("ADD", "MUL", "NEG"), "onnx": ("Add", "Mul", "Neg")}


def branches(folder, kind, **more):
    """y = (x + 1) * -x + -2, where the last constant is computed."""
    add, mul, neg = FORMATS[kind]
    inner = [T(name, (1, 4)) for name in ("sum", "negated", "product", "minus two")]
    inner += [T("one", (1, 4), data=[1] * 4), T("two", (1, 4), data=[2] * 4)]
    ops = [
        Node(add, ["x", "one"], ["sum"]),
        Node(neg, ["x"], ["negated"]),
        Node(mul, ["sum", "negated"], ["product"]),
        Node(neg, ["two"], ["minus two"]),
        Node(add, ["product", "minus two"], ["y"]),
    ]
    write = getattr(modelmaker, kind)
    return read_model(write(folder / f"model.{kind}", [T("x", (1, 4))], [T("y", (1, 4))], ops, inner, **more))


def run(path, *tensors):
    return [output.tolist() for output in modelmaker.runner(load_model(path))(tensors)]


@pytest.mark.parametrize("kind", FORMATS)
def test_one_cutter_writes_many_parts(tmp_path, kind):
    file, part = branches(tmp_path, kind), tmp_path / f"part.{kind}"
    cutter = Cutter(file)
    for name, ops, expected in (("negated", 1, -X), ("product", 3, (X + 1) * -X), ("sum", 1, X + 1)):
        cutter.write(part, [computed_tensor(file, name)])
        assert run(part, X) == [expected.tolist()]
        assert len(read_model(part).ops) == ops
    assert {tensor.name for tensor in read_model(part).tensors} == {"x", "one", "sum"}


@pytest.mark.parametrize("kind", FORMATS)
def test_a_window_is_fed_its_activations_and_keeps_its_computed_weights(tmp_path, kind):
    file, part = branches(tmp_path, kind), tmp_path / f"part.{kind}"
    inputs, outputs = window_edges(file, {2, 4})
    assert [tensor.name for tensor in (*inputs, *outputs)] == ["sum", "negated", "y"]
    Cutter(file).write(part, outputs, inputs)
    assert run(part, X, X * 2) == [(X * X * 2 - 2).tolist()]


@pytest.mark.parametrize(
    ("name", "said"),
    [("prodcut", "Did you mean 'product'"), ("x", "output of an op"), ("minus two", "of an op")],
)
def test_a_name_that_cannot_be_cut_at_is_explained(tmp_path, name, said):
    with pytest.raises(ModelError) as caught:
        computed_tensor(branches(tmp_path, "tflite"), name)
    assert said in caught.value.hint


def test_a_cut_keeps_metadata_appended_files_and_a_working_signature(tmp_path):
    file = branches(tmp_path, "tflite", files={"labels.txt": "a\nb"}, entries={"min_runtime_version": b"1.5"})
    graph = TfliteGraph.load(file.path)
    signature, entry = schema.SignatureDefT(), schema.TensorMapT()
    entry.name, entry.tensorIndex = b"photo", graph.inputs[0]
    signature.signatureKey, signature.inputs = b"serve", [entry]
    graph.model.signatureDefs = [signature]
    graph.cut([computed_tensor(file, "negated").index])
    graph.save(tmp_path / "cut.tflite")
    assert read_model(tmp_path / "cut.tflite").metadata == file.metadata
    answer = Interpreter(str(tmp_path / "cut.tflite")).get_signature_runner("serve")(photo=X)
    assert answer["negated"].tolist() == (-X).tolist()


def test_weights_after_the_flatbuffer_are_put_inside_and_aligned(tmp_path):
    model = TfliteGraph.load(branches(tmp_path, "tflite").path).model
    weights = model.buffers[1].data.tobytes()
    model.buffers[1].data, model.buffers[1].offset, model.buffers[1].size = None, 4096, len(weights)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path = tmp_path / "outside.tflite"
    path.write_bytes(bytes(builder.Output()).ljust(4096, b"\0") + weights)
    TfliteGraph.load(path).save(path)
    assert path.stat().st_size < 4096
    assert path.read_bytes().index(weights) % 16 == 0
    assert run(path, X) == [((X + 1) * -X - 2).tolist()]


def test_an_unsorted_float16_graph_is_sorted_and_widened(tmp_path):
    ops = [Node("Mul", ["half", "two"], ["y"]), Node("Cast", ["x"], ["half"], options={"to": 10})]
    inner = [T("two", (1,), "float16", data=[2])]
    path = modelmaker.onnx(tmp_path / "m.onnx", [T("x", (1, 4))], [T("y", (1, 4), "float16")], ops, inner)
    graph = OnnxGraph.load(path)
    assert graph.widen_float16() and not graph.widen_float16()
    graph.save(path)
    onnx.checker.check_model(path, full_check=True)
    assert run(path, X * 1e5) == [(X * 2e5).tolist()]


def test_fixed_shapes_leave_no_node_that_computes_one(tmp_path):
    ops = [
        Node("Shape", ["x"], ["shape"]),
        Node("Gather", ["shape", "backwards"], ["turned"]),
        Node("Reshape", ["x", "turned"], ["y"]),
    ]
    inner = [T("backwards", (2,), "int64", data=[1, 0])]
    path = modelmaker.onnx(tmp_path / "m.onnx", [T("x", (None, None))], [T("y", (None, None))], ops, inner)
    graph = OnnxGraph.load(path)
    graph.fix_shapes({"x": [1, 4]})
    graph.save(path)
    file = read_model(path)
    assert ([op.name for op in file.ops], file.outputs[0].shape) == (["Reshape"], (4, 1))
    assert run(path, X) == [X.T.tolist()]


@pytest.mark.parametrize(
    ("node", "lowered"),
    [
        (Node("ReduceMax", ["x", "axes"], ["y"]), True),
        (Node("Split", ["x"], ["y", "z"], options={"axis": 1, "num_outputs": 2}), True),
        (Node("Split", ["x"], ["z", "w", "y"], options={"axis": 1, "num_outputs": 3}), False),
        (Node("Gelu", ["x"], ["y"]), False),
    ],
)
def test_the_opset_is_lowered_only_where_no_node_needs_it(tmp_path, node, lowered):
    ends, inner = ([T("x", (1, 8))], [T("y", (1, None))]), [T("axes", (1,), "int64", data=[1])]
    path = modelmaker.onnx(tmp_path / "m.onnx", *ends, [node], inner, opset=20, ir_version=9)
    values = np.arange(8, dtype=np.float32)[None]
    before, graph = run(path, values), OnnxGraph.load(path)
    assert (lower_opset(graph, 13), lower_ir_version(graph)) == (lowered, lowered)
    graph.save(path)
    file = read_model(path)
    assert (file.opsets["ai.onnx"], file.ir_version) == ((13, 7) if lowered else (20, 9))
    assert run(path, values) == before
