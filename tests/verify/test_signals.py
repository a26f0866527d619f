"""The rule for a hardware signal, on made readings."""

from dataclasses import replace

import pytest

from npufleet.platforms.signals import (
    CounterReading,
    Window,
    observe_counter,
    observe_jobs,
    signals_of,
    weigh,
)
from npufleet.results.records import Npu
from npufleet_agent.session import Session
from npufleet_agent.system import counters
from npufleet_agent.system.interrupts import interrupt_count
from npufleet_agent.system.shell import Command

NPU, GPU = "galcore:3d-1", "galcore:0"
FLAT = (0, 0, 0, 0, 0)
OURS = (0, 3, 0, 8, 0)


def reading(npu, gpu=FLAT, invokes=(0, 3, 0, 8, 0), unreadable=()):
    windows = [Window(count, 0.2, {NPU: a, GPU: b}) for count, a, b in zip(invokes, npu, gpu, strict=False)]
    return CounterReading(tuple(windows), unreadable, 0.1)


@pytest.mark.parametrize(
    ("rises", "signal"),
    [
        (OURS, "confirmed"),
        ((0, 1, 0, 2, 0), "confirmed"),
        (FLAT, "flat"),
        ((1, 3, 0, 8, 0), "busy"),
        ((0, 3, 1, 8, 0), "busy"),
        ((0, 3, 0, 8, 1), "busy"),
        ((0, 0, 0, 8, 0), "busy"),
        ((0, 3, 0, 0, 0), "busy"),
        ((0, 1, 0, 1, 0), "busy"),
        ((0, -5, 0, 8, 0), "busy"),
        ((None,) * 5, "absent"),
        ((0, 3, None, 8, 0), "absent"),
        ((0, 3, 0, 8), "busy"),
        ((0, 3, 0), "busy"),
        ((), "absent"),
    ],
)
def test_a_counter_confirms_only_in_step_with_two_bursts(rises, signal):
    assert observe_counter(NPU, reading(rises)).signal == signal


def test_a_counter_that_cannot_be_read():
    assert observe_counter(NPU, reading((None,) * 5, unreadable=(NPU,))).signal == "unreadable"


@pytest.mark.parametrize(
    ("rises", "restarts", "signal"),
    [
        ((0, 1, 0, 1, 0, 1, 0), 2, "confirmed"),
        ((0, 1, 0, 1, 0, 1, 0), 1, None),
        ((0, 5, 0, 0, 0), 0, None),
        ((0, 5, 0), 0, None),
        ((0, 5, 0, 5, 2, 5, 0), 2, "busy"),
    ],
)
def test_a_counter_must_stop_and_restart_with_a_program(rises, restarts, signal):
    taken = reading(rises, gpu=(0,) * 7, invokes=(0, None) * 4)
    assert observe_counter(NPU, replace(taken, restarts={NPU: restarts})).signal == signal


@pytest.mark.parametrize(
    ("counts", "signal"),
    [
        ([[9], [7, 2]], "confirmed"),
        ([[9], [0]], "flat"),
        ([[9], [7, 0]], "flat"),
        ([[9], []], "flat"),
        ([[], []], "absent"),
        ([], "absent"),
    ],
)
def test_a_job_count_must_be_above_zero_for_each_invoke(counts, signal):
    printed = ["".join(f"Ethos-u cycle counter: {count}\n" for count in invoke) for invoke in counts]
    assert observe_jobs(signals_of("imx93", None).job_count, printed).signal == signal


@pytest.mark.parametrize(
    ("before", "may_prove", "npu", "gpu", "after"),
    [
        ("delegated", True, OURS, FLAT, "proven"),
        ("delegated", True, OURS, (1, 9, 4, 2, 2), "proven"),
        ("delegated", True, FLAT, OURS, "gpu"),
        ("delegated", True, FLAT, (1, 9, 4, 2, 2), "delegated"),
        ("gpu", False, FLAT, OURS, "gpu"),
        ("gpu", False, OURS, FLAT, "unknown"),
        ("unknown", False, OURS, FLAT, "unknown"),
    ],
)
def test_what_the_signals_make_of_a_verdict(before, may_prove, npu, gpu, after):
    assert weigh(Npu(before), signals_of("imx8mp", None), reading(npu, gpu), None, may_prove).verdict == after


@pytest.mark.parametrize(
    ("soc", "named", "after"),
    [("imx8mp", GPU, "gpu"), ("imx8mn", GPU, "delegated"), ("imx8qm", NPU, "gpu")],
)
def test_a_gpus_counter_proves_nothing_though_the_inventory_names_it(soc, named, after):
    taken = reading(OURS if named == NPU else FLAT, OURS)
    npu = weigh(Npu("delegated"), signals_of(soc, named), taken, None, True)
    assert npu.verdict == after and "counter-refused" in [item.code for item in npu.evidence]


def test_the_inventory_can_name_the_counter_of_an_unknown_soc():
    assert weigh(Npu("delegated"), signals_of(None, GPU), reading(FLAT, OURS), None, True).verdict == "proven"


def test_the_same_line_proves_nothing_on_a_soc_with_two_gpus():
    assert weigh(Npu("gpu"), signals_of("imx8qm", None), reading(OURS), None, True).signal == "absent"


def test_interrupts_are_summed_over_cpus_and_matched_by_whole_name():
    table = """\
           CPU0       CPU1
 35:          5          6     GICv3  35 Level     galcore:0
 45:        100         20     GICv3  45 Level     galcore:3d-1
 46:          7          7     GICv3  46 Level     shared, galcore:3d-10
Err:          0
"""
    counts = [interrupt_count(table, name) for name in (NPU, GPU, "shared", "galcore:3d", "100")]
    assert counts == [120, 11, 14, None, None]


def test_a_paused_program_goes_on_though_the_reading_fails(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("unreadable")

    monkeypatch.setattr(counters, "_DRAIN_S", 0.05)
    session, watch = Session(str(tmp_path), ""), counters.CounterWindows([])
    monkeypatch.setattr(watch, "close_window", fail)
    with Command(session, ["sleep", "0.1"]) as command:
        with pytest.raises(OSError, match="unreadable"):
            counters._pause_program(session, command, watch, 1)
        assert command.wait(10)
