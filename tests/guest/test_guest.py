"""deploy on a real aarch64 Linux, with BusyBox and Dropbear, under emulation."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from npufleet import Fleet
from support import belt, needs
from support.guest import Guest
from support.modelmaker import Node, T, tflite

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900), pytest.mark.xdist_group("guest")]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    guest = Guest(tmp_path_factory.mktemp("guest"))
    try:
        guest.power_on()
        yield guest
    finally:
        guest.cut_power()


@pytest.fixture
def guest(machine, site):
    Path("inventory.yml").write_text(yaml.safe_dump({"boards": {"arm": machine.inventory_vars()}}))
    return machine


def shell(site, line):
    return site.json("exec", "-b", "arm", line).only["stdout"]


def test_facts_and_doctor(site, guest):
    result = site.json("facts").only
    assert (result["simulated"], result["facts"]["machine"], result["facts"]["soc"]) == (
        False,
        "aarch64",
        None,
    )
    checks = {check["name"]: check["status"] for check in site.json("doctor").only["checks"]}
    assert (checks["tflite"], checks["cpu-model"]) == ("ok", "ok")


def test_a_pushed_model_runs_and_agrees_with_this_computers_cpu(site, guest):
    assert site.json("push", "-b", "arm", belt.MODEL, "--name", "parts").only["changed"]
    belt.assert_found_parts(site.json("run", "parts", belt.PHOTO).only["inputs"][0])
    verified = site.json("verify", "parts", belt.PHOTO).only
    assert (verified["agreement"]["verdict"], verified["agreement"]["reference"]) == ("match", "host")
    assert verified["npu"]["verdict"] == "cpu"


def test_an_application_uses_the_boards_library(site, guest):
    site.json("push", "-b", "arm", belt.MODEL, "--name", "app")
    for file in (belt.PHOTO, needs.PROJECT / "examples/follow.py"):
        site.json("copy", "-b", "arm", file, file.name)
    line = f". .deploy/current/app/env.sh; echo {belt.PHOTO.name} | python3 follow.py app"
    belt.assert_found_parts(json.loads(shell(site, line)))


def test_a_playbook_reboots_it(site, guest):
    Path("site.yml").write_text("""
        - hosts: arm
          gather_facts: false
          tasks:
            - {shell: "touch /tmp/marker; cat /proc/sys/kernel/random/boot_id", register: before}
            - reboot: {connect_timeout: 5, test_command: "true"}
            - {shell: "! test -e /tmp/marker && cat /proc/sys/kernel/random/boot_id", register: after}
            - assert: {that: before.stdout != after.stdout}
    """)
    assert site.json("play", "site.yml").only["recap"]["ok"] == 4


def test_a_release_is_whole_after_a_power_cut(site, guest):
    old, new = belt.version(site.folder, 1), belt.padded(site.folder, 6)

    def current():
        (release,) = [model for model in site.json("status").only["models"] if model["name"] == "cut"]
        assert release["intact"]
        return shell(site, f"sha256sum {release['path']}").split()[0]

    def cut_half_way(event):
        if event.text == "uploading" and event.completed > event.total / 2:
            guest.cut_power()

    site.json("push", "-b", "arm", old, "--name", "cut")
    assert Fleet(on_event=cut_half_way).push(new, name="cut")["arm"].status == "unreachable"
    guest.power_on()
    assert current() == hashlib.sha256(old.read_bytes()).hexdigest()

    # This cut comes as soon as the push has said that it is done, before the kernel would write by itself.
    with Fleet() as fleet:
        assert fleet.push(new, name="cut").ok
        guest.cut_power()
    guest.power_on()
    assert current() == hashlib.sha256(new.read_bytes()).hexdigest()
    site.json("rollback", "-b", "arm", "cut")
    assert current() == hashlib.sha256(old.read_bytes()).hexdigest()


def hungry_model():
    """A small file, two of whose tensors together are more than the guest's memory, though each would fit."""
    side = 7000
    inner = [T("column", (side, 1), data=[[1.0]] * side), T("axis", (1,), "int32", data=[0])]
    inner += [T(name, (side, side)) for name in ("grid", "more")]
    ops = [Node("ADD", ("row", "column"), ("grid",)), Node("PAD", ("grid", "none"), ("more",))]
    ops += [Node("SUM", ("more", "axis"), ("sums",))]
    inner += [T("none", (2, 2), "int32", data=[[0, 0], [0, 0]])]
    np.save("row.npy", np.ones((1, side), np.float32))
    return tflite(Path("hungry.tflite"), [T("row", (1, side))], [T("sums", (side,))], ops, inner)


def test_a_kill_for_memory_is_named_and_costs_only_the_worker(site, guest):
    result = site.json("run", hungry_model(), "row.npy", code=1).only
    assert "SIGKILL" in result["error"]["message"] and "memory runs out" in result["error"]["hint"]
    assert "Out of memory: Killed process" in shell(site, "dmesg")
    assert site.json("ping").only["status"] == "ok"
