"""A finding that `convert` can mend gives a line, and running that line makes the finding go away."""

import functools
import re
import shlex
import shutil
from pathlib import Path

import pytest

from npufleet import samples
from npufleet.lab.scenes import draw_scene
from npufleet.models import load_model
from support import faulty_models, graphs, needs
from support.site import findings

NAME = "it's my model"


def lines(finding):
    return [shlex.split(line)[1:] for line in re.findall(r"`(deploy convert [^`]*)`", finding["hint"] or "")]


def found(site, model, *flags):
    outcome = site.deploy("inspect", model, *flags, "--json")
    return findings(outcome.document["results"][0])


def case(code, build, flags, suffix="tflite", **more):
    return pytest.param(code, functools.partial(build, **more), flags.split(), suffix, id=f"{code}-{suffix}")


@pytest.mark.parametrize(
    ("code", "build", "flags", "suffix"),
    [
        case("mediatek-ops", faulty_models.pixel_yolo, "-t genio700", sigmoid="MTKEXT_LOGISTIC"),
        case("mediatek-ops", faulty_models.sigmoid, "", scale=0.01, zero_point=-50),
        case("crushed-scores", faulty_models.pixel_yolo, ""),
        case("custom-ops", faulty_models.ssd, "-t genio700"),
        case("compiler-lacks-ops", faulty_models.grouped, "-t genio700", groups=8),
        case("op-limits", faulty_models.grouped, "-t genio1200", groups=2),
        case("runtime-too-old", faulty_models.grouped, "-t imx8mp --bsp 5.15.32", groups=8),
        case(
            "runtime-too-old",
            faulty_models.int8_onnx,
            "-t imx8mp --bsp 6.1.1",
            "onnx",
            opset=21,
            ir_version=10,
        ),
        case("int8-on-nnapi", faulty_models.int8_onnx, "-t imx8mp --backend onnx-nnapi", "onnx"),
        case("dynamic-shape", faulty_models.dynamic_tflite, "-t genio700 --size 48x32"),
        case("dynamic-shape", faulty_models.int8_onnx, "", "onnx", batch=None),
        case("cpu-ops", faulty_models.float_edges, "-t imx93"),
    ],
)
@pytest.mark.slow
def test_the_line_mends_the_finding(site, code, build, flags, suffix):
    model = build(Path(f"{NAME}.{suffix}"))
    (line,) = lines(found(site, model, *flags)[code])
    outcome = site.deploy(*line)
    assert outcome.code == 0, outcome.err
    assert code not in found(site, line[-1], *flags)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_float_model_gets_one_line_for_all_its_findings_and_that_mends_them(site, home):
    needs.share_converters(home)
    shutil.copy(samples.DETECTOR_ONNX, "parts.onnx")
    Path("photos").mkdir()
    for seed in range(8):
        draw_scene(seed, (320, 240)).image.save(f"photos/{seed}.jpg")
    before, mended = found(site, "parts.onnx", "-t", "imx93"), {"npu-not-used", "cut-head"}
    (line,) = {tuple(lines(before[code])[0]) for code in mended}
    assert lines(found(site, "parts.onnx", "-t", "imx8mp")["float-model"])[0][:4] == list(line[:4])
    assert site.deploy(*line).code == 0
    assert not {*mended, "float-model"} & found(site, line[-1], "-t", "imx93").keys()


def test_the_cut_for_another_converter_ends_at_the_convolutions(site):
    shutil.copy(samples.DETECTOR_ONNX, "parts.onnx")
    _, line = lines(found(site, "parts.onnx", "-t", "genio700")["cut-head"])
    assert site.deploy(*line).code == 0
    cut = load_model(line[-1])
    makers = {op.name for op in cut.file.ops for output in cut.file.outputs if output.index in op.outputs}
    assert (len(cut.file.outputs), makers) == (2, {"Conv"})


def test_a_refusal_on_a_board_gives_the_line_and_the_result_runs_on_its_npu(site):
    site.add("a", "genio700")
    model = faulty_models.pixel_yolo(Path("-yolo.tflite").absolute(), "MTKEXT_LOGISTIC")
    photo = Path(samples.__file__).with_name("belt.jpg")
    line, *_ = lines(site.json("run", f"./{model.name}", photo, "--backend", "npu", code=1).only["error"])
    assert site.deploy(*line).code == 0
    assert site.json("run", line[-1], photo, "--backend", "npu").only["npu"]["verdict"] == "delegated"


def test_a_fault_that_convert_cannot_mend_gets_no_line(site):
    other = graphs.then(Path("other.tflite"), "MTKEXT_RSQRT")
    assert lines(found(site, other, "-t", "imx8mp")["mediatek-ops"]) == []
    newer = graphs.then(Path("newer.tflite"), "GELU")
    assert lines(found(site, newer, "-t", "imx8mp", "--bsp", "5.15.32")["runtime-too-old"]) == []


def test_a_command_is_never_broken_across_lines(site):
    model = faulty_models.pixel_yolo(Path(f"{'long name ' * 9}.tflite"))
    assert re.search(r"`deploy convert [^`\n]*_repaired.tflite'`", site.deploy("inspect", model).out)
