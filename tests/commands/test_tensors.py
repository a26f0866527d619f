"""`run` on arrays: state, dynamic shapes, signatures, and outputs that are no numbers."""

from pathlib import Path

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from npufleet.errors import ModelError
from npufleet.models import load_model
from npufleet_agent.vision import InputError
from npufleet_agent.vision.arrays import read_arrays
from npufleet_agent.worker.outputs import odd_outputs
from support import needs
from support.modelmaker import Node, T, onnx, tflite
from support.site import findings


def save(name, values):
    Path(name).parent.mkdir(exist_ok=True)
    np.save(name, np.asarray(values, np.float32))
    return name


def firsts(result):
    return [item["tensors"][0]["values"][0] for item in result["inputs"]]


def edited(path, edit):
    model = schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)
    edit(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    return path


def recurrent(path):
    """Each model gives the sum of its inputs so far. This one keeps it in a variable tensor."""
    inner = [T("h", (1, 4)), T("w", (4, 4), data=np.eye(4)), T("b", (4,), data=np.zeros(4))]
    ops = [Node("RNN", "xwwbh", "y", options=schema.RNNOptionsT())]
    tflite(path, [T("x", (1, 4))], [T("y", (1, 4))], ops, inner)
    return edited(path, lambda model: setattr(model.subgraphs[0].tensors[2], "isVariable", True))


def with_resource(path):
    """This one keeps it in a resource variable, which a second graph sets to zero once."""
    options, once = schema.VarHandleOptionsT(), schema.CallOnceOptionsT()
    options.container, options.sharedName, once.initSubgraphIndex = "", "sum", 1
    ops = [
        Node("CALL_ONCE", "", "", options=once),
        Node("VAR_HANDLE", "", "v", options=options),
        Node("READ_VARIABLE", "v", "h"),
        Node("ADD", "xh", "y", options=schema.AddOptionsT()),
        Node("ASSIGN_VARIABLE", "vy", ""),
        Node("ASSIGN_VARIABLE", "vz", ""),
    ]
    inner = [T("v", (), "resource"), T("h", (1, 4)), T("z", (1, 4), data=np.zeros(4))]

    def split(model):
        main, start = model.subgraphs[0], schema.SubGraphT()
        start.tensors, start.operators = main.tensors, [main.operators[1], main.operators.pop()]
        start.inputs = start.outputs = []
        model.subgraphs.append(start)

    return edited(tflite(path, [T("x", (1, 4))], [T("y", (1, 4))], ops, inner), split)


def with_state_tensors(path):
    """This one leaves it to its caller."""
    path.with_suffix(".yaml").write_text("state: {h: y}")
    inputs = [T("x", (1, 4)), T("h", (1, 4))]
    return onnx(path.with_suffix(".onnx"), inputs, [T("y", (1, 4))], [Node("Add", "xh", "y")])


@pytest.mark.parametrize("build", [recurrent, with_resource, with_state_tensors])
def test_state_is_fresh_for_each_input_unless_it_is_carried(site, build):
    site.add("a", None)
    model = build(site.folder / "m.tflite")
    steps = [save("steps/1.npy", [1] * 4), save("steps/2.npy", [2] * 4)]
    assert firsts(site.json("run", model, "steps", "--runs", "20").only) == [1, 2]
    assert firsts(site.json("run", model, "steps/*.npy", steps[0], "--carry-state").only) == [1, 3, 4]


def test_a_stateful_release_on_a_delegate(site):
    site.add("a")
    site.json("push", recurrent(site.folder / "m.tflite"), "-b", "a")
    result = site.json("run", "m", save("1.npy", [1] * 4), save("2.npy", [2] * 4)).only
    assert (firsts(result), result["npu"]["verdict"]) == ([1, 2], "delegated")
    outcome = site.json("run", "m", "1.npy", save("10.npy", [1] * 4), "2.npy", "--carry-state")
    assert "runs 10.npy before 2.npy" in outcome.err


def window(path):
    """The sum of each 16 values in a row, which a shorter input cannot give."""
    if path.suffix == ".onnx":
        ends = [T("x", (1, 1, None))], [T("y", (1, 1, None))]
        return onnx(path, *ends, [Node("Conv", "xw", "y")], [T("w", (1, 1, 16), data=np.ones(16))])
    options = schema.Conv2DOptionsT()
    options.strideH, options.strideW, options.padding = 1, 1, schema.Padding.VALID
    inner = [T("w", (1, 1, 16, 1), data=np.ones(16)), T("b", (1,), data=[0])]
    ends = [T("x", (1, 1, None, 1))], [T("y", (1, 1, None, 1))]
    return tflite(path, *ends, [Node("CONV_2D", "xwb", "y", options=options)], inner)


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite"])
def test_each_array_gives_a_dynamic_input_its_shape(site, name):
    site.add("a", None)
    waves = [save(f"{length}.npy", np.ones(length)) for length in (64, 2, 20)]
    result = site.json("run", window(site.folder / name), *waves, code=1).only
    long, short, other = result["inputs"]
    assert (long["tensors"][0]["values"], other["tensors"][0]["values"]) == ([16] * 49, [16] * 5)
    assert short["status"] == "failed" and "guessed-size" not in findings(result)
    assert "values of 2.npy" in site.json("run", name, "2.npy", code=1).err


def test_the_warm_up_takes_the_first_inputs_values(site):
    """Noise would ask for the row 0 or 1, and so for the row -9 or -8 of two."""
    site.add("a", None)
    inner = [T("nine", (), "int64", data=9), T("table", (2, 1), data=[5, 7]), T("row", (1,), "int64")]
    ops = [Node("Sub", ["x", "nine"], ["row"]), Node("Gather", ["table", "row"], ["y"])]
    model = onnx(site.folder / "m.onnx", [T("x", (1,), "int64")], [T("y", (1, 1))], ops, inner)
    assert firsts(site.json("run", model, save("x.npy", [10])).only) == [7]
    assert site.json("verify", model, "x.npy").only["agreement"]["verdict"] != "mismatch"


def test_an_array_gives_an_image_its_size_and_needs_no_scaling(site):
    site.add("a", None)
    ends = [T("x", (1, 3, None, None))], [T("y", (1, 3))]
    model = onnx(
        site.folder / "m.onnx", *ends, [Node("ReduceMax", "x", "y", options={"axes": [2, 3], "keepdims": 0})]
    )
    result = site.json("run", model, save("x.npy", np.ones((1, 3, 10, 12))), "--task", "classify").only
    assert not {"guessed-size", "guessed-preprocessing"} & set(findings(result))


@pytest.mark.parametrize(
    ("declared", "given", "shape"),
    [
        ((None, None), (576,), (1, 576)),
        ((None, 4), (3, 4), (3, 4)),
        ((1, None, 80), (50, 80), (1, 50, 80)),
        ((1, None, 80), (160,), (1, 2, 80)),
        ((None, None, 1), (1, 9), (1, 9, 1)),
        ((1, None), (1, 1, 9), (1, 9)),
        ((1, None, 80), (80, 50), None),
        ((1, None, 80), (100,), None),
        ((1, None), (2, 9), None),
        ((1, None), (0,), None),
    ],
)
def test_how_an_array_meets_a_dynamic_shape(site, declared, given, shape):
    specs = load_model(onnx(site.folder / "m.onnx", [T("x", declared)], [T("y", (2, 2, 2))])).layout["inputs"]
    data = Path(save("x.npy", np.zeros(given))).read_bytes()
    if shape:
        assert read_arrays(data, "x.npy", specs)[0].shape == shape
    else:
        with pytest.raises(InputError, match="does not fit"):
            read_arrays(data, "x.npy", specs)


def two_signatures(path):
    """`double` takes 4 values, and `square` 8."""

    def graph(op, size):
        made = tflite(
            path, [T(f"in{size}", (1, size))], [T("y", (1, size))], [Node(op, [f"in{size}"] * 2, "y")]
        )
        return schema.ModelT.InitFromPackedBuf(made.read_bytes(), 0)

    def join(model):
        square.subgraphs[0].operators[0].opcodeIndex = 1
        model.subgraphs += square.subgraphs
        model.operatorCodes += square.operatorCodes
        model.signatureDefs = []
        for index, name in enumerate(("double", "square")):
            signature, entry = schema.SignatureDefT(), schema.TensorMapT()
            entry.name, signature.signatureKey, signature.subgraphIndex = "x", name, index
            signature.inputs, signature.outputs = [entry], []
            model.signatureDefs.append(signature)

    square = graph("MUL", 8)
    graph("ADD", 4)
    return edited(path, join)


def test_a_signature_is_picked_and_its_ops_are_the_ones_counted(site):
    site.add("a")
    model = two_signatures(site.folder / "m.tflite")
    result = site.json("run", model, save("4.npy", [3] * 4)).only
    assert firsts(result) == [6] and "'double', 'square'" in findings(result)["guessed-signature"]["message"]
    result = site.json("run", model, save("8.npy", [3] * 8), "--signature", "square").only
    assert (firsts(result), result["npu"]["delegated_ops"]) == ([9], 1)
    assert "guessed-signature" not in findings(result)
    described = site.json("inspect", model, "--signature", "square").only["description"]
    assert (described["signatures"], described["signature"]) == (["double", "square"], "square")
    assert (described["path"], described["inputs"][0]["shape"]) == (str(model), [1, 8])
    assert "Did you mean 'square'?" in site.json("run", model, "8.npy", "--signature", "sqare", code=2).err


def test_state_that_cannot_be_carried(site):
    site.add("a", None)
    model, wave = window(site.folder / "m.onnx"), save("x.npy", np.ones(16))
    assert "keeps no state" in site.json("run", model, wave, "--carry-state", code=2).err
    assert "one of the two" in site.json("run", model, wave, "--carry-state", "--runs", "2", code=2).err
    with pytest.raises(ModelError, match="`state` names 'z', which is none of y"):
        load_model(model, overrides={"state": {"x": "z"}})


def test_outputs_that_are_no_numbers_are_warnings(site):
    site.add("a", None)
    model = onnx(site.folder / "m.onnx", [T("x", (1, 2))], [T("y", (1, 2))], [Node("Identity", "x", "y")])
    values = {"sound": 9e5, "nan": np.nan, "infinite": -np.inf, "huge": 1e9, "later": np.nan}
    result = site.json(
        "run", model, *(save(f"{name}.npy", [1, value]) for name, value in values.items())
    ).only
    assert [
        (one["code"], one["message"].split(",")[0])
        for one in result["findings"]
        if one["severity"] == "warning"
    ] == [(f"{kind}-output", f"For {kind}.npy") for kind in ("nan", "infinite", "huge")]


@pytest.mark.parametrize(("count", "kinds"), [(1, []), (2, ["nan"])])
def test_rows_past_an_ssds_count_mean_nothing(count, kinds):
    layout = {
        "outputs": [{"name": "scores"}, {"name": "count"}],
        "head": {"levels": [{"parts": {"count": {"output": 1}}}]},
    }
    outputs = [np.float32([[0.5, np.nan]]), np.float32([count])]
    assert [odd["kind"] for odd in odd_outputs(layout, outputs)] == kinds


@pytest.mark.slow
def test_real_models_with_state(site):
    site.add("a", None)
    field = needs.kit("field")
    lstm = site.json(
        "run", field / "keras_lstm_mnist_ptq.tflite", field / "lstm_half_nine.npy", "--runs", "9"
    )
    best = lstm.only["inputs"][0]["classes"][0]
    assert (best["class_id"], best["score"]) == (9, pytest.approx(0.8, abs=0.03))
    voice = site.json("run", field / "silero_vad.onnx", field / "vad_zeros.npz").only
    assert firsts(voice) == [pytest.approx(0.00167, abs=1e-5)]
