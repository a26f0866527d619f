"""One command for a mixed fleet, by the `variants` of the YAML file beside a model."""

import shutil

import pytest

from npufleet import samples
from npufleet.models import read_model
from npufleet.platforms.vela import compile_with_vela
from support.routes import MODEL, finds_the_parts, run, where


@pytest.fixture
def model(site):
    return shutil.copy(MODEL, site.folder / "parts.tflite")


def test_each_soc_gets_its_variant_and_the_rest_the_model(site, model, warm):
    compiled = compile_with_vela(read_model(MODEL))
    shutil.copy(compiled.path, site.folder / "own.tflite")
    shutil.copy(samples.DETECTOR_ONNX, site.folder / "float.onnx")
    (site.folder / "parts.yaml").write_text("variants:\n  i.MX 93: own.tflite\n  imx8mm: float.onnx\n")
    site.add("a", "imx93").add_source(MODEL)
    site.add("b", "imx8mm")
    site.add("c", "imx8mp")
    outcome = run(site, model=model)
    assert all(map(finds_the_parts, outcome.results))
    assert outcome["a"]["model"]["compiled_sha256"] == compiled.sha256
    assert outcome["b"]["backend"]["runtime"] == "onnxruntime"
    assert where(outcome["c"]) == ("vx", "delegated")


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("genio7000: parts.tflite", "Did you mean 'genio700'?"),
        ("imx93: gone.tflite", "gone.tflite: no such file"),
        ("imx93: parts.tflite\n  i.MX 93: parts.tflite", "imx93 is listed twice"),
    ],
)
def test_a_bad_variant_stops_the_command_before_any_board(site, model, lines, said):
    (site.folder / "parts.yaml").write_text(f"variants:\n  {lines}\n")
    site.add("a", "imx8mm")
    outcome = site.deploy("push", model, "-b", "a")
    assert outcome.code == 2
    assert said in outcome.err
    assert not (site.store("a") / "agents").exists()
