"""The i.MX 95, with the lab's stand-in for NXP's converter on the host."""

import os

import pytest

from support.routes import MODEL, PHOTO, finds_the_parts, run, script, where
from support.site import findings


def with_converter(site, **changes):
    board = site.add("a", "imx95", changes=changes)
    site.hosts["a"]["neutron_converter"] = str(board.install_tool("/lab/sdk/convert", "neutron_converter"))
    site.save()
    return board


def test_a_converted_model_is_right_and_raises_the_mailbox_interrupt(site):
    board = with_converter(site)
    result = run(site).only
    assert where(result) == ("neutron", "delegated")
    assert finds_the_parts(result)
    assert board.interrupts.counts()["imx-neutron-mailbox"] == 2
    assert board.calls("neutron-converter")[0][:2] == ["--target", "imx95"]


@pytest.mark.parametrize(
    ("name", "soc"),
    [("neutron-converter", "imx943"), ("neutron_converter", "imx95"), ("neutron_compiler", "imx952")],
)
def test_the_converter_is_found_on_path_under_each_name(site, monkeypatch, name, soc):
    board = site.add("a", "imx95", soc=soc)
    program = board.install_tool(f"/lab/sdk/{name}", "neutron_converter")
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
    assert site.json("push", MODEL, "-b", "a").only["backend"]["name"] == "neutron"
    assert board.calls("neutron-converter")[0][:2] == ["--target", soc]


def test_a_version_mismatch_names_both_versions_and_a_new_converter_converts_anew(site):
    board = with_converter(site, files={"/lab/converter_version": "3.0.1"})
    error = run(site, "--backend", "npu", code=1).only["error"]
    assert "converted with 3.0.1-lab" in error["message"]
    assert "driver's version 2.2.1." in error["hint"]
    board.write("/lab/converter_version", "2.2.0")
    assert where(run(site).only) == ("neutron", "delegated")


def test_without_a_converter_auto_warns_and_facts_says_why(site):
    site.add("a", "imx95")
    result = site.json("push", MODEL, "-b", "a").only
    assert result["backend"]["name"] == "cpu"
    assert "eiq-neutron-sdk" in findings(result)["npu-not-used"]["hint"]
    assert "yes, only for files that are compiled already" in site.deploy("facts").out


def test_the_delegate_of_bsp_6_6_needs_no_converter(site):
    board = site.add("a", "imx95", changes={"kernel": "6.6.52-lts-next"})
    board.install_delegate("/usr/lib/libneutron_delegate.so", "neutron", compiled_only=False)
    result = run(site).only
    assert where(result) == ("neutron", "delegated")
    assert "converted-at-load" in findings(result)


def test_on_bsp_6_6_a_converter_of_another_version_does_not_cost_the_npu(site):
    board = with_converter(site, kernel="6.6.52-lts-next", files={"/lab/converter_version": "3.0.1"})
    board.install_delegate("/usr/lib/libneutron_delegate.so", "neutron", compiled_only=False)
    result = run(site, "--backend", "npu").only
    assert where(result) == ("neutron", "delegated") and "converted-at-load" in findings(result)


def test_the_delegate_of_bsp_6_6_3_converts_nothing(site):
    site.add("a", "imx95", changes={"kernel": "6.6.3-lts-next"})
    assert "only for files that are compiled already" in site.deploy("facts").out


def test_a_push_warns_of_a_converter_that_differs_from_the_boards_package(site):
    with_converter(site, programs={"/usr/bin/dpkg": "#!/bin/sh\necho 'Version: 3.1.1-r0'"})
    warning = findings(site.json("push", MODEL, "-b", "a").only)["compiler-mismatch"]
    assert "is 3.1.1" in warning["message"] and "https://eiq.nxp.com/repository" in warning["hint"]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (None, "is not a program on this computer"),
        ("echo 'Internal error: 7' >&2; echo bye; exit 3", "failed with status 3: Internal error: 7"),
        ("true", "wrote no model"),
        ("kill -SEGV $$", "died with signal 11"),
        ('[ "$1" = --version ] || echo junk > model_neutron.tflite', "wrote no usable model"),
        ('[ "$1" = --version ] || exec sleep 30', "did not finish in time"),
        ('echo "error: $LD_LIBRARY_PATH"; exit 1', "my sdk/lib"),
    ],
)
def test_a_converter_that_goes_wrong_gets_one_clear_error(site, body, said):
    program = site.folder / "my sdk/bin/neutron-converter"
    if body:
        script(program, body)
        script(site.folder / "my sdk/lib/libsdk.so", "")
    site.add("a", "imx95", neutron_converter=str(program))
    outcome = site.json("run", MODEL, PHOTO, "--backend", "npu", "--timeout", 0.5, code=1)
    assert said in outcome.only["error"]["message"]
