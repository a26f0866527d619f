"""The user's own pipelines, on the real GStreamer."""

import os
from pathlib import Path

import pytest

from npufleet.operations.pipeline import trace
from support.site import findings

SOURCE = "videotestsrc ! video/x-raw,width=64,height=48"


@pytest.fixture
def board(site, gstreamer):
    scratch = site.folder / "tmp"
    scratch.mkdir()
    site.add("pc", None, deploy_env={**gstreamer, "TMPDIR": str(scratch)})
    yield
    assert list(scratch.iterdir()) == []


def launch(site, line, *words, code=0):
    return site.json("pipeline", "--launch", line, "--duration", "400ms", *words, code=code)


def test_an_endless_pipeline_is_timed_and_a_queue_is_not_the_bottleneck(site, board):
    outcome = launch(site, f"{SOURCE} ! queue name=line ! identity name=infer sleep-time=20000 ! fakesink")
    result = outcome.only
    elements = {element["name"]: element for element in result["elements"]}
    assert (result["bottleneck"], result["tracer"], result["npu"]["verdict"]) == (
        "infer",
        "latency",
        "unknown",
    )
    assert elements["line"]["queue"] and elements["line"]["p50_ms"] > elements["infer"]["p50_ms"] >= 20
    assert 0 < result["fps"] <= 50 and result["latency_ms"] >= 20 and 0 <= result["cpu_percent"] <= 100
    assert "NNShark has no executable" in findings(result)["core-tracer"]["hint"]
    assert "element-latency" in outcome.file(result["trace"]).read_text()


def test_a_pasted_command_keeps_its_variables_and_quoting(site, board):
    kept = site.folder / "a b!c; $(x).raw"
    line = "$ A='1 2' gst-launch-1.0 -v\xa0videotestsrc num-buffers=12 \\\r\n"
    line += f" ! identity ! filesink location='{kept}'"
    result = launch(site, line, "--duration", "1m").only
    assert result["frames"] == 12 and kept.stat().st_size
    assert result["command"].startswith("A='1 2' ")


def test_the_table_shows_each_element_and_that_a_live_source_sets_the_pace(site, board):
    line = (
        "videotestsrc is-live=true num-buffers=12 ! video/x-raw,width=8,height=8 ! identity name=x ! fakesink"
    )
    outcome = site.deploy("pipeline", "--launch", line)
    assert outcome.code == 0 and "bottleneck" in outcome.out and "capsfilter0" in outcome.out
    assert "sets the pace" in outcome.err


def test_a_source_that_feeds_a_sink_directly_is_timed(site, board):
    assert launch(site, "videotestsrc num-buffers=20 ! fakesink").only["frames"] == 20


def test_a_flood_of_records_ends_the_run_early(site, board, monkeypatch):
    monkeypatch.setattr(trace, "TRACE_LIMIT_BYTES", 100_000)
    result = launch(site, f"{SOURCE} ! identity ! fakesink", "--duration", "1h").only
    assert "trace-full" in findings(result) and result["fps"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            f"{SOURCE} ! tensor_converter ! tensor_filter!fakesink",
            "tensor_converter, tensor_filter (from NNStreamer)",
        ),
        (f"{SOURCE} ! nnshark ! fakesink", "neither an element nor an executable"),
        (f"{SOURCE} ! identity nonsense=1 ! fakesink", 'no property "nonsense"'),
        (f"{SOURCE} ! identity error-after=5 ! fakesink", "Failed after iterations as requested"),
        ("videotestsrc num-buffers=0 ! fakesink", "ended before a frame"),
        ("appsrc ! fakesink", "no frame came through"),
    ],
)
def test_a_failure_is_named(site, board, line, words):
    timeout = "300ms" if "appsrc" in line else "30s"
    error = launch(site, line, "--timeout", timeout, code=1).only["error"]
    assert words in f"{error['message']} {error['hint']}"


def test_a_pipeline_that_stops_flowing_fails_and_is_killed(site, board, monkeypatch):
    monkeypatch.setattr(trace, "_SHORTEST_STALL_S", 0.1)
    os.mkfifo(site.folder / "unread")
    reader = os.open(site.folder / "unread", os.O_RDONLY | os.O_NONBLOCK)
    try:
        result = launch(
            site, f"{SOURCE} ! filesink location={site.folder}/unread", "--duration", "1s", code=1
        ).only
        assert "stalled" in result["error"]["message"]
        while os.read(reader, 1 << 16):
            pass  # The end of the file shows that no writer is left; a live one would raise BlockingIOError.
    finally:
        os.close(reader)


def test_a_board_without_gstreamer_says_so(site):
    (site.folder / "bin").mkdir()
    Path(site.folder / "bin" / "sh").symlink_to("/bin/sh")
    site.add("pc", None, deploy_env={"PATH": str(site.folder / "bin")})
    assert "has no GStreamer" in launch(site, "videotestsrc ! fakesink", code=1).only["error"]["message"]
    assert site.deploy("pipeline", "--launch", "a ! b", "--print").out == "gst-launch-1.0 --no-fault a ! b\n"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "nothing to run"),
        (["--launch", " "], "no elements"),
        (["--launch", "a ! 'b"], "quotation"),
        (["--launch", "a ! b 2>&1 | tee log"], "the shell's"),
        (["--launch", "sudo gst-launch-1.0 a ! b"], "'sudo' stands before"),
        (["model.tflite", "--launch", "a ! b"], "MODEL does not go with --launch"),
        (["--backend", "npu", "--launch", "a ! b"], "--backend does not go"),
        (["release", "--video", "absent.mp4"], "no such file"),
        (["release", "--camera", "0"], "not a camera"),
        (["release", "--duration", "0"], "duration is 0"),
    ],
)
def test_bad_usage_is_refused_before_any_board(site, words, message):
    site.add("pc", None)
    assert message in site.json("pipeline", *words, code=2).document["error"]["message"]
    assert not (site.folder / "results").exists()
