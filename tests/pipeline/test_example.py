"""The GStreamer line that we ship, fed by a release's env.sh."""

import pytest

from support import application, belt
from support.needs import PROJECT


@pytest.mark.parametrize("soc", ["imx8mp", "imx93"])
def test_the_line_runs_a_release_on_its_delegate(site, nnstreamer, soc):
    board = site.add("a", soc)
    site.json("push", "-b", "a", belt.MODEL, "--name", "detector")
    line = ["sh", PROJECT / "examples/stream.sh", "videotestsrc", "num-buffers=3"]
    process = application.start(site, *line, env=nnstreamer)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    assert "Got EOS" in out and "not copied" not in err
    assert board.taken()
    assert bool(list(site.store("a").glob("cache/graphs/*/*"))) == (soc == "imx8mp")
