import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from npufleet.results.bench import BenchTiming
from npufleet.results.comparison import compare
from npufleet.results.records import ModelId
from npufleet.results.statistics import with_batches
from support.sweeps import cell, failed, samples, save


def mean_only(*means):
    return replace(cell(), timing=with_batches(BenchTiming(), [(10, mean) for mean in means]))


@pytest.mark.parametrize(
    ("base", "new", "outcome", "passes"),
    [
        (cell(10.0), cell(10.9), "same", True),
        (cell(10.0), cell(11.2), "slower", False),
        (cell(10.0), cell(7.0), "faster", True),
        (cell(samples(10, jitter=0.1)), cell(samples(13, jitter=0.1, seed=1)), "slower", False),
        # The base itself visited the new level.
        (cell(samples(10, 140) + samples(13, 60)), cell(13.0), "noisy", True),
        # Most runs were disturbed, and the others are as quick as ever.
        (cell(10.0), cell([10.0, 15.0, 15.0, 15.0] * 50), "noisy", True),
        # The whole machine was slower, for no reason or for a known one.
        (cell(10.0), cell(13.0, pace_ms=1.3), "noisy", True),
        (cell(10.0), cell(20.0, pace_ms=1.3), "slower", False),
        (cell(10.0), cell(13.0, pace_ms=1.3, governors={"policy0": "powersave"}), "slower", False),
        (cell(10.0), cell(12.0, other_load_cores=1.5), "noisy", True),
        (cell([10.0]), cell([12.0]), "noisy", True),
        (cell([10.0]), cell([20.0]), "slower", False),
        (mean_only(10, 10.1, 9.9), mean_only(13, 13.1, 12.9), "slower", False),
        (cell(), cell(5.0, verdict="cpu"), "worse-verdict", False),
        (cell(), cell(verdict="delegated"), "worse-verdict", False),
        (cell(verdict="delegated"), cell(), "same", True),
        (cell(), failed(cell()), "broken", False),
        (cell(), failed(cell(), "unreachable"), "missing", False),
        (cell(), failed(cell(), "skipped"), "missing", False),
        (failed(cell()), cell(), "fixed", True),
        (failed(cell()), failed(cell()), "still-failing", True),
    ],
)
def test_outcomes(base, new, outcome, passes):
    (found,) = compare([base], [new])
    assert (found.outcome, found.status == "ok") == (outcome, passes)


def disturbed(generator, ms):
    """A run on a shared machine: a level of its own, spells of slowness, and single delays."""
    level, times = ms * generator.lognormvariate(0, 0.02), []
    for _ in range(8):
        spell = generator.choice([1, 1, 1, generator.uniform(1, 1.6)])
        times += [level * spell * (1 + generator.expovariate(30)) for _ in range(20)]
    return cell([time * (3 if generator.random() < 0.05 else 1) for time in times])


@pytest.mark.parametrize(("factor", "failures"), [(1, 0), (2.5, 200)])
def test_noisy_runs_fail_only_when_they_are_slower(factor, failures):
    generator = random.Random(5)
    pairs = [([disturbed(generator, 10)], [disturbed(generator, 10 * factor)]) for _ in range(200)]
    assert sum(compare(*pair)[0].status == "failed" for pair in pairs) == failures


@pytest.mark.parametrize("factor", [1.3, 1.5, 2])
@pytest.mark.parametrize("count", [1, 5, 200])
def test_spread_that_both_runs_share_excuses_no_slowdown(factor, count):
    wild = samples(10, count, jitter=0.8)
    assert compare([cell(wild)], [cell([ms * factor for ms in wild])])[0].outcome == "slower"


def test_documents_with_only_the_contracts_fields_are_compared(site):
    def bare(folder, ms, verdict="proven"):
        result = {
            "board": "a",
            "status": "ok",
            "model": {"name": "net", "sha256": "ab" * 32},
            "backend": {"name": "vx", "runtime": "tflite_runtime", "accelerator": "npu", "threads": 4},
            "npu": {"verdict": verdict},
            "timing": {"p50_ms": ms, "samples_ms": [ms] * 20},
        }
        Path(folder).mkdir()
        Path(folder, "result.json").write_text(
            json.dumps({"format": 1, "command": "bench", "results": [result]})
        )
        return folder

    base = bare("base", 10)
    assert site.json("compare", base, save("whole", [cell()])).only["outcome"] == "same"
    assert site.json("compare", base, bare("slow", 13), code=1).only["outcome"] == "slower"
    assert site.json("compare", base, bare("cpu", 10, "cpu"), code=1).only["outcome"] == "worse-verdict"


@pytest.mark.parametrize("digest", ["ab" * 32, "ef" * 32])
def test_a_row_keeps_its_pair_when_a_namesake_joins(digest):
    other = cell(50.0, model="net.onnx")
    other = replace(
        other, model=ModelId("net.onnx", "cd" * 32), backend=replace(other.backend, runtime="ort")
    )
    own = replace(cell(model="net.tflite"), model=ModelId("net.tflite", digest))
    found = {pair.cell.model: pair.outcome for pair in compare([cell()], [other, own])}
    assert found == {"net.tflite": "same", "net.onnx": "new"}
    assert [pair.outcome for pair in compare([other, own], [cell()])] == ["missing", "same"]


def test_a_regression_names_what_else_changed(site):
    new = cell(15.0, bsp="6.12.3", governors={"policy0": "powersave"})
    new = replace(new, model=ModelId("net", "cd" * 32), backend=replace(new.backend, runtime_version="2.18"))
    save("base", [cell()]), save("new", [new])
    found = site.json("compare", "base", "new", code=1).only
    assert found["change_percent"] == pytest.approx(50)
    assert 2 <= found["noise_percent"] < 3
    assert {difference["name"] for difference in found["differences"]} == {
        "bsp",
        "governor",
        "model",
        "runtime",
    }
    shown = site.deploy("compare", "base", "new", "--out", "kept").out
    assert all(part in shown for part in ("+50.0%", "bsp 6.6.52 -> 6.12.3", "(simulated)", "1 regression"))
    assert "+50.0%" in site.deploy("report", "kept", "--format", "markdown", "-o", "-").out
    site.json("compare", "base", "new", "--threshold", "60%")


def test_cells_pair_by_board_model_backend_and_threads(site):
    others = [cell(board="b"), cell(model="other"), cell(backend="cpu"), cell(threads=2)]
    save("one", [cell()]), save("others", others), save("all", [cell(), *others])
    assert "no cell in common" in site.json("compare", "one", "others", code=2).err
    assert [pair["outcome"] for pair in site.json("compare", "one", "all").results] == ["same", *["new"] * 4]
    lost = site.json("compare", "all", "one", code=1).results
    assert [pair["outcome"] for pair in lost] == ["same", *["missing"] * 4]


def test_absent_boards_can_be_allowed(site):
    save("base", [cell(board=name) for name in "abc"])
    save("new", [cell(), *(failed(cell(board=name), "unreachable") for name in "bc")])
    site.json("compare", "base", "new", "--allow-unreachable", 1, code=1)
    assert site.json("compare", "base", "new", "--allow-unreachable", 2)["b"]["status"] == "skipped"


@pytest.mark.parametrize("threshold", ["nan", "-5", "inf", "ten", "0.05"])
def test_a_bad_threshold_is_refused(site, threshold):
    save("run", [cell()])
    assert "threshold" in site.json("compare", "run", "run", f"--threshold={threshold}", code=2).err
