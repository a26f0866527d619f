import contextlib
import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from npufleet import Fleet, samples
from npufleet.operations.bench.request import BenchRequest
from support.site import findings
from support.waiting import until

MODEL = samples.DETECTOR_TFLITE
QUICK = ("--runs", 3, "--threads", 1)
GOVERNOR = "/sys/devices/system/cpu/cpufreq/policy0/scaling_governor"


def stored(folder):
    text = Path(folder, "result.json").read_text() if Path(folder, "result.json").exists() else ""
    return json.loads(text or '{"results": []}')


def wait_for_line(process, words):
    assert any(words in line for line in process.stderr)


def test_a_sweep_records_figures_and_conditions(site):
    board = site.add("a")
    board.write("/sys/class/hwmon/hwmon0/name", "ina226")
    board.write("/sys/class/hwmon/hwmon0/power1_input", 2_500_000)
    board.write("/sys/class/thermal/thermal_zone0/trip_point_0_type", "passive")
    board.write("/sys/class/thermal/thermal_zone0/trip_point_0_temp", 30_000)
    outcome = site.json("bench", MODEL, samples.PHOTO, "--backend", "npu,cpu", "--runs", 12, "--threads", 1)
    npu, cpu = outcome.results
    assert npu["cell"] == {"model": "parts", "backend": "npu", "threads": 1}
    assert (npu["npu"]["verdict"], cpu["npu"]["verdict"], npu["simulated"]) == ("proven", "cpu", True)
    timing = npu["timing"]
    assert timing["runs"] == len(timing["samples_ms"]) == 12
    assert all(
        timing[name] > 0 for name in ("load_ms", "first_ms", "pre_ms", "post_ms", "p99_ms", "stdev_ms")
    )
    assert npu["speed"]["speedup"] == pytest.approx(cpu["timing"]["p50_ms"] / timing["p50_ms"])
    assert npu["peak_memory_bytes"] > 10e6
    conditions = npu["conditions"]
    assert (conditions["soc"], conditions["input"]) == ("imx8mp", "belt.jpg")
    assert conditions["governors"] == {"policy0": board.path(GOVERNOR).read_text().strip()}
    assert conditions["readings"][-1]["power_w"] == {"ina226/power1": 2.5}
    assert conditions["readings"][0]["temperatures_c"]["soc-thermal"] == 48
    assert "throttled" in findings(npu)
    files = [name for result in (npu, cpu) for name in (result["log"], result["inputs"][0]["picture"])]
    assert len(set(files)) == 4
    assert all(outcome.file(name).exists() for name in [*files, "report.html"])
    site.json("compare", outcome.document["folder"], outcome.document["folder"])


def test_both_minimums_are_met_and_onnx_is_profiled(site):
    site.add("a", "imx8mm")
    fleet = Fleet("inventory.yml")
    by_time = fleet.bench(samples.DETECTOR_ONNX, threads=1, min_runs=1, min_time_s=0.3, profile=True)["a"]
    assert by_time.timing.elapsed_s >= 0.3
    assert by_time.profile.by_op()[0][0] == "Conv"
    assert fleet.bench(MODEL, threads=1, min_runs=40, min_time_s=0)["a"].timing.runs == 40


@pytest.mark.slow
def test_a_route_with_only_a_mean_has_no_percentiles(site):
    site.add("a", "genio700")
    timing = site.json("bench", MODEL, "--backend", "neuronrt", "--runs", 12).only["timing"]
    assert (timing["runs"], timing["p50_ms"], timing["p99_ms"], timing["samples_ms"]) == (
        12,
        None,
        None,
        None,
    )
    assert timing["mean_ms"] > 0


def test_tflite_is_profiled_by_the_boards_tool_only_if_it_applied_the_delegate(site):
    table = r"Profiling Info for Regular Benchmark Runs:\n== Run Order ==\n"
    table += r"\t[node type]\t[avg ms]\t[Name]\n\tADD\t0.5\t[sum]:1\n"
    tool = "/usr/bin/tensorflow-lite-2.16.2/examples/benchmark_model"
    site.add("a").write(
        tool, f"#!/bin/sh\necho \"$@\" >> {site.folder}/asked; printf '{table}'", executable=True
    )
    npu, cpu = site.json("bench", MODEL, "--backend", "npu,cpu", "--profile", *QUICK).results
    assert "libvx_delegate.so" in Path("asked").read_text().splitlines()[0]
    assert npu["profile"] is None
    assert "did not apply the delegate" in findings(npu)["no-profile"]["message"]
    assert cpu["profile"]["ops"] == [{"name": "[sum]:1", "op": "ADD", "mean_ms": 0.5, "provider": None}]


def test_a_crash_or_an_unfit_model_costs_its_cell_only(site):
    site.add("a").behave(segfault="invoke")
    site.add("b", "imx8mm")
    outcome = site.deploy("bench", MODEL, "--backend", "npu,cpu", *QUICK, "--out", "run")
    assert outcome.code == 1
    assert [result["status"] for result in stored("run")["results"]] == ["failed", "ok", "failed", "ok"]
    assert all(words in outcome.out for words in ("SIGSEGV", "has no NPU backend", "a (simulated)"))
    assert "loading" not in site.json("bench", "-v", "--resume", "run", code=1).err


@pytest.mark.slow
def test_a_hang_costs_its_cell_only(site):
    site.add("a").behave(hang="invoke")
    npu, cpu = site.json("bench", MODEL, "--backend", "npu,cpu", *QUICK, "--timeout", 3, code=1).results
    assert "hung" in npu["error"]["message"]
    assert cpu["status"] == "ok"


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_sweep_restores_the_governor_and_resumes(site, blow, monkeypatch):
    board = site.add("a")
    board.behave(hang="invoke")
    before = board.path(GOVERNOR).read_text()
    shutil.copy(MODEL, "net.tflite")
    words = ["net.tflite", "--backend", "cpu,npu", *QUICK, "--governor", "performance"]
    with site.spawn("bench", "-v", *words, "--out", "run") as process:
        wait_for_line(process, "loading on vx")
        assert board.path(GOVERNOR).read_text() == "performance\n"
        process.send_signal(blow)
        process.communicate()
    assert process.returncode == (130 if blow == signal.SIGINT else -blow)
    until(lambda: board.path(GOVERNOR).read_text() == before)
    first = stored("run")
    assert not first["complete"]
    assert [result["status"] for result in first["results"]] == ["ok"] + ["skipped"] * (blow == signal.SIGINT)

    board.behave()
    assert "runs = 3, not 4" in site.json("bench", "--resume", "run", "--runs", 4, code=2).err
    Path("net.tflite").write_bytes(MODEL.read_bytes() + bytes(16))
    assert "has changed" in site.json("bench", "--resume", "run", code=2).err
    assert stored("run") == first
    shutil.copy(MODEL, "net.tflite")
    if blow == signal.SIGINT:
        outcome = site.json("bench", *words, "--resume", "run")
    else:
        monkeypatch.chdir(site.folder.parent)
        outcome = site.json("bench", "--resume", "site/run", "-i", "site/inventory.yml")
    cpu, npu = outcome.results
    assert cpu == first["results"][0]
    assert npu["conditions"]["governors"] == {"policy0": "performance"}
    assert npu["speed"]["cpu_p50_ms"] == cpu["timing"]["p50_ms"]
    assert outcome.document["complete"]
    assert board.path(GOVERNOR).read_text() == before


@pytest.mark.slow
def test_a_silent_link_restores_the_governor(site):
    board = site.add("a")
    board.behave(hang="invoke")
    before = board.path(GOVERNOR).read_text()
    impatient = {**os.environ, "DEPLOY_LINK_TIMEOUT": "3"}
    with site.spawn("bench", "-v", MODEL, "--governor", "performance", env=impatient) as process:
        try:
            wait_for_line(process, "loading on vx")
            assert board.path(GOVERNOR).read_text() != before
            process.send_signal(signal.SIGSTOP)
            until(lambda: board.path(GOVERNOR).read_text() == before)
        finally:
            process.kill()


def test_models_that_share_a_stem_get_rows_of_their_own(site):
    paths = ["v1/net.tflite", "v2/net.tflite", "v2/net.onnx", "v2/other.tflite"]
    for path in map(Path, paths):
        path.parent.mkdir(exist_ok=True)
        shutil.copy(MODEL.with_suffix(path.suffix), path)
    names = [job.cell.model for job in BenchRequest(models=tuple(map(str, [*paths, paths[0]]))).plan().jobs]
    assert names == ["v1/net.tflite", "v2/net.tflite", "net.onnx", "other"]


@pytest.mark.slow
def test_the_lock_pinning_and_a_killed_agent(site):
    """One hung cell holds the board for as long as the test needs, and then loses its agent."""
    board = site.add("a")
    board.behave(hang="invoke")
    before, core = board.path(GOVERNOR).read_text(), max(os.sched_getaffinity(0))
    site.hosts["twin"] = {**site.hosts["a"], "deploy_dir": str(site.folder / "another-login")}
    site.save()
    words = ["--backend", "npu,cpu", *QUICK, "--governor", "performance", "--cores", core, "--json"]
    with site.spawn("bench", "-v", MODEL, "-b", "a", *words) as process:
        try:
            wait_for_line(process, "loading on vx")
            second = site.json("bench", MODEL, "-b", "twin", *QUICK, "--lock-timeout", "0.2", code=1)
            workers = until(
                lambda: [process for process in site.processes("a") if b"worker" in cmdline(process)]
            )
            assert os.sched_getaffinity(workers[0]) == {core}
        finally:
            for pid in site.processes("a"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        lost, measured = json.loads(process.communicate()[0])["results"]
    assert f"(pid {process.pid}) has been measuring" in second.only["error"]["message"]
    assert "waiting up to 0.2 s" in second.err
    assert (lost["status"], measured["status"]) == ("unreachable", "ok")
    assert board.path(GOVERNOR).read_text() == before
    board.behave()
    assert site.json("bench", "--resume", second.document["folder"]).only["status"] == "ok"


def cmdline(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def test_absent_boards_are_listed_and_can_be_allowed(site, closed_port):
    site.add("a", "imx8mm")
    site.hosts["gone"] = {"host": "127.0.0.1", "port": closed_port}
    site.save()
    outcome = site.json("bench", MODEL, *QUICK, "--allow-unreachable", 1, "--out", "run")
    assert (outcome["gone"]["status"], outcome["gone"]["cell"]["model"]) == ("unreachable", "parts")
    assert "gone" in findings(outcome.document)["boards-absent"]["message"]
    assert site.json("bench", "--resume", "run", code=4)["a"] == outcome["a"]
    site.json("bench", MODEL, "-b", "gone", "--allow-unreachable", 1, code=4)


def test_what_cannot_be_set_is_never_passed_over(site):
    board = site.add("a", "imx8mm")
    board.write(GOVERNOR.replace("governor", "available_governors"), "ondemand performance")
    for flag, value, words in [("--governor", "turbo", "no governor"), ("--cores", 999, "not available")]:
        assert words in site.json("bench", MODEL, flag, value, code=1).only["error"]["message"]
    hot = site.json("bench", MODEL, *QUICK, "--cool-to", 20, "--cooldown", "0.1").only
    assert "did not cool to 20 C" in findings(hot)["not-cooled"]["message"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "no model"),
        ([MODEL, "--threads", "1,x"], "--threads"),
        ([MODEL, "--threads", "0"], "threads is 0"),
        ([MODEL, "--backend", "npu,cpo"], "Did you mean 'cpu'"),
        ([MODEL, "--backend", "npu,"], "not a backend"),
        ([MODEL, "--cores", "3-1"], "--cores"),
        ([MODEL, "--runs", 5, "--min-time", 1], "exact count"),
        ([MODEL, "--governor", "a b"], "governor"),
        ([MODEL, "--cool-to", "nan"], "cool to"),
        ([MODEL, "absent.tflite"], "absent.tflite"),
        (["--resume", "nowhere"], "no such run"),
    ],
)
def test_bad_usage_touches_nothing(site, words, complaint):
    site.add("a", None)
    assert complaint in site.json("bench", *words, code=2).err
    assert not Path("results").exists()


@pytest.fixture
def closed_port():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        yield ours.getsockname()[1]
