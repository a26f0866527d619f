"""Genio's MDLA: ncc-tflite, the Neuron Runtime's C API, neuronrt and the stable delegate."""

import json
import subprocess

import numpy as np
import pytest

from npufleet_agent.calls import Failure
from npufleet_agent.runtimes.dla import forms
from support import needs
from support.modelmaker import Node, T, tflite
from support.routes import MODEL, PHOTO, chain, finds_the_parts, int8, run, run_tensor, where
from support.site import findings

RUNTIME = "/usr/lib/libneuronusdk_runtime.mtk.so.6"
# Rows of 5, which the MDLA pads.
RAMP = np.arange(-40, 40, dtype="int8").reshape(1, 4, 4, 5)


def ncc(board, model, *flags):
    dla = model.with_suffix(".dla")
    subprocess.run([board.path("/usr/sbin/ncc-tflite"), *flags, model, "-o", dla], check=True)
    return dla


def with_host_sdk(site, **changes):
    board = site.add("a", "genio720", changes=changes)
    site.hosts["a"]["ncc_tflite"] = str(board.install_tool("/lab/host/bin/ncc-tflite", "ncc_tflite"))
    site.save()
    return board


def test_each_mdla_gets_its_own_arch_and_runs_through_the_c_api(site):
    boards = {"mdla3.0": site.add("a", "genio700"), "mdla2.0": site.add("b", "genio1200")}
    for result, (arch, board) in zip(run(site).results, boards.items(), strict=True):
        assert where(result) == ("neuron", "delegated")
        assert finds_the_parts(result)
        assert result["timing"]["p50_ms"] > 0
        assert [call[0] for call in board.calls("ncc-tflite")] == [f"--arch={arch}"]


def test_a_pushed_dla_runs_by_name_and_by_hand_on_an_old_python(site, warm):
    python = needs.board_python("tflite")
    board = site.add("a", "genio700", python=python)
    assert site.json("push", MODEL, "-b", "a").only["path"].endswith("current/parts/model.dla")
    assert finds_the_parts(run(site, model="parts").only)
    command = [python, site.store("a") / "agent.pyz", "run", "parts", PHOTO]
    printed = subprocess.run(command, env=board.env, capture_output=True, text=True, check=True).stdout
    assert "Backend: neuron " in printed
    assert printed.count(" gear ") == 3


def test_auto_goes_on_to_neuronrt_which_gives_a_mean_only(site, warm):
    board = site.add("a", "genio700")
    board.behave(library=RUNTIME, fail="prepare")
    board.behave(library="/usr/sbin/neuronrt", invoke_ms=100)
    outcome = site.deploy("run", MODEL, PHOTO, "--runs", 3, "--out", "out")
    assert "mean " in outcome.out
    assert "NeuronRuntimeV2_create returned 4 (bad data)" in outcome.err
    (result,) = json.loads((site.folder / "out/result.json").read_text())["results"]
    assert where(result) == ("neuronrt", "delegated")
    assert finds_the_parts(result)
    assert (result["timing"]["p50_ms"], result["timing"]["runs"]) == (None, 3)
    assert result["timing"]["mean_ms"] >= 100
    assert board.calls("neuronrt")[-1][:6] == ["-m", "hw", "-a", "model.dla", "-c", "3"]


def test_neuropilot_8_compiles_on_the_host_and_its_padding_is_undone(site):
    board = with_host_sdk(site, files={"/lab/ncc_archs": "mdla5.3"})
    result, output = run_tensor(site, chain(site.folder / "m.tflite", "RELU"), RAMP)
    assert where(result) == ("neuronrt", "delegated")
    assert np.array_equal(output * 256 - 128, RAMP)
    assert board.calls("ncc-tflite")[0][:3] == ["--arch=mdla5.3", "--suppress-output", "--disallow-bridge"]


def floats(site):
    # Four floats take 16 bytes both as they are and as a padded row of halves.
    model = chain(site.folder / "m.tflite", "RELU", tensor=lambda name: T(name, (1, 4)))
    return model, np.array([[-1, 0.5, 2, 3]], "float32")


@pytest.mark.slow
def test_a_float_model_is_relaxed_and_its_dense_output_is_not_taken_for_padded(site):
    board = with_host_sdk(site)
    model, array = floats(site)
    assert run_tensor(site, model, array, "--backend", "npu")[1].tolist() == [[0, 0.5, 2, 3]]
    assert [call[:2] for call in board.calls("ncc-tflite")] == [["--arch=mdla5.3,edma3.6", "--relax-fp32"]]
    dla = model.with_suffix(".dla")
    subprocess.run(
        [site.hosts["a"]["ncc_tflite"], *board.calls("ncc-tflite")[0][:2], model, "-o", dla], check=True
    )
    assert run_tensor(site, dla, array, "--source", model)[1].tolist() == [[0, 0.5, 2, 3]]


def test_the_mdla_alone_is_never_allowed_a_bridge(site):
    board = with_host_sdk(site, files={"/lab/ncc_archs": "mdla5.3"})
    run_tensor(site, *floats(site), "--backend", "npu", code=1)
    assert ["--disallow-bridge" in call for call in board.calls("ncc-tflite")] == [True]


def test_a_padded_float_output_comes_back_from_fp16():
    (form,) = forms("output", [{"shape": [1, 4], "dtype": "float32"}], [16], padded=True)
    assert form.unpack(np.arange(8, dtype="float16").tobytes()).tolist() == [[0, 1, 2, 3]]


def test_neuronrt_repeats_a_quick_model_until_whole_milliseconds_can_time_it(site):
    site.add("a", "genio700")
    result, _ = run_tensor(site, chain(site.folder / "m.tflite", "RELU"), RAMP, "--backend", "neuronrt")
    assert result["timing"]["mean_ms"] > 0
    assert int(site.boards["a"].calls("neuronrt")[-1][5]) > 1


@pytest.mark.slow
def test_the_apus_interrupt_proves_only_a_dla_that_deploy_compiled(site):
    board = site.add("a", "genio700")
    source = chain(site.folder / "m.tflite", "RELU")
    np.save(site.folder / "input.npy", RAMP)

    def verified(*words, code=0):
        npu = site.json("verify", *words, "input.npy", code=code).only["npu"]
        return npu["verdict"], "apu-ran" in [item["code"] for item in npu["evidence"]]

    assert verified(source, "--backend", "neuronrt") == ("proven", False)
    assert verified(ncc(board, source, "--arch=mdla3.0"), "--source", source) == ("delegated", True)
    assert verified(source, "--backend", "neuron-stable", code=1) == ("unknown", True)
    assert board.path("/lab/libneuronusdk_runtime.mtk.so.6.boost").read_text() == "100"


def test_a_host_compiler_of_another_major_version_is_refused(site):
    board = with_host_sdk(site, files={"/lab/ncc_version": "7.3.15"})
    error = run(site, "--backend", "npu", code=1).only["error"]
    assert "is version 7.3.15+lab, and the board's runtime, of version 8" in error["message"]
    assert board.calls("ncc-tflite") == []
    error = run(site, "--backend", "npu", "--force", code=1).only["error"]
    assert "another major version than ncc-tflite 7.3.15" in error["message"]


def test_the_users_padded_dla_runs_through_the_c_api_and_needs_its_source(site):
    board = site.add("a", "genio700")
    source = chain(site.folder / "m.tflite", "RELU")
    dla = ncc(board, source, "--arch=mdla3.0", "--suppress-output")
    result, output = run_tensor(site, dla, RAMP, "--source", source)
    assert where(result) == ("neuron", "delegated")
    assert np.array_equal(output * 256 - 128, RAMP)
    result, _ = run_tensor(site, dla, RAMP, "--force", code=1)
    assert "--source" in result["error"]["hint"]
    error = run(site, "--source", MODEL, "--backend", "neuron", model=dla, code=1).only["error"]
    assert "input 0 of the .dla has 80 bytes" in error["message"]


def test_mediateks_ops_are_refused_before_any_upload_and_grouped_when_forced(site):
    board = site.add("a", "genio700")
    model = chain(site.folder / "m.tflite", "MTKEXT_LOGISTIC", "RELU", "MTKEXT_LOGISTIC", "Other")
    result, _ = run_tensor(site, model, RAMP, code=1)
    assert "builtin_ignore_version" in result["error"]["hint"]
    assert "share one int8 scale" in result["error"]["hint"]
    assert not (site.store("a") / "files").exists()

    result, _ = run_tensor(site, model, RAMP, "--force", "--backend", "npu", code=1)
    assert result["error"]["message"] == (
        "ncc-tflite refuses MTKEXT_LOGISTIC at op 0, 2 (MDLA: unsupported operation); "
        "Other at op 3 (MDLA: unsupported operation)"
    )
    assert "builtin_ignore_version" in result["error"]["hint"]
    assert len(board.calls("ncc-tflite")) == 1


def test_an_op_version_that_the_compiler_cannot_read_is_explained(site):
    site.add("a", "genio700")
    model = tflite(site.folder / "m.tflite", [int8("a")], [int8("b")], [Node("EXP", ["a"], ["b"], 2)])
    result, _ = run_tensor(site, model, RAMP, "--backend", "npu", code=1)
    assert "an op's version that it does not know" in result["error"]["message"]


def test_the_stable_delegate_runs_only_when_named(site):
    options = {"allow_fp16": "true"}
    board = site.add("a", "genio720", delegate_options=options, backend="neuron-stable")
    board.behave(log=["fp16 is {option.allow_fp16}"])
    outcome = run(site)
    assert where(outcome.only) == ("neuron-stable", "unknown")
    assert outcome.only["npu"]["delegated_ops"] == 23
    assert finds_the_parts(outcome.only)
    assert "experimental-backend" in findings(outcome.only)
    assert "fp16 is 1" in outcome.file(outcome.only["log"]).read_text()
    assert "ncc-tflite is neither" in run(site, "--backend", "npu", code=1).only["error"]["message"]


def test_the_stable_delegates_options_go_where_its_version_reads_them(site):
    boards = [site.add("a", "genio700"), site.add("b", "genio720")]
    site.add("c", "genio720", changes={"files": {"/lab/stable_version": "1.2.0"}})
    for board in boards:
        board.behave(log=["fp16 {option.allow_fp16}, check {option.operation_check_mode}"])
    outcome = run(site, "--backend", "neuron-stable", code=1)
    *known, unknown = outcome.results
    assert all("fp16 1, check 2" in outcome.file(result["log"]).read_text() for result in known)
    assert "its version, 1.2.0, are not known" in unknown["error"]["message"]


@pytest.mark.parametrize(
    ("backend", "verdict"),
    [("auto", ("tflite-gpu", "gpu")), ("armnn", ("armnn", "gpu")), ("npu", ("nnapi", "unknown"))],
)
def test_the_genio_350_has_delegates_only(site, backend, verdict):
    site.add("a", "genio350")
    assert (
        where(run_tensor(site, chain(site.folder / "m.tflite", "RELU"), RAMP, "--backend", backend)[0])
        == verdict
    )


@pytest.mark.parametrize(("width", "stride"), [(80, 80), (40, 48), (20, 32)])
def test_the_strides_seen_on_a_genio_720(width, stride):
    (form,) = forms("output", [{"shape": [1, 255, width, width], "dtype": "int8"}], [255 * width * stride])
    assert form.stored_shape == (1, 255, width, stride)
    array = np.random.default_rng(0).integers(-128, 127, form.shape, "int8")
    assert np.array_equal(form.unpack(form.pack(array)), array)


def test_a_size_that_fits_no_form_is_not_guessed_at():
    with pytest.raises(Failure, match="fits no known form"):
        forms("output", [{"shape": [1, 20], "dtype": "int8"}], [24])
