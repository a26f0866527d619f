"""`compare` on two runs of `eval`, and on two of `run`."""

from dataclasses import replace

import pytest

from npufleet.results.answer_changes import compare_photos
from npufleet.results.evaluation import EvalResult
from npufleet.results.records import Backend, ClassScore, Detection, InputResult, ModelId, ModelResult, Npu
from support.sweeps import failed, save

RAN = {
    "model": ModelId("net", "ab" * 32),
    "backend": Backend("vx", "litert", "npu", 4),
    "npu": Npu("delegated"),
}
ON_CPU = {"backend": Backend("cpu", "litert", "cpu", 4), "npu": Npu("cpu")}
BOLT = Detection(0, "bolt", 0.9, (0, 0, 100, 100))


def scored(score, board="a", **changes):
    return EvalResult(board=board, metrics={"map50_95": score}, **{**RAN, **changes})


@pytest.mark.parametrize(
    ("new", "flags", "outcome", "code"),
    [
        (scored(0.49), [], "same", 0),
        (scored(0.48), [], "less-accurate", 1),
        (scored(0.48), ["--max-drop", "0.03"], "same", 0),
        (scored(0.6, model=ModelId("v2", "cd" * 32)), [], "more-accurate", 0),
        (scored(0.5, **ON_CPU), [], "worse-verdict", 1),
        (failed(scored(0.5)), [], "broken", 1),
        (EvalResult(board="a", status="unreachable"), ["--allow-unreachable", "1"], "missing", 1),
    ],
)
def test_a_drop_in_accuracy_is_a_gate(site, new, flags, outcome, code):
    runs = save("base", [scored(0.5)], "eval"), save("new", [new], "eval")
    assert site.json("compare", *runs, *flags, "--out", "both", code=code).only["outcome"] == outcome
    assert outcome in site.deploy("compare", *runs, *flags).out
    assert outcome in site.deploy("report", "both", "-o", "-").out


def test_a_drop_names_its_metric_as_the_table_does(site):
    runs = save("base", [scored(0.5)], "eval"), save("new", [scored(0.4)], "eval")
    message = site.json("compare", *runs, code=1).only["error"]["message"]
    assert message == "Box mAP50-95 fell from 0.5000 to 0.4000"
    assert "Box mAP50-95" in site.deploy("compare", *runs).out


def test_an_absent_board_can_be_excused(site):
    save("base", [scored(0.5), scored(0.5, "b")], "eval")
    save("new", [scored(0.5), EvalResult(board="b", status="unreachable")], "eval")
    site.json("compare", "base", "new", code=1)
    assert site.json("compare", "base", "new", "--allow-unreachable", "1")["b"]["status"] == "skipped"


def test_runs_that_do_not_compare_are_refused(site):
    save("base", [scored(0.5)], "eval")
    save("sample", [scored(0.5)], "eval", options={"limit": 10})
    save("photos", [ModelResult(board="a")], "run")
    assert "--limit" in site.json("compare", "base", "sample", code=2).err
    assert "is a run of `run`" in site.json("compare", "base", "photos", code=2).err
    assert "--threshold" in site.json("compare", "base", "base", "--threshold", "5%", code=2).err


@pytest.mark.parametrize(
    ("base", "new", "changes"),
    [
        ({"detections": (BOLT,)}, {"detections": (replace(BOLT, score=0.85, box=(1, 0, 99, 100)),)}, ()),
        ({"detections": (BOLT, BOLT, BOLT)}, {"detections": (BOLT,)}, ("lost bolt x2",)),
        ({"detections": ()}, {"detections": (BOLT,)}, ("gained bolt",)),
        ({"detections": (BOLT,)}, {"detections": (replace(BOLT, label="nut"),)}, ("bolt -> nut",)),
        ({"detections": (BOLT,)}, {"detections": (replace(BOLT, box=(20, 0, 120, 100)),)}, ("bolt moved",)),
        (
            {"classes": (ClassScore(1, "cat", 0.9),)},
            {"classes": (ClassScore(1, "cat", 0.5),)},
            ("cat 0.90 -> 0.50",),
        ),
        ({"embedding": (1.0, 0.0)}, {"embedding": (0.0, 2.0)}, ("cosine similarity 0.000",)),
        ({"tensors": ()}, {"tensors": ()}, ("no decoded answers of one kind",)),
    ],
)
def test_a_change_is_put_in_words(base, new, changes):
    (found,) = compare_photos([InputResult(input="a", **base)], [InputResult(input="a", **new)])
    assert found.changes == changes


def test_changed_photos_are_named_once_for_boards_that_agree(site):
    for name, found in (("base", (BOLT,)), ("new", ())):
        photos = (
            InputResult(input="x.jpg", detections=found),
            InputResult(input="y.jpg", detections=(BOLT,)),
        )
        save(name, [ModelResult(board=board, inputs=photos, **RAN) for board in "ab"], "run")
    outcome = site.deploy("compare", "base", "new")
    assert outcome.code == 0
    assert outcome.out.splitlines()[:2] == ["a, b: of 2 photos, 1 changed, 1 same", "  x.jpg: lost bolt"]
