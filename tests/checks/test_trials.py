"""`inspect --try` and `--choose`: finding a model's scaling, and writing it down."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from npufleet import samples
from npufleet.models import load_model
from npufleet.operations.inspect.scalings import settle, usual_scalings
from npufleet.results.inspection import ScalingTrial
from npufleet.results.records import InputResult
from support.modelmaker import Node, T, onnx
from support.site import findings


def lit_side(path, last="Softmax"):
    """Tells which half of a photo is brighter. Only pixels of 0..255 make it sure."""
    kernel = np.ones((2, 3, 16, 16)) / 3 / 256 / 16
    kernel[0, :, :, 8:] *= -1
    kernel[1] = -kernel[0]
    ops = [Node("Conv", "xw", "c"), Node("Flatten", "c", "f"), Node(last, "f", "y")]
    return onnx(path, [T("x", (1, 3, 16, 16))], [T("y", (1, 2))], ops, [T("w", kernel.shape, data=kernel)])


@pytest.fixture
def model(site):
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[:, :32] = 255
    Image.fromarray(pixels).save("left.png")
    return lit_side(Path("m.onnx"))


def rated(model, photos=1, **supports):
    """The usual scalings, with these supports and 0 for the rest."""
    names = {"unit": "0..1", "signed": "-1..1", "pixels": "0..255", "caffe": "caffe"}
    given = {
        names[key.removesuffix("_bgr")] + "-bgr" * key.endswith("_bgr"): value
        for key, value in supports.items()
    }
    inputs = (InputResult(input="a.jpg"),) * photos
    return [
        ScalingTrial(**{**vars(one), "support": given.get(one.name, 0.0), "inputs": inputs})
        for one in usual_scalings(model)
    ]


@pytest.mark.parametrize(
    ("photos", "supports", "written"),
    [
        (1, {"pixels": 0.9, "pixels_bgr": 0.2}, "mean: 0.0\nstd: 1.0\nbgr: false\n"),
        (1, {"unit": 0.3, "unit_bgr": 0.9}, "mean: 0.0\nstd: 255.0\nbgr: true\n"),
        (1, {"unit": 0.7, "unit_bgr": 0.9}, "mean: 0.0\nstd: 255.0\n"),
        (1, {"unit": 0.9, "signed": 0.7}, None),
        (1, {"unit": 0.6}, None),
        (1, {"caffe_bgr": 0.95, "pixels": 0.6}, None),
        (5, {"unit": 0.6, "unit_bgr": 0.5, "signed": 0.4}, "mean: 0.0\nstd: 255.0\n"),
    ],
)
def test_only_what_the_answers_support_is_written(model, photos, supports, written):
    loaded = load_model(model)
    settle(loaded, rated(loaded, photos, **supports))
    assert (Path("m.yaml").read_text() if Path("m.yaml").exists() else None) == written


def test_the_users_own_scaling_is_replaced_only_when_they_choose(site, model):
    Path("m.yaml").write_text("std: 255  # from the paper\n")
    loaded = load_model(model)
    chosen, (finding,) = settle(loaded, rated(loaded, pixels=0.9))
    assert chosen is None and "--choose 0..255" in finding.hint
    result = site.json("inspect", model, "--choose", "-1..1-bgr", "--no-load").only
    assert Path("m.yaml").read_text() == "std: 127.5  # from the paper\nmean: 127.5\nbgr: true\n"
    assert result["description"]["preprocessing"]["bgr"] is True


def test_a_trial_shows_each_answer_and_a_tie_writes_nothing(site, model):
    """This model subtracts one half from the other, so it cannot tell whether a mean was taken off."""
    Path("m.yaml").write_text("labels: [left, right]\n")
    result = site.json("inspect", model, "--try", "left.png").only
    sure = [one["name"] for one in result["scalings"] if one["inputs"][0]["classes"][0]["score"] > 0.99]
    assert sure == ["0..255", "0..255-bgr", "caffe-bgr"]
    assert {"scaling-undecided", "guessed-preprocessing"} <= set(findings(result))
    assert Path("m.yaml").read_text() == "labels: [left, right]\n"


@pytest.mark.slow
def test_a_trained_detectors_scaling_is_found(site):
    """The sample takes 0..1. With its first weights divided by 255, it takes 0..255."""
    import onnx as library

    whole = library.load(samples.DETECTOR_ONNX)
    first = next(node for node in whole.graph.node if node.op_type == "Conv")
    kernel = next(one for one in whole.graph.initializer if one.name == first.input[1])
    kernel.CopyFrom(
        library.numpy_helper.from_array(library.numpy_helper.to_array(kernel) / np.float32(255), kernel.name)
    )
    library.save(whole, "m.onnx")
    Path("m.yaml").write_text("# Ours\n")
    outcome = site.json("inspect", "m.onnx", "--try", samples.PHOTO)
    (chosen,) = [one for one in outcome.only["scalings"] if one["chosen"]]
    assert chosen["name"] == "0..255" and outcome.file(chosen["inputs"][0]["picture"]).exists()
    assert Path("m.yaml").read_text().startswith("# Ours\nmean: 0.0\nstd: 1.0\n")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--try"], "needs photos"),
        (["left.png"], "takes one model"),
        (["--try", "m.onnx"], "m.onnx"),
        (["--try", "left.png", "--board", "all"], "on this computer"),
    ],
)
def test_bad_usage(site, model, words, complaint):
    assert complaint in site.json("inspect", model, *words, code=2).err
    assert not Path("results").exists()
