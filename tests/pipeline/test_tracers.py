"""GstShark's and NNShark's records, written here in the format of their source."""

import os
import re

import pytest

from npufleet import samples
from npufleet.operations.pipeline import tracers
from support.site import findings

LISTING = """#!/bin/sh
for name in videotestsrc queue tensor_filter fakesink imxvideoconvert_g2d; do echo "some:  $name: Title"; done
for name in proctime interlatency framerate gpuusage live; do
  echo "sharktracers:  $name (GstTracerFactory)"
done
echo 'coretracers:  latency (GstTracerFactory)'
"""


def record(at_s, text):
    return f"0:00:{at_s:012.9f}  731 0xaaaad3c1e000 TRACE             GST_TRACER :0:: {text};\n"


def shark_trace():
    """A model that warms up for 9 s and then takes 40 ms, beside a display that never waits for it."""
    lines = [record(0.01, "proctime, element=(string)%s, time=(string)%s").replace(":0::", "file.c:1:f:")]
    for frame in range(26):
        at_s, model = 9 + frame * 0.04, "09.000" if frame == 0 else "00.040"
        times = {"queue0": "00.080", "tensorfilter0": model, "videoconvert0": "00.003"}
        lines += [
            record(at_s, f"proctime, element=(string){n}, time=(string)0:00:{t}000000")
            for n, t in times.items()
        ]
        for pad, time in (("queue0_src", "00.500"), ("fakesink0_sink", "00.123")):
            pads = f"from_pad=(string)videotestsrc0_src, to_pad=(string){pad}"
            lines.append(record(at_s, f"interlatency, {pads}, time=(string)0:00:{time}000000"))
    shown = "interlatency, from_pad=(string)v_src, to_pad=(string)tv_sink, time=(string)0:00:00.001000000"
    lines += [record(frame / 60, shown) for frame in range(600)]
    lines.append(record(10, "framerate, pad=(string)tv_sink, fps=(uint)60"))
    lines.append(record(10, "gpuusage, number=(uint)1, load=(double)71.5"))
    return "".join(lines) + record(11, "proctime, element=(string)cut, time=(string)0:00:00.1")[:-9]


def test_the_shark_tracers_are_preferred_and_read(site):
    board = site.add("evk", "imx8mm")
    board.write("/usr/bin/gst-inspect-1.0", LISTING, executable=True)
    trace = board.write("/trace", shark_trace().encode())
    board.write("/usr/bin/gst-launch-1.0", f'#!/bin/sh\ncat "{trace}" > "$GST_DEBUG_FILE"', executable=True)
    site.hosts["evk"]["deploy_env"]["PATH"] = f"{board.path('/usr/bin')}:{os.defpath}"
    site.save()
    result = site.json("pipeline", "--launch", "videotestsrc ! queue ! tensor_filter ! fakesink").only
    assert "GST_TRACERS='proctime;interlatency;framerate;gpuusage'" in result["command"]
    assert (result["tracer"], result["bottleneck"], result["frames"]) == ("gstshark", "tensorfilter0", 26)
    assert [result[key] for key in ("fps", "latency_ms", "first_frame_ms")] == pytest.approx([25, 123, 9000])
    assert {element["name"]: element["p95_ms"] for element in result["elements"]} == pytest.approx(
        {"tensorfilter0": 40, "videoconvert0": 3}
    )
    assert "queues-untimed" in findings(result)
    assert "core 1 72%" in findings(result)["vivante-load"]["message"]

    site.hosts["evk"]["soc"] = "imx8mp"
    site.save()
    assert "! imxvideoconvert_g2d " in site.deploy("pipeline", samples.DETECTOR_TFLITE, "--print").out


def test_the_window_opens_at_the_models_first_frame_and_no_other():
    pattern = tracers.first_record("tensorfilter0")
    assert not re.search(
        pattern, record(1, "proctime, element=(string)queue0, time=(string)0:00:00.000000001")
    )
    assert re.search(pattern, shark_trace())


@pytest.mark.parametrize("time", ["", "-", "9" * 400, "nan", "99:99:99"])
def test_a_damaged_record_is_passed_over(time):
    trace = tracers.read_trace(record(1, f"element-latency, element=(string)x, time=(guint64){time}"))
    assert tracers.summarise(trace, None, "queue") == tracers.Flow()
