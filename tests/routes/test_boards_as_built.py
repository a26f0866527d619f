"""Boards that differ from the vendor's kit: other parts, device trees, kernels and containers."""

import os

import pytest

from support.routes import MODEL, PHOTO, run, where
from support.site import findings

VX = "/usr/lib/libvx_delegate.so"


def verify(site, *words):
    return site.json("verify", MODEL, PHOTO, *words).only


def test_an_8m_plus_with_no_npu_is_not_said_to_have_one(site):
    site.add("a", changes={"interrupts": {"galcore:3d-1": None}})
    facts = site.json("facts").only["facts"]
    assert (facts["soc"], facts["npu"]) == ("imx8mp", None)
    assert where(run(site).only) == ("vx-gpu", "gpu")


def test_with_the_gpu_off_the_npu_is_known_by_its_hardware_number(site):
    board = site.add("a", changes={"interrupts": {"galcore:0": 45, "galcore:3d-1": None}})
    board.install_delegate(VX, "vx", interrupt="galcore:0")
    assert where(verify(site)) == ("vx", "proven")


def test_a_containers_masked_interrupts_are_unreadable_and_not_absent(site):
    board = site.add("a", deploy_launcher="env")
    board.behave(counter="none")
    board.remove("/proc/interrupts")
    board.path("/proc/interrupts").symlink_to(os.devnull)
    result = verify(site)
    assert (result["npu"]["verdict"], result["npu"]["signal"]) == ("delegated", "unreadable")
    hint = findings(result)["signal-unreadable"]["hint"]
    assert "systempaths=unconfined" in hint and "--become" not in hint


def test_a_command_is_told_of_westons_socket(site, monkeypatch):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    site.add("a").write("/run/wayland-0", "")
    site.add("b")
    results = site.json("exec", "-b", "all", "--", "sh", "-c", "echo $WAYLAND_DISPLAY").results
    assert [result["stdout"].strip() for result in results] == ["/run/wayland-0", ""]


@pytest.mark.parametrize(
    ("compatible", "soc"),
    [
        (["mediatek,mt8370-evk", "mediatek,mt8188"], "genio510"),
        (["mediatek,genio-360-evk", "mediatek,mt8366"], "genio360"),
    ],
)
def test_a_genio_is_named_by_its_own_id(site, compatible, soc):
    site.add("a", "genio700", changes={"compatible": compatible})
    assert site.json("facts").only["facts"]["soc"] == soc


def test_a_delegate_that_finds_no_device_is_not_blamed_on_its_build(site):
    site.add("a").behave(fail="create", log=["Couldn't open kernel device"])
    error = run(site, "--backend", "npu", code=1).only["error"]
    assert "Teflon" in error["message"] and "built for this BSP" not in error["hint"]


def test_a_module_that_yocto_ships_apart_is_not_blamed_on_deploy(site):
    (site.folder / "split").mkdir()
    for name in ("colorsys", "resource"):
        (site.folder / f"split/{name}.py").write_text(f"raise ModuleNotFoundError(name='{name}')")
    site.add("a", deploy_env={"PYTHONPATH": str(site.folder / "split")})
    assert "python3-modules" in run(site, code=1).only["error"]["hint"]
