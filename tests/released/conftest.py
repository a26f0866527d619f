import os
import subprocess
import sys

import pytest

from support.needs import PROJECT

RELEASE = "8becadd"


@pytest.fixture(scope="module")
def released_env(tmp_path_factory):
    """The variables with which Python imports the release."""
    folder = tmp_path_factory.mktemp("release")
    command = ["git", "-C", PROJECT, "archive", RELEASE, "orchestrator", "agent"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"this copy has no git history with the release, commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    env = {"PYTHONPATH": f"{folder}/orchestrator:{folder}/agent", "PYTHONDONTWRITEBYTECODE": ""}
    script = "import npufleet, npufleet_agent; print(npufleet.__file__); print(npufleet_agent.__file__)"
    paths = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, **env}, text=True)
    assert [path.startswith(str(folder)) for path in paths.splitlines()] == [True, True]
    return env
