"""The tutorial's commands work as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import needs
from support.waiting import until


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_tutorial(site, home, monkeypatch):
    needs.share_converters(home)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"])
    Path("../examples").symlink_to(needs.PROJECT / "examples")
    page = (needs.PROJECT / "docs/tutorial.md").read_text(encoding="utf-8")
    script = "\n".join(["set -e", *re.findall(r"^\$ (.*)", page, re.MULTILINE)])
    with site.spawn("lab") as lab:
        try:
            until(Path("deploy-lab/inventory.yml").exists, 120)
            done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=False)
        finally:
            lab.terminate()
    assert done.returncode == 0, done.stderr
    for shown in ("Against parts.onnx: match", "proven", "switched", '"detections": [{"class_id"'):
        assert shown in done.stdout and shown in page
