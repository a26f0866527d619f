import json
import os
import runpy
import zipfile

import pytest
import yaml

from npufleet.lab import fixture
from support.needs import PROJECT
from support.servers import Dropbear

DMESG = """#!/bin/sh
echo '[0.0] Kernel command line: cma=960M nfsroot=10.1.2.3 wifi=hunter2'
echo '[1.0] eth0: link up'
echo '[2.0] galcore: peer 10.1.2.3 at 00:04:9f:01:02:03, token=unheard-of'
echo '[3.0] galcore: System is too hot'
"""


def contents(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


@pytest.fixture
def tool():
    return runpy.run_path(str(PROJECT / "tools" / "fixture_from_bundle.py"))["main"]


def test_no_secret_reaches_the_bundle_even_where_a_log_repeats_it(site, monkeypatch):
    monkeypatch.setenv("FROM_OUTSIDE", "rendered-9f3a")
    environment = {"HF_TOKEN": "{{ lookup('env', 'FROM_OUTSIDE') }}", "PLAIN": "unnamed-77c1"}
    with Dropbear(login="password") as server:
        secrets = [server.password, 'su"do-päss', "rendered-9f3a", "unnamed-77c1", "vaulted-42"]
        board = site.add(
            "evk",
            server=server,
            ansible_become_password=secrets[1],
            deploy_env=environment,
            wifi_psk="vaulted-42",
        )
        board.write("/usr/bin/dmesg", DMESG, executable=True)
        site.hosts["evk"]["deploy_env"]["PATH"] = f"{board.path('/usr/bin')}:{os.defpath}"
        site.add("locked-out", None, server, ansible_password="not-this-one", ansible_user="alice")
        board.behave(log=[f"Failed to build model, {secret}" for secret in secrets], fail="create")
        outcome = site.json("doctor", "--bundle", code=4)
    # The run's own log hides the secrets, and only the bundle also hides what may be one.
    log = outcome.file("evk/npu-model.log").read_text()
    assert [secret for secret in secrets if secret in log] == ["unnamed-77c1"]
    files = contents(outcome["evk"]["bundle"])
    assert files["board-1/npu-model.log"].count("Failed to build model, ********") >= len(secrets)
    assert "System is too hot" in files["summary.txt"]
    whole = "".join(files.values()) + str(json.loads(files["bundle.json"]))
    private = [
        "hunter2",
        "unheard-of",
        "10.1.2.3",
        "00:04:9f",
        "127.0.0.1",
        "alice",
        "0123456789ABCDEF",
        "eth0",
    ]
    assert [text for text in (*secrets, *private, str(site.folder)) if text in whole] == []


@pytest.mark.slow
def test_a_bundle_becomes_a_fixture_of_the_same_board(site, tool, capsys, monkeypatch):
    # A password that is also part of the board's identity must not spoil that.
    site.add("real", "imx8mp-verdin", changes={"kernel": "6.1.55-vendor"}, ansible_password="imx8mp")
    real = site.json("doctor", "--bundle", "support.zip").only
    tool(["support.zip"])
    (site.folder / "made.yml").write_text(capsys.readouterr().out)
    monkeypatch.setattr(fixture, "_FOLDER", site.folder)
    site.add("copy", "made")
    copy = site.json("doctor", "--board", "copy").only
    for key in ("soc", "bsp", "model", "os", "kernel", "npu", "backends"):
        assert copy["facts"][key] == real["facts"][key]
    assert [(check["name"], check["status"]) for check in copy["checks"]] == [
        (check["name"], check["status"]) for check in real["checks"]
    ]
    assert copy["npu"]["verdict"] == real["npu"]["verdict"] == "proven"


def test_the_tool_takes_only_paths_that_doctor_asks_about(site, tool, capsys):
    texts = {
        "/usr/bin/python3": "#!",
        "/sys/class/thermal/thermal_zone0/../../x/type": "x",
        "/etc/os-release": "ID=a",
    }
    board = {"board": "board-1", "facts": {"kernel": "6.6", "soc": None, "cpus": 2}, "texts": texts}
    with zipfile.ZipFile("odd.zip", "w") as archive:
        archive.writestr("bundle.json", json.dumps({"format": 1, "boards": [board]}))
    tool(["odd.zip"])
    made = yaml.safe_load(capsys.readouterr().out)
    assert made == {"model": "", "compatible": [], "kernel": "6.6", "os_release": "ID=a", "cpus": 2}


def test_a_file_is_neither_overwritten_nor_taken_for_a_bundle(site, tool):
    site.add("evk", None)
    (site.folder / "mine.zip").write_text("mine")
    assert (
        "exists already" in site.json("doctor", "--bundle", "mine.zip", code=2).document["error"]["message"]
    )
    assert (site.folder / "mine.zip").read_text() == "mine"
    with pytest.raises(SystemExit, match="cannot make a fixture"):
        tool(["mine.zip"])
