"""Boards with a cut-down Python, a read-only /tmp or an old locale, and ONNX Runtime's telemetry."""

import os
import shutil
import subprocess
import sys

import pytest

from npufleet import Fleet
from support import belt
from support.disks import mounting


def at_python_start(site, code):
    """The variables under which every Python runs `code` first."""
    folder = site.folder / "startup"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "module",
    ["hashlib", "json", "queue", "fcntl", "unicodedata", "resource", "colorsys", "faulthandler", "ctypes"],
)
def test_a_missing_part_of_the_standard_library_is_named_or_not_needed(site, module):
    site.add("a", None, deploy_env=at_python_start(site, f"import sys; sys.modules['{module}'] = None"))
    result = Fleet().run(belt.MODEL, belt.PHOTO, runs=1)["a"]
    if result.status == "ok":
        result = Fleet().bench(belt.MODEL, runs=1).results[0]
    if result.status == "ok":
        result = Fleet().copy(belt.PHOTO, str(site.folder / "copy.jpg"))["a"]
    if result.status != "ok":
        assert module in result.error.message
        assert "python3-modules" in result.error.hint, result.error


def test_logins_exclude_each_other_on_a_read_only_tmp(site):
    board = site.add("a")
    launcher = mounting(board.path("/tmp"), "ro")
    # Two agents must see one mount, as two logins to a board do.
    script = """
import sys
from npufleet_agent.session import Session
from npufleet_agent.system import lock
one, other = Session("", ""), Session("", "")
print(lock.acquire(one, "one", 0)["state"])
print(lock.acquire(other, "other", 0)["state"], lock.holder(other)["state"])
lock.release(one)
print(lock.acquire(other, "other", 0)["state"])
"""
    done = subprocess.run(
        [*launcher, sys.executable, "-c", script], env=board.env, capture_output=True, text=True
    )
    assert done.stdout.split() == ["taken", "busy", "busy", "taken"], done.stderr
    site.hosts["a"]["deploy_launcher"] = launcher
    site.save()
    site.json("bench", belt.MODEL, "--backend", "cpu", "--runs", "1")


def test_a_missing_tmp_is_blamed_and_not_the_lock_file(site):
    shutil.rmtree(site.add("a").path("/tmp"))
    hint = site.json("bench", belt.MODEL, "--runs", "1", code=1).only["error"]["hint"]
    assert "Remove" not in hint
    assert "/tmp" in hint


@pytest.mark.parametrize("charset", ["ANSI_X3.4-1968", "ISO-8859-1"])
def test_file_names_are_utf_8_in_any_locale(site, charset):
    built = site.folder / "old"
    if (
        not shutil.which("localedef")
        or subprocess.run(["localedef", "-i", "en_US", "-f", charset, built]).returncode
    ):
        pytest.skip("needs Debian's locales package")
    store = site.folder / "dépôt"
    site.add("a", None, deploy_dir=str(store), deploy_env={"LOCPATH": str(site.folder), "LC_ALL": "old"})
    (site.folder / "büro é.txt").write_text("text")
    site.json("copy", "-b", "a", "büro é.txt", f"{site.folder}/there/")
    assert os.listdir(site.folder / "there") == ["büro é.txt"]
    site.json("fetch", "-b", "a", f"{site.folder}/there/", "back")
    assert os.listdir(site.folder / "back/a") == ["büro é.txt"]
    site.json("run", belt.MODEL, belt.PHOTO)
    assert site.json("exec", "-b", "a", "--", "echo é $LC_ALL $PYTHONUTF8").only["stdout"].strip() == "é old"


@pytest.mark.parametrize(("own", "seen"), [({}, "1"), ({"ORT_DISABLE_TELEMETRY": "0"}, "0")])
def test_telemetry_is_off_at_every_import_unless_the_user_chose(site, own, seen):
    log = site.folder / "imports"
    watch = f"""
import os, sys
def note(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime.capi":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), file=open({str(log)!r}, "a"), flush=True)
        # Seen, and now kept from running in a test.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.addaudithook(note)
"""
    env, clean = {**at_python_start(site, watch), **own}, ["env", "-u", "ORT_DISABLE_TELEMETRY"]
    store = site.folder / "store"
    site.add("a", None, deploy_dir=str(store), deploy_env=env, deploy_launcher=clean)
    site.json("push", "-b", "a", belt.ONNX, "--name", "detector")
    site.json("run", "detector", belt.PHOTO)
    words = [f"{name}={value}" for name, value in env.items()]
    subprocess.run(
        [*clean, *words, sys.executable, store / "agent.pyz", "run", "detector", belt.PHOTO], check=True
    )
    values = log.read_text().split()
    assert len(values) >= 3
    assert set(values) == {seen}
