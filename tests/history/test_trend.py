"""`report --trend` names the run at which a regression began, and tags travel with runs."""

import random
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import pytest

from npufleet import Fleet
from npufleet.results.records import Npu
from support import belt
from support.sweeps import cell, failed, save


def nights(cells):
    """Save a run for each cell. The folders' names sort against their dates."""
    for night, result in enumerate(cells):
        started = f"{date(2026, 1, 1) + timedelta(night)}T02:00:00Z"
        save(f"results/{999 - night}", [result], started=started, tags={"night": str(night)})


def trend(site, *places):
    return site.json("report", "--trend", *(places or ["results"])).only


def spans(site):
    return [
        (found["measure"], int(found["tags"]["night"]), found["ended"] and 999 - int(found["ended"]))
        for found in trend(site)["regressions"]
    ]


@pytest.mark.parametrize(
    ("latencies", "expected"),
    [
        ([10] * 5 + [13] * 4, [(5, None)]),
        ([10] * 5 + [30, 30] + [10] * 4, []),
        ([10] * 4 + [13] * 4 + [10] * 3, [(4, 8)]),
        ([10] * 4 + [13] * 4 + [20] * 4, [(4, None), (8, None)]),
        ([10] * 4 + [5] * 4 + [7] * 3, [(8, None)]),
        ([10 * 1.01**night for night in range(18)], [(13, None)]),
        ([10] * 5 + [10.9] * 5, []),
        ([10], []),
    ],
    ids=["step", "spike", "mended", "two steps", "after a gain", "creep", "small", "one run"],
)
def test_a_lasting_slowdown_is_named_by_its_first_run(site, latencies, expected):
    nights(cell([float(ms)] * 3) for ms in latencies)
    assert spans(site) == [("latency_ms", *span) for span in expected]


def test_a_scattered_series_has_no_confirmed_regression(site):
    generator = random.Random(1)
    nights(cell([10 * generator.lognormvariate(0, 0.1)] * 3) for _ in range(100))
    assert [found for found in trend(site)["regressions"] if found["confirmed"]] == []


def test_a_change_that_came_with_a_failed_run_explains_the_regression_after_it(site):
    fallen = replace(cell(30.0, bsp="6.12"), npu=Npu("cpu"))
    nights([cell(), cell(), failed(cell(), "unreachable"), failed(cell(bsp="6.12")), fallen, fallen, fallen])
    assert spans(site) == [("verdict", 4, None), ("latency_ms", 4, None)]
    assert trend(site)["regressions"][0]["differences"] == [{"name": "BSP", "base": "6.6.52", "new": "6.12"}]


def test_a_failure_in_the_last_run_is_told_but_not_confirmed(site):
    nights([cell(), cell(), failed(cell(), message="<b>it crashed")])
    shown = site.deploy("report", "--trend", "results").out
    assert "Since 997 night=2" in shown
    assert "it crashed, not yet confirmed" in shown
    assert "&lt;b&gt;it crashed" in Path("trend.html").read_text()


def test_a_link_counts_once_and_a_damaged_run_is_named(site):
    nights([cell(), cell(), cell()])
    Path("results/latest").unlink(missing_ok=True)
    Path("results/latest").symlink_to("997")
    Path("results/notes.txt").write_text("x")
    Path("results/999/result.json").write_text('{"format": 1, "res')
    outcome = site.json("report", "--trend", *Path("results").iterdir(), "results")
    assert outcome.only["runs"] == 2
    assert "999/result.json" in outcome.err


@pytest.mark.parametrize(
    "words", [["nowhere"], ["results", "-o", "a.csv"], ["results", "-o", "a.json"], ["."]]
)
def test_bad_usage(site, words):
    nights([cell()])
    site.json("report", "--trend", *words, code=2)


def test_tags_are_stored_by_the_command_line_and_by_python(site):
    site.add("a")
    site.json("run", belt.MODEL, belt.PHOTO, "--tag", "commit=a=b", "--tag", "build=7", "--out", "one")
    assert '"tags": {"commit": "a=b", "build": "7"}' in Path("one/result.json").read_text()
    assert trend(site, "one")["runs"] == 1
    assert Fleet(tags={"build": 7}).boards().tags == {"build": "7"}
    assert site.json("inspect", belt.MODEL, "--tag", "a=1").document["tags"] == {"a": "1"}


@pytest.mark.parametrize("tags", [["build"], ["=7"], ["commit="], ["a=1", "a=2"]])
def test_a_bad_tag_is_refused(site, tags):
    site.add("a")
    assert "--tag" in site.json("boards", *(f"--tag={tag}" for tag in tags), code=2).err
