import random
from dataclasses import replace

import numpy as np
import pytest

from npufleet.operations.bench.conditions import condition_findings
from npufleet.operations.bench.profiling import parse_op_times
from npufleet.results.bench import BenchTiming, OpTime, Reading
from npufleet.results.statistics import with_batches, with_samples
from npufleet.results.sweep import with_speedups, with_twin_findings
from support.sweeps import cell, failed, samples


@pytest.mark.parametrize("count", [2, 3, 30, 1001])
def test_figures_agree_with_numpy(count):
    times = samples(7, count, jitter=0.4)
    timing = with_samples(BenchTiming(), times)
    assert [timing.p50_ms, timing.p90_ms, timing.p99_ms] == pytest.approx(np.percentile(times, [50, 90, 99]))
    assert (timing.mean_ms, timing.stdev_ms) == pytest.approx((np.mean(times), np.std(times, ddof=1)))
    assert timing.per_second == pytest.approx(1000 / np.mean(times))
    assert timing.samples_ms == tuple(times)


def test_one_sample_has_no_spread():
    timing = with_samples(BenchTiming(), [4.0])
    assert (timing.p99_ms, timing.stdev_ms, timing.ci95_ms) == (4.0, None, None)


@pytest.mark.parametrize("memory", [0, 0.8])
def test_the_interval_holds_the_true_median_even_where_neighbours_are_alike(memory):
    generator, held = random.Random(1), 0
    for _ in range(300):
        level, times = 0, []
        for _ in range(400):
            level = memory * level + generator.gauss(0, 0.05)
            times.append(10 * 2**level)
        low, high = with_samples(BenchTiming(), times).ci95_ms
        held += low <= 10 <= high
    assert 0.88 <= held / 300 <= 0.99


def test_means_alone_give_no_percentiles():
    timing = with_batches(BenchTiming(), [(10, 4.0), (30, 2.0)])
    assert (timing.mean_ms, timing.runs, timing.per_second) == (2.5, 40, 400)
    assert (timing.p50_ms, timing.p90_ms, timing.p99_ms, timing.stdev_ms, timing.samples_ms) == (None,) * 5


def readings(kind, name, *values):
    return {"readings": tuple(Reading(at_s=at, **{kind: {name: value}}) for at, value in enumerate(values))}


@pytest.mark.parametrize(
    ("times", "conditions", "codes"),
    [
        (10.0, {}, []),
        (samples(10) + samples(12), {}, ["drift"]),
        (samples(10) + samples(11), {}, []),
        ([*samples(10, 19), 40.0] * 5, {}, ["outliers"]),
        ([*samples(10), 40.0], {}, []),
        (10.0, {"other_load_cores": 0.9}, ["board-busy"]),
        (10.0, readings("cooling", "cpufreq-cpu0", 0, 1), ["throttled"]),
        (10.0, readings("cooling", "pwm-fan", 0, 2), []),
        (10.0, readings("limits_mhz", "policy0", 1800, 1200), ["throttled"]),
        (10.0, readings("clocks_mhz", "policy0", 1800, 1200), []),
        (
            10.0,
            {**readings("clocks_mhz", "policy0", 1800, 1200), "governors": {"policy0": "performance"}},
            ["throttled"],
        ),
        (10.0, {**readings("temperatures_c", "soc", 80, 86), "passive_trips_c": {"soc": 85}}, ["throttled"]),
    ],
)
def test_warnings(times, conditions, codes):
    result = cell(times, **conditions)
    assert [finding.code for finding in condition_findings("net", result.timing, result.conditions)] == codes


def test_the_speedup_is_over_the_same_boards_quickest_cpu_cell():
    npu, slow, _, _, other = with_speedups(
        [
            cell([5.0]),
            cell([100.0], backend="cpu", threads=1),
            cell([40.0], backend="cpu", threads=4),
            failed(cell([1.0], backend="cpu", threads=2)),
            cell([5.0], board="b"),
        ]
    )
    assert (npu.speed.speedup, npu.speed.cpu_threads) == (8, 4)
    assert slow.speed is other.speed is None


def odd_ones(*results):
    return {
        result.board: result.findings[0]
        for result in with_twin_findings(with_twin_findings(results))
        if result.findings
    }


def test_a_board_unlike_its_twins_is_flagged_with_what_differs():
    slow = cell(15.0, "c", governors={"policy0": "powersave"})
    found = odd_ones(cell(10.0, "a"), cell(10.2, "b"), slow, cell(99.0, "other", soc="imx93"))
    assert list(found) == ["c"]
    assert "slower" in found["c"].message
    assert "powersave" in found["c"].hint


def test_twins_are_told_apart_by_verdict_and_never_from_real_boards():
    assert list(odd_ones(cell(10.0, "a"), cell(10.0, "b", verdict="delegated"))) == ["b"]
    assert not odd_ones(cell(10.0, "a"), replace(cell(30.0, "b"), simulated=False))


@pytest.mark.parametrize("start", [[], ["[start]"]])
def test_op_times_come_from_the_steady_table_in_either_layout(start):
    def table(title, *rows):
        heading = ["[node type]", *start, "[first]", "[avg ms]", "[%]", "[times called]", "[Name]"]
        lines = [
            heading,
            *([op, *"0" * len(start), "9", ms, "1%", calls, name] for op, ms, calls, name in rows),
        ]
        return f"===== {title} =====\n" + "".join("\t  " + "\t  ".join(line) + "\n" for line in lines) + "\n"

    output = (
        "INFO: Profiling Info for Benchmark Initialization:\n"
        + table("Run Order", ("AllocateTensors", "50", "1", "AllocateTensors/0"))
        + "INFO: Operator-wise Profiling Info for Regular Benchmark Runs:\n"
        + table("Run Order", ("Vx Delegate", "2.5", "1", "[out]:31"), ("ADD", "0.25", "2", "[sum]:30"))
        + table("Top by Computation Time", ("Vx Delegate", "2.5", "1", "[out]:31"))
    )
    assert parse_op_times(output) == (OpTime("[out]:31", "Vx Delegate", 2.5), OpTime("[sum]:30", "ADD", 0.5))
