"""`deploy inspect`, and its checks in the other commands."""

import re

import pytest

from npufleet import samples
from support import graphs
from support.modelmaker import T, tflite
from support.site import findings

MODEL = samples.DETECTOR_TFLITE


def test_a_model_is_described_with_no_inventory(site):
    result = site.json("inspect", MODEL).only
    model = result["description"]
    assert (result["board"], result["target"], result["findings"]) == (None, None, [])
    assert (model["task"], model["arithmetic"], model["ops"]["CONV_2D"]) == ("detect", "integer", 12)
    assert model["labels"] == ["bolt", "nut", "washer", "gear"]
    assert (model["outputs"][0]["shape"], model["outputs"][0]["scale"]) == ([1, 8, 576], 1 / 256)
    shown = site.deploy("inspect", MODEL).out
    assert all(
        words in shown for words in ("1x192x192x3", "CONV_2D x12", "metadata.json", "no problem found")
    )
    assert list(site.folder.iterdir()) == []


def test_each_target_gets_a_result_and_vela_is_asked(site):
    pytest.importorskip("ethosu.vela")
    results = site.json(
        "inspect", MODEL, "-t", "imx93", "--target", "i.MX 8M Plus,genio700", "-t", "imx93"
    ).results
    assert [(result["target"], result["backend"]["name"]) for result in results] == [
        ("imx93", "ethosu"),
        ("imx8mp", "vx"),
        ("genio700", "neuron"),
    ]
    assert results[0]["forecast"] == {"basis": "vela", "partitions": 1, "cpu_ops": {}, "unknown_ops": {}}
    assert "per-channel-weights" in findings(results[1])


def test_mediateks_logistic_on_a_genio_700(site):
    model = graphs.pose(site.folder / "pose.tflite", "MTKEXT_LOGISTIC")
    result = site.json("inspect", model, "--target", "genio700", code=1).only
    refusal, risk = findings(result)["mediatek-ops"], findings(result)["shared-scale-risk"]
    assert (result["status"], refusal["severity"], risk["severity"]) == ("failed", "error", "warning")
    assert "MTKEXT_LOGISTIC (ops 1, 2)" in refusal["message"]
    shown = site.deploy("inspect", model, "--target", "genio700", "--source", samples.DETECTOR_ONNX)
    assert shown.code == 1
    assert "tflite_op_export_spec='builtin_ignore_version'" in shown.out
    assert re.search(r"`deploy convert \S*parts.onnx --cut-at [^`\n]*`", shown.out)


def test_a_socs_variant_is_what_is_checked(site):
    graphs.layer(site.folder / "model.tflite", "float32", "float32")
    graphs.layer(site.folder / "small.tflite")
    (site.folder / "model.yaml").write_text("variants:\n  imx95: small.tflite\n")
    results = site.json("inspect", "model.tflite", "-t", "imx95", "-t", "imx943", "--no-load", code=1).results
    assert [(result["description"]["path"], result["status"]) for result in results] == [
        ("small.tflite", "ok"),
        ("model.tflite", "failed"),
    ]


def test_live_boards_and_their_releases(site):
    site.add("a")
    site.add("b", "imx95").path("/dev/neutron0").unlink()
    outcome = site.json("inspect", MODEL, "--board", "all")
    assert (outcome["a"]["target"], outcome["a"]["simulated"], outcome["a"]["backend"]["name"]) == (
        "imx8mp",
        True,
        "vx",
    )
    assert "/dev/neutron0 is missing" in findings(outcome["b"])["backend-unavailable"]["message"]
    assert "a (simulated), imx8mp, BSP" in site.deploy("inspect", MODEL, "-b", "a").out
    assert "no release" in site.deploy("inspect", "parts", "-b", "a").err
    site.json("push", MODEL, "-b", "a")
    assert site.json("inspect", "parts", "-b", "a").only["model"] == outcome["a"]["model"]


def test_crushed_scores_run_loudly_and_never_verify(site):
    from ai_edge_litert import schema_py_generated as schema
    from flatbuffers import Builder

    model = schema.ModelT.InitFromPackedBuf(MODEL.read_bytes(), 0)
    graph = model.subgraphs[0]
    coarse = schema.TensorT()
    coarse.name, coarse.shape, coarse.type = (
        "coarse",
        graph.tensors[graph.outputs[0]].shape,
        schema.TensorType.INT8,
    )
    coarse.quantization = schema.QuantizationParametersT()
    coarse.quantization.scale, coarse.quantization.zeroPoint = [0.3], [-128]
    code, op = schema.OperatorCodeT(), schema.OperatorT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.QUANTIZE
    op.opcodeIndex, op.inputs, op.outputs = len(model.operatorCodes), graph.outputs, [len(graph.tensors)]
    model.operatorCodes.append(code)
    graph.tensors.append(coarse)
    graph.operators.append(op)
    graph.outputs = op.outputs
    builder = Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    (site.folder / "crushed.tflite").write_bytes(builder.Output())
    site.add("a")
    ran = site.json("run", "crushed.tflite", samples.PHOTO).only
    assert (ran["npu"]["verdict"], findings(ran)["crushed-scores"]["severity"]) == ("delegated", "error")
    site.json("push", "crushed.tflite", "-b", "a")
    gates = site.json("verify", "crushed", samples.PHOTO, code=1).only["gates"]
    assert "checks" in [gate["name"] for gate in gates if not gate["passed"]]


def test_a_files_own_words_stay_text(site):
    model = tflite(
        site.folder / "m.tflite", [T("[red]\x1b[2Jx", (1, 4))], [T("y", (1, 4))], files={"a.txt": "\x1b]0;"}
    )
    shown = site.deploy("inspect", model).out
    assert "[red]\\x1b[2Jx" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--target", "imx8mpp"], "Did you mean 'imx8mp'?"),
        (["--target", "imx93", "--bsp", "6.6"], "not a known BSP"),
        (["--bsp", "6.6.52"], "needs a target"),
        (["--target", "imx93", "--board", "all"], "not both"),
    ],
)
def test_bad_usage(site, words, complaint):
    assert complaint in site.json("inspect", MODEL, *words, code=2).err
