import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from support import needs

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def gstreamer(tmp_path_factory):
    """A board's environment for the real GStreamer, whose registry is then built only once."""
    needs.program("gst-launch-1.0", "gstreamer1.0-tools")
    return {"GST_REGISTRY": str(tmp_path_factory.mktemp("gstreamer") / "registry.bin")}


@pytest.fixture(scope="session")
def nnstreamer(gstreamer, tmp_path_factory):
    """The same, with our stand-ins for NNStreamer's elements."""
    folder = tmp_path_factory.mktemp("plugin")
    asking = [needs.program("pkg-config", "libgstreamer1.0-dev"), "--cflags", "--libs", "gstreamer-1.0"]
    flags = subprocess.run(asking, capture_output=True, text=True)
    if flags.returncode:
        needs.missing("GStreamer's headers", "sudo apt-get install libgstreamer1.0-dev")
    building = [
        needs.program("gcc", "gcc"),
        "-shared",
        "-fPIC",
        HERE / "standin.c",
        "-o",
        folder / "libgststandin.so",
    ]
    subprocess.run([*building, *flags.stdout.split()], check=True)
    return {
        "GST_REGISTRY": str(folder / "registry.bin"),
        "GST_PLUGIN_PATH": str(folder),
        "STANDIN_FILTER": shlex.join([sys.executable, "-I", str(HERE.parent / "support" / "nnstreamer.py")]),
    }
