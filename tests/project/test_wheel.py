"""The built wheel works outside the checkout."""

import json
import os
import site as python_site
import subprocess
import sys

import pytest

from support import belt
from support.needs import PROJECT


@pytest.mark.slow
def test_an_installed_wheel_runs_the_demo(tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, PROJECT]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    env = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", env], check=True)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        env / "bin/python",
        "install",
        "--no-deps",
        "--no-index",
        wheel,
    ]
    subprocess.run(install, check=True, capture_output=True)
    # The dependencies are borrowed. A plain path does not bring this environment's editable install along.
    (packages,) = env.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(python_site.getsitepackages()))
    where = [env / "bin/python", "-c", "import npufleet_agent; print(npufleet_agent.__file__)"]
    assert subprocess.check_output(where, cwd=tmp_path, text=True).startswith(str(env))

    demo = [env / "bin/deploy", "demo", "--json"]
    done = subprocess.run(demo, cwd=tmp_path, env=os.environ, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)["results"]
    assert [result["board"] for result in results] == ["imx8mp-01", "imx93-01", "genio700-01"]
    for result in results:
        assert result["simulated"] is True
        assert result["npu"]["verdict"] == "delegated"
        belt.assert_found_parts(result["inputs"][0])
