import os
import signal

import pytest

from npufleet_agent.telemetry import turn_off_telemetry
from support.site import Site


def pytest_configure():
    turn_off_telemetry()
    # readline sets this where os.environ does not see it, and our commands would wrap their messages.
    os.unsetenv("COLUMNS")
    # A shell starts a background job with SIGINT ignored. Our commands would inherit that, and miss the
    # tests' Ctrl-C. They do not inherit a handler.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Give every test an empty home, so that none reads or writes the real ~/.ssh or ssh-agent."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in (
        "SSH_AUTH_SOCK",
        "DEPLOY_INVENTORY",
        "ANSIBLE_CONFIG",
        "COLUMNS",
        "XDG_CACHE_HOME",
        "XDG_CONFIG_HOME",
        "XDG_STATE_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty working folder, to which a test adds boards."""
    folder = tmp_path / "site"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return Site(folder)
