"""Reading a model does not load its weights."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from npufleet.errors import ModelError
from npufleet.models import read_model
from npufleet.models.onnx import protobuf


@pytest.fixture
def large(tmp_path):
    weights = numpy_helper.from_array(np.ones((2048, 1024), np.float32), "weights")
    bias = helper.make_node(
        "Constant", [], ["bias"], value=numpy_helper.from_array(np.ones((512, 1024), np.float32))
    )
    nodes = [
        bias,
        helper.make_node("MatMul", ["x", "weights"], ["y"]),
        helper.make_node("Add", ["y", "bias"], ["z"]),
    ]
    ends = [
        [helper.make_tensor_value_info(name, 1, [512, width])] for name, width in (("x", 2048), ("z", 1024))
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "large", *ends, [weights])), tmp_path / "large.onnx")
    return tmp_path / "large.onnx"


def test_the_graph_is_the_same_without_its_weights(large, monkeypatch):
    read_model(large)
    tracemalloc.start()
    slim = read_model(large)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < large.stat().st_size / 3
    monkeypatch.setattr(protobuf, "_LARGE_BYTES", 1 << 40)
    assert read_model(large) == slim


def test_a_cut_inside_the_weights_is_noticed(large):
    large.write_bytes(large.read_bytes()[: 5 << 20])
    with pytest.raises(ModelError, match="truncated"):
        read_model(large)
