"""`run --watch`."""

import json
import shutil
import signal
from pathlib import Path

import pytest
from PIL import Image

from support import belt
from support.waiting import until


@pytest.mark.slow
def test_each_change_is_a_turn_and_only_a_new_model_loads(site):
    site.add("a")
    Path("photos").mkdir()
    shutil.copy(belt.PHOTO, "photos/one.jpg")
    shutil.copy(belt.MODEL, "m.tflite")
    log, seen = Path("log"), []

    def turn():
        until(lambda: log.read_text().count("Ctrl-C ends it") > len(seen))
        seen.append(log.read_text().split("Ctrl-C ends it")[len(seen)])
        return seen[-1]

    with log.open("w") as stream:
        process = site.spawn(
            "run", "m.tflite", "photos", "--watch", "-v", "--json", "--out", "out", stderr=stream
        )
    try:
        assert "loading on vx" in turn()
        Path("m.yaml").write_text("labels: [bolt, nut, washer, cog]\n")
        relabelled = turn()
        assert "one.jpg: gained 3 cog; lost 3 gear" in relabelled and "steady " in relabelled
        Image.new("RGB", (64, 64)).save("blank.jpg")
        Path("blank.jpg").replace("photos/one.jpg")
        emptied = turn()
        assert "one.jpg: lost " in emptied and "loading" not in relabelled + emptied
        Path("m.tflite").write_bytes(belt.MODEL.read_bytes()[:5000])
        assert "error: m.tflite" in turn()
        belt.version(site.folder, 2).replace("m.tflite")
        assert "loading on vx" in turn()
        Path("photos/one.jpg").rename("photos/two.jpg")
        assert "one.jpg: gone" in turn()
    finally:
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    assert (process.returncode, log.read_text().count("connecting")) == (130, 1)
    assert json.loads(out) == json.loads(Path("out/result.json").read_text())
    files = {path.name for path in Path("out").rglob("*.*")}
    assert files == {"result.json", "report.html", "runtime.log", "two.jpg"}
    assert site.processes("a") == []


def test_a_mistyped_path_ends_it_at_once(site):
    site.add("a")
    assert "no such file" in site.json("run", "nothing.tflite", belt.PHOTO, "--watch", code=2).err
