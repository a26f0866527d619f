"""`deploy eval` on drawn scenes, whose ground truth is exact."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from npufleet import samples
from npufleet.lab.scenes import draw_scene
from support import needs
from support.modelmaker import Node, T, onnx
from support.site import findings

MODEL = samples.DETECTOR_TFLITE
# Not the model's order, so that only pairing by name can score.
NAMES = ["Gear", "Washer", "Nut", "Bolt"]
WIDTH, HEIGHT = 320, 240


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    """The same six photos as a YOLO dataset and as COCO JSON."""
    folder = tmp_path_factory.mktemp("scenes")
    (folder / "images").mkdir()
    (folder / "labels").mkdir()
    images, annotations = [], []
    for number in range(6):
        scene = draw_scene(900_000 + number, (WIDTH, HEIGHT))
        scene.image.save(folder / f"images/{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": WIDTH, "height": HEIGHT})
        lines = []
        for part in scene.parts:
            (x, y, right, bottom), kind = part.box, NAMES.index(part.label.title())
            annotations.append(
                {"image_id": number, "category_id": kind + 10, "bbox": [x, y, right - x, bottom - y]}
            )
            box = np.array([(x + right) / 2, (y + bottom) / 2, right - x, bottom - y]) / ([WIDTH, HEIGHT] * 2)
            lines.append(" ".join(map(str, [kind, *box.tolist()])))
        (folder / f"labels/{number}.txt").write_text("\n".join(lines))
    categories = [{"id": index + 10, "name": name} for index, name in enumerate(NAMES)]
    (folder / "coco.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    (folder / "data.yaml").write_text(f"val: images\nnames: {NAMES}\n")
    return folder


def failed_gates(result):
    return [gate["name"] for gate in result["gates"] if not gate["passed"]]


def test_the_npu_the_cpu_and_the_source_side_by_side(site, scenes):
    site.add("a")
    words = ["--source", samples.DETECTOR_ONNX, "--backend", "npu,cpu", "--min-map", "0.6"]
    npu, cpu = site.json("eval", MODEL, scenes, *words, "--max-drop", "0.1").results
    assert (npu["backend"]["name"], npu["npu"]["verdict"], cpu["backend"]["name"]) == (
        "vx",
        "delegated",
        "cpu",
    )
    assert (npu["photos"], npu["timing"]["runs"], npu["inputs"], set(npu["per_class"])) == (
        6,
        6,
        [],
        set(NAMES),
    )
    assert npu["metrics"]["map50"] > 0.9
    assert npu["cpu"] == {
        "metrics": cpu["metrics"],
        "latency_ms": cpu["timing"]["p50_ms"],
        "sha256": cpu["model"]["sha256"],
    }
    best = max(npu[name]["metrics"]["map50_95"] for name in ("cpu", "source"))
    assert npu["source"]["sha256"] != npu["model"]["sha256"]
    assert npu["drop"] == pytest.approx(best - npu["metrics"]["map50_95"])
    as_coco = site.json("eval", MODEL, scenes / "coco.json", "--no-cpu").only
    assert (as_coco["cpu"], as_coco["drop"]) == (None, None)
    assert as_coco["metrics"] == pytest.approx(npu["metrics"], abs=0.005)


def test_without_a_gate_a_lost_score_is_warned_of(site, scenes):
    site.add("spoiled").behave(output="zero_scores")
    site.add("well")
    outcome = site.json("eval", MODEL, scenes, "--limit", 2)
    assert ["accuracy-drop" in findings(result) for result in outcome.results] == [True, False]
    assert "Much of the score is lost on spoiled." in outcome.file("report.html").read_text()


def test_gates_fail_a_spoiled_npu_and_one_that_did_not_run(site, scenes):
    site.add("spoiled").behave(output="zero_scores")
    site.add("idle").behave(take_nothing=True)
    shown = site.deploy(
        "eval", MODEL, scenes, "--limit", 2, "--min-map", 0.5, "--max-drop", 0.02, "--out", "run"
    )
    spoiled, idle = json.loads((site.folder / "run/result.json").read_text())["results"]
    assert (shown.code, failed_gates(spoiled), failed_gates(idle)) == (1, ["min-map", "max-drop"], ["npu"])
    assert (spoiled["metrics"]["map50_95"], spoiled["photos"]) == (0, 2)
    assert (spoiled["photos_with_mistakes"], len(spoiled["worst"])) == (2, 2)
    for photo in spoiled["worst"]:
        assert photo["missed"] and not photo["extra"]
        assert all((site.folder / "run" / photo[name]).exists() for name in ("picture", "truth_picture"))
    assert f"{spoiled['cpu']['metrics']['map50_95']:.3f}" in shown.out
    assert "(simulated)" in shown.out


def test_a_bad_photo_costs_only_itself_and_a_crash_gives_no_score(site, scenes):
    shutil.copytree(scenes, "set")
    (site.folder / "set/images/3.png").write_text("not a photo")
    site.add("a", None)
    site.add("b").behave(segfault="invoke")
    outcome = site.json("eval", MODEL, "set", code=1)
    assert (outcome["a"]["photos"], [item["input"][-5:] for item in outcome["a"]["inputs"]]) == (5, ["3.png"])
    assert outcome["a"]["metrics"]["map50"] > 0.9
    assert (outcome["b"]["status"], outcome["b"]["metrics"]) == ("failed", None)


def test_top_1_and_top_5_of_a_release(site):
    """The model ranks six classes by a photo's red, green and blue, then by their opposites."""
    weights = T("w", (3, 6), data=np.c_[np.eye(3), -np.eye(3)] / 50)
    ops = [
        Node("GlobalAveragePool", "x", "p"),
        Node("Flatten", "p", "f"),
        Node("MatMul", "fw", "l"),
        Node("Softmax", "l", "y"),
    ]
    onnx(site.folder / "hues.onnx", [T("x", (1, 3, 8, 8))], [T("y", (1, 6))], ops, [weights])
    (site.folder / "hues.yaml").write_text(
        "names: [red, green, blue, cyan, magenta, yellow]\nmean: 0\nstd: 1\n"
    )
    for name, colour in [
        ("red/a", "red"),
        ("red/b", "lime"),
        ("Blue/a", "blue"),
        ("cyan/a", "red"),
        ("pink/a", "red"),
    ]:
        (site.folder / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(site.folder / f"set/{name}.png")
    site.add("a", None)
    site.json("push", "hues.onnx", "-b", "a")
    result = site.json("eval", "hues", "set", "--min-top1", 0.6, code=1).only
    assert (result["metrics"], failed_gates(result)) == ({"top1": 0.5, "top5": 0.75}, ["min-top1"])
    assert result["error"]["message"] == "Top-1 is 0.5000, under 0.6"
    assert result["per_class"] == {"Blue": 1, "cyan": 0, "red": 0.5}
    assert "pink" in findings(result)["classes-unmatched"]["message"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--min-map", "35"], "fraction of 1"),
        (["--min-top1", "0.5"], "Use --min-map"),
        (["--max-drop", "0.1", "--no-cpu"], "needs the CPU's score"),
        (["--backend", "npuu"], "Did you mean 'npu'?"),
        (["--task", "raw"], "cannot be scored"),
    ],
)
def test_bad_usage_touches_no_board(site, scenes, words, complaint):
    site.add("a", None)
    assert complaint in site.json("eval", MODEL, scenes, *words, code=2).err
    assert not (site.folder / "results").exists()


@pytest.mark.slow
def test_yolo11n_on_the_kits_coco_photos(site):
    model = needs.kit("models/yolo11n_full_integer_quant.tflite")
    site.add("a", None, threads=1)
    result = site.json("eval", model, needs.kit("coco"), "--conf", "0.25").only
    assert (result["photos"], result["metrics"]["map50_95"]) == (48, pytest.approx(0.368, abs=0.02))
