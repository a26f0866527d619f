"""What a test needs from outside the project, and what happens when it is absent."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
KIT = Path(os.environ.get("NPUFLEET_KIT", PROJECT.parent / "shared" / "kit"))


def missing(what, remedy):
    """Skip, naming the remedy. CI must have everything, so there it is a failure."""
    report = pytest.fail if os.environ.get("CI") else pytest.skip
    report(f"{what} is missing; to install it: {remedy}")


def program(name, package):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    return path or missing(name, f"sudo apt-get install {package}")


def board_python(name):
    """The interpreter of one of the environments that tools/setup_tests.py builds."""
    folder = PROJECT / ".envs" / name
    if not (folder / "ready").exists():
        missing(f"the Python 3.8 environment '{name}'", "pyenv install 3.8 && make test")
    return str(folder / "bin" / "python")


def kit(relative=""):
    """A path in the kit of third-party models, which is not part of the project."""
    if not KIT.is_dir():
        pytest.skip("the model kit is absent; set NPUFLEET_KIT to its folder")
    return KIT / relative


def share_converters(home):
    """Let this test's cache hold the converters that all tests share. deploy installs them on first use."""
    shared = PROJECT / ".envs" / "converters"
    shared.mkdir(parents=True, exist_ok=True)
    (home / ".cache" / "npufleet").mkdir(parents=True, exist_ok=True)
    (home / ".cache" / "npufleet" / "converters").symlink_to(shared)
