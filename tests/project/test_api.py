"""The public Python API."""

import subprocess
import sys

import pytest

import npufleet
from support import belt


def test_the_public_names():
    assert sorted(npufleet.__all__) == [
        *("BoardError", "DeployError", "Event", "Finding", "Fleet", "Interrupted", "Inventory", "Result"),
        *("Run", "UnreachableError", "UsageError", "__version__"),
    ]
    assert all(getattr(npufleet, name) for name in npufleet.__all__)


def test_a_with_block_keeps_one_agent_and_gives_typed_results(site):
    site.add("a")
    events = []
    with npufleet.Fleet("inventory.yml", "a", on_event=events.append) as fleet:
        assert fleet.push(belt.MODEL, name="detector")["a"].changed is True
        run = fleet.run("detector", belt.PHOTO)
        assert len(site.processes("a")) == 1
    assert site.processes("a") == []
    assert [event.text for event in events].count("connecting") == 1
    assert run.ok
    assert run["a"].npu.verdict == "delegated"
    assert {found.label for found in run["a"].inputs[0].detections} == {"bolt", "nut", "washer", "gear"}
    assert (run.folder / "result.json").read_text() == run.to_json() + "\n"


def test_bad_usage_raises_and_a_failed_board_does_not(site):
    site.add("a", python="/no/python")
    with pytest.raises(npufleet.UsageError, match="no such file"):
        npufleet.Fleet().run(belt.MODEL, "missing.jpg")
    with pytest.raises(TypeError, match="backnd"):
        npufleet.Fleet().run(belt.MODEL, belt.PHOTO, backnd="cpu")
    run = npufleet.Fleet().ping()
    assert (run.exit_code, run["a"].status) == (1, "failed")


def test_help_loads_no_heavy_library():
    script = (
        "import sys; from npufleet.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "rollback" in done.stdout
    assert not {"numpy", "paramiko", "rich", "yaml", "jinja2"} & set(done.stderr.split())
