"""The VX delegate's graph cache, its GPU, and delegates that the inventory names."""

import numpy as np
import pytest

from support.routes import chain, run_tensor, where
from support.site import findings

ZEROS = np.zeros((1, 4, 4, 5), "int8")


@pytest.fixture
def model(site):
    return chain(site.folder / "m.tflite", "RELU")


def test_the_graph_cache_is_keyed_by_model_and_driver(site, model):
    board = site.add("a")

    def was_cached(path):
        return "graph-cache-used" in findings(run_tensor(site, path, ZEROS)[0])

    assert not was_cached(model)
    # Were the graph compiled again, this would run into the deadline.
    board.behave(first_invoke_ms=3_600_000)
    assert "graph-cache-used" in findings(run_tensor(site, model, ZEROS, "--timeout", 60)[0])
    board.behave()
    assert not was_cached(chain(site.folder / "other.tflite", "RELU6"))
    board.write("/proc/sys/kernel/osrelease", "6.12.20")
    assert not was_cached(model)


def test_a_model_that_fails_with_the_cache_runs_without(site, model):
    site.add("a").behave(fail="cache")
    result, _ = run_tensor(site, model, ZEROS)
    assert where(result) == ("vx", "delegated")
    assert "graph-cache-failed" in findings(result)


@pytest.mark.parametrize(("fixture", "backend"), [("imx8mp-verdin", "gpu"), ("imx8mn", "auto")])
def test_the_gpu(site, model, fixture, backend):
    board = site.add("a", fixture)
    assert where(run_tensor(site, model, ZEROS, "--backend", backend)[0]) == ("vx-gpu", "gpu")
    assert {name for name, count in board.interrupts.counts().items() if count} == {"galcore:0"}


def test_any_delegate_that_the_inventory_names(site, model):
    board = site.add("a", "imx8mm", delegate="/opt/libother.so", delegate_options={"speed": "high"})
    board.install_delegate("/opt/libother.so", "silent", load_lines=["speed is {option.speed}"])
    result, _ = run_tensor(site, model, ZEROS)
    assert where(result) == ("external", "unknown")
    assert "speed is high" in next(site.folder.glob("results/latest/a/runtime.log")).read_text()
