"""What each command's page opens with, read as a user sees them."""

import re
from dataclasses import replace
from html import escape, unescape
from pathlib import Path

import pytest
from PIL import Image

from npufleet import samples
from npufleet.operations.verify.source import with_conversion
from npufleet.report.page import render
from npufleet.results.answer_changes import PhotoChange
from npufleet.results.bench import Cell
from npufleet.results.bisection import BisectResult, Culprit, CutLoad, LayerError
from npufleet.results.board_comparison import BoardComparison
from npufleet.results.boards import PingResult
from npufleet.results.comparison import Comparison
from npufleet.results.conversion import ConvertResult, LayerLoss, Outlook, Step, TargetOutlook
from npufleet.results.evaluation import EvalResult, Reference, WorstPhoto
from npufleet.results.findings import Finding
from npufleet.results.inspection import Forecast
from npufleet.results.pipeline import PipelineResult
from npufleet.results.play import PlayResult, Recap, TaskRecord
from npufleet.results.records import (
    Backend,
    Detection,
    Evidence,
    InputResult,
    ModelResult,
    Npu,
    Problem,
    Timing,
)
from npufleet.results.releases import PushResult, SyncResult
from npufleet.results.stored import read_run
from npufleet.results.verification import Agreement, Conversion, DifferingInput, Gate, Speed, VerifyResult
from support.sweeps import save

VX = Backend("vx", "tflite_runtime", "npu", 4)
RAN = {"board": "a", "simulated": True, "backend": VX, "npu": Npu("proven"), "timing": Timing(p50_ms=5.0)}
MARKUP = "<i id=injected>"


def words_of(page):
    body = page[page.index("<main>") : page.index("</main>")]
    return " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())


def page_of(command, *results):
    save("run", results, command)
    Image.new("RGB", (8, 8)).save("run/a.jpg")
    return render([read_run("run")])


def in_order(text, *phrases):
    position = 0
    for phrase in phrases:
        assert phrase in text[position:], (phrase, text)
        position = text.index(phrase, position) + len(phrase)


def photo(name, *labels):
    found = tuple(Detection(0, label, 0.9, (10 * n, 0, 10 * n + 9, 9)) for n, label in enumerate(labels))
    return InputResult(input=name, picture="a.jpg", detections=found)


def verified(tested, on_cpu, verdict="match", conversion=None):
    agreement = Agreement(
        verdict=verdict, reference="board", evidence=(Evidence("x", "Why."),), inputs=on_cpu
    )
    agreement = with_conversion(agreement, conversion)
    return VerifyResult(
        **RAN,
        status="failed" if agreement.verdict == "mismatch" else "ok",
        inputs=tested,
        agreement=agreement,
        conversion=conversion,
        speed=Speed(40.0, 4, 8.0),
    )


def test_verify_leads_with_three_answers_then_the_worst_pair(site):
    site.add("good", threads=1)
    site.add("spoiled", threads=1).behave(output="zero_scores")
    site.add("idle", threads=1).behave(take_nothing=True)
    page = site.json("verify", samples.DETECTOR_TFLITE, samples.PHOTO, code=1).file("report.html").read_text()
    text = words_of(page)
    in_order(
        text,
        "1 of 3 boards passed. The answer is wrong on spoiled. The NPU did not run it on idle.",
        "spoiled simulated failed",
        "Did the NPU run it? Yes, proven by the simulated hardware.",
        "Is the answer right? No.",
        "How fast is it?",
        "idle simulated failed",
        "No, the CPU did.",
        "good simulated passed",
        "Is the answer right? Yes. A small fault can hide",
        "belt.jpg on spoiled simulated Against the CPU: lost",
        "NPU (vx) nothing found CPU",
    )
    assert "Board's CPU" in text and "This computer's CPU" in text
    assert page.count("<img") == 6
    assert not re.search(r"\b(agreement|values|speed|gates)\.[a-z]|_ms\b", text)


@pytest.mark.parametrize(
    ("backend", "conversion", "reply"),
    [
        ("match", "mismatch", "No. The conversion is at fault, not the backend."),
        ("mismatch", "match", "No. The backend is at fault, not the conversion."),
        ("mismatch", "mismatch", "No. The conversion is at fault, and perhaps the backend too."),
        ("mismatch", "inconclusive", "No. Why."),
        ("match", "match", "Yes."),
    ],
)
def test_verify_says_who_is_at_fault(site, backend, conversion, reply):
    checked = Conversion(verdict=conversion, source="net.onnx", evidence=(Evidence("x", "Cause."),))
    text = words_of(page_of("verify", verified((photo("p"),), (photo("p"),), backend, checked)))
    in_order(text, f"Is the answer right? {reply}", "Does it answer as net.onnx does?", "8.0 times the CPU's")


def test_a_rollout_shows_the_answers_of_its_check(site):
    check = verified((photo("p"),), (photo("p", "nut"),), "mismatch")
    rejected = PushResult(board="a", status="failed", rollout="rejected", verify=check)
    good = replace(verified((photo("p"),), (photo("p"),)), gates=(Gate("npu", "proven", "proven", True),))
    unwell = PushResult(
        board="c", status="failed", error=Problem("it is unwell"), rollout="undone", verify=good
    )
    in_order(
        words_of(
            page_of("push", rejected, PushResult(board="b", status="skipped", rollout="not-started"), unwell)
        ),
        "The new release was rejected on a. It was removed again from c. The rollout did not reach b.",
        "Is the answer right? No.",
        "Why it failed: it is unwell",
        "lost nut",
    )


def test_the_worst_pair_goes_first_and_every_photo_is_shown_or_named(site):
    names = [f"{number}.jpg" for number in range(100, 130)]
    on_cpu = tuple(photo(name, "nut", "nut") for name in names)
    tested = (*on_cpu[:-2], photo(names[-2], "nut"), photo(names[-1]))
    page = page_of("verify", verified(tested, on_cpu))
    text = words_of(page)
    in_order(
        text, "24 of 30 are shown", "129.jpg", "lost nut x2", "128.jpg", "100.jpg", "6 not shown", "127.jpg"
    )
    assert page.count("<img") == 48
    assert all(name in text for name in names)


def test_run_says_what_was_found_and_where_boards_differ(site):
    unread = InputResult(input="cut.jpg", status="failed", error=Problem("cut.jpg: is cut short"))
    first = ModelResult(**RAN, inputs=(photo("same.jpg", "nut"), photo("odd.jpg", "nut", "bolt"), unread))
    second = replace(first, board="b", npu=Npu("cpu"), inputs=(first.inputs[0], photo("odd.jpg"), unread))
    in_order(
        words_of(page_of("run", first, second)),
        "a found 2 nut, 1 bolt in 2 inputs. The boards differ on odd.jpg. It ran on the CPU of b.",
        "2 of 3 are shown",
        "odd.jpg the boards differ",
        "same.jpg",
        "cut.jpg: is cut short",
    )


def evaluated(name="bad.jpg"):
    return EvalResult(
        **RAN,
        photos=40,
        metrics={"map50_95": 0.25, "map50": 0.5},
        per_class={"nut": 0.4, name: 0.1},
        cpu=Reference({"map50_95": 0.375}, 40.0, None),
        gates=(Gate("min-map", 0.3, 0.25, False),),
        photos_with_mistakes=19,
        worst=(WorstPhoto(input=name, missed=(name, name), picture="a.jpg", truth_picture="a.jpg"),),
    )


def test_eval_leads_with_the_score_and_its_worst_photos(site):
    text = words_of(page_of("eval", evaluated()))
    in_order(
        text,
        "Box mAP50-95 is 0.250, over 40 photos. The CPU scores 0.375.",
        "19 of 40 photos had a mistake",
        "Missed 2 bad.jpg. The model's answer The labels",
        "Box mAP50-95 is at least 0.3000 0.2500 failed",
        "bad.jpg 0.100 nut 0.400",
    )
    assert "map50" not in text


def converted(name="net.onnx"):
    after = Outlook(backend=VX, forecast=Forecast(basis="x", cpu_ops={name: 2}))
    return ConvertResult(
        board=None,
        path="out/net.tflite",
        steps=(Step("x", f"Quantized {name}."),),
        conversion=Conversion(
            verdict="mismatch", source=name, differing=(DifferingInput(name, 2.5, "a.jpg"),)
        ),
        checked_on=("calm.jpg", name, "still.jpg"),
        layers=(LayerLoss("CONV_2D", f"{name};fused/part", 0.3, 0.4),),
        targets=(TargetOutlook(target="imx8mp", before=Outlook(), after=after),),
    )


def test_convert_leads_with_whether_the_answers_were_kept(site):
    in_order(
        words_of(page_of("convert", converted())),
        "net.tflite does not give the answers of net.onnx.",
        "What will imx8mp do with it? vx should leave 2 ops to the CPU. Before: It will run on the CPU only.",
        "1 of 3 are shown",
        "The largest difference is 250%",
        "2 not shown calm.jpg It differs less.",
        "CONV_2D net.onnx 30% 40%",
        "Quantized net.onnx.",
    )


def bisected(name="conv"):
    return BisectResult(
        **RAN,
        status="failed",
        verdict="culprit",
        culprit=Culprit(index=2, op="CONV_2D", output=name, kind="hang", detail=name, window=(1, 2)),
        reproducer="a/op2.tflite",
        total_ops=6,
        loads=(CutLoad("the whole model", "hang"), CutLoad("op 2 alone", "left")),
        layers=(LayerError(index=2, op="CONV_2D", output=name, error=0.5, own_error=0.25),),
    )


def test_bisect_leads_with_the_culprit(site):
    cut_short = BisectResult(board="b", status="failed", suspects=(3, 9), loads=bisected().loads)
    text = words_of(page_of("bisect", bisected(), cut_short))
    in_order(
        text,
        "Op 2, CONV_2D, hangs on a. The search did not end on b.",
        "A model of 2 ops. It is a/op2.tflite",
        "narrowed the fault to ops 3 to 9",
        "Error along the graph",
        "op 2 alone ran on the CPU",
        "CONV_2D conv 25.0% 50.0%",
    )
    assert "culprit." not in text


def test_a_fix_is_numbered_steps_with_the_bisect_command_as_code(site):
    advice = Finding("try-bisect", "info", "bisect can look", f"Run `deploy bisect {MARKUP}`.")
    error = Problem("it crashed", "Send the log to the vendor.")
    page = page_of("run", ModelResult(board="a", status="failed", error=error, findings=(advice,)))
    in_order(words_of(page), "it crashed 1. Send the log to the vendor. 2. To find the op at fault, run")
    assert f"<code>deploy bisect {escape(MARKUP)}</code>" in page


@pytest.mark.parametrize("command", ["run", "eval", "pipeline", "ping"])
def test_no_table_calls_a_board_that_missed_its_npu_ok(site, command):
    missed = ModelResult(
        board="a", npu=Npu("cpu"), findings=(Finding("npu-not-used", "warning", "It is float"),)
    )
    page = page_of(command, missed)
    assert "NPU missed" in page and '<td class="ok"' not in page


def test_run_tells_what_most_boards_found(site):
    odd, *usual = (
        ModelResult(board=board, inputs=(photo("p.jpg", label),))
        for board, label in (("a", "kite"), ("b", "nut"), ("c", "nut"))
    )
    assert "b, c each found 1 nut in p.jpg." in words_of(page_of("run", odd, *usual))


EACH_KIND = [
    ("verify", verified((photo("p"),), (photo("p"),)), "a passed."),
    ("eval", evaluated(), "Box mAP50-95 is 0.250"),
    ("convert", converted(), "does not give the answers"),
    ("bisect", bisected("conv;fused/part"), "Op 2, CONV_2D, hangs on a."),
    ("demo", ModelResult(**RAN, inputs=(photo("p", "nut"),)), "a found 1 nut"),
    ("push", PushResult(board="a", rollout="switched", batch=1, sent_bytes=5), "is current on a."),
    ("rollback", PushResult(board="a", changed=True, path="/m"), "The release changed on a."),
    ("sync", SyncResult(board="a", changed=True, check=True, peer="b"), "would change on a."),
    (
        "play",
        PlayResult(
            board="a",
            recap=Recap(ok=1),
            tasks=(
                TaskRecord(
                    **dict.fromkeys(("play", "task", "action", "where"), "x"),
                    status="ok",
                    changed=False,
                    result={"msg": "x", "timing": {"p50_ms": 1.0}},
                ),
            ),
        ),
        "1 of 1 board finished the playbook.",
    ),
    (
        "pipeline",
        PipelineResult(board="a", fps=30.0, first_frame_ms=9.0, bottleneck="scale"),
        "It runs at 30.0 frames a second on a. The bottleneck is scale.",
    ),
    (
        "compare",
        BoardComparison(
            board="a", backend_name="vx", outcome="changed", photos=(PhotoChange("p", "changed"),)
        ),
        "No regression: 1 board changed.",
    ),
    (
        "compare",
        Comparison(board="a", cell=Cell("m", "npu"), outcome="slower", status="failed"),
        "1 regression",
    ),
    ("ping", PingResult(board="a", round_trip_ms=1.5), "Round trip, ms"),
]


@pytest.mark.parametrize(("command", "result", "opening"), EACH_KIND)
def test_pages_and_markdown_lead_with_words_and_show_no_field_names(site, command, result, opening):
    page = page_of(command, result)
    markdown = site.deploy("report", "run", "--format", "markdown", "-o", "-").out
    assert opening in words_of(page) and opening in markdown
    headings = [words_of(f"<main>{cell}</main>") for cell in re.findall(r"(?s)<th .*?</th>", page)]
    headings += "|".join(re.findall(r"(.*)\n\| (?::--|--:)", markdown)).split("|")
    assert [name for name in headings if re.search(r"[a-z][._][a-z]", name)] == []
    assert "fused/part" not in page + markdown


@pytest.mark.parametrize(
    ("command", "result"),
    [
        ("bisect", bisected(MARKUP)),
        ("verify", replace(verified((photo(MARKUP, MARKUP),), (photo(MARKUP),)), board=MARKUP)),
        ("eval", evaluated(MARKUP)),
        ("convert", converted(MARKUP)),
        ("run", ModelResult(board=MARKUP, status="failed", error=Problem(MARKUP, MARKUP))),
    ],
)
def test_users_text_stays_text(site, command, result):
    page = page_of(command, result)
    assert MARKUP in words_of(page) and "<i " not in page


@pytest.mark.parametrize(
    "command", ["verify", "eval", "convert", "bisect", "run", "push", "play", "pipeline", "compare"]
)
@pytest.mark.parametrize(
    "result", ['"status": "unreachable"', '"gates": 3, "steps": 3, "loads": 3, "later": "kept"']
)
def test_a_bare_or_foreign_result_still_gets_a_page(site, command, result):
    Path("run.json").write_text(
        f'{{"format": 1, "command": "{command}", "results": [{{"board": "a", {result}}}]}}'
    )
    assert ("kept" if "later" in result else "unreachable") in words_of(render([read_run("run.json")]))
