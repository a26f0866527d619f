"""`init`, `boards`, `ping` and `facts`."""

import os
import sys

import pytest

from support import belt
from support.needs import PROJECT


def test_init_writes_an_inventory_that_works_and_never_overwrites(site):
    assert "deploy init" in site.json("ping", code=2).err
    assert site.deploy("init").code == 0
    assert site.json("ping").only["status"] == "ok"
    before = (site.folder / "inventory.yml").read_text()
    site.json("init", "root@192.0.2.7", code=2)
    assert (site.folder / "inventory.yml").read_text() == before


def test_the_local_example_works_at_once(site, home):
    outcome = site.json("run", "-i", PROJECT / "inventory/local.example.yml", belt.ONNX, belt.PHOTO)
    belt.assert_found_parts(outcome.only["inputs"][0])
    assert (home / ".deploy/format").read_text() == "1\n"


def test_boards_lists_groups_and_hides_passwords(site):
    site.add("a", groups=["imx"], password="s3cret", bsp="6.10")
    outcome = site.json("boards")
    assert (outcome.only["groups"], outcome.only["vars"]["bsp"]) == (["imx"], "6.10")
    assert "s3cret" not in outcome.out + site.deploy("boards").out


@pytest.mark.parametrize(
    ("fixture", "soc", "bsp"),
    [
        ("imx8mp-5.15", "imx8mp", "5.15.71"),
        ("imx93", "imx93", "6.6.52"),
        ("genio700", "genio700", "24.0"),
        (None, None, None),
    ],
)
def test_facts_name_the_soc_and_the_bsp(site, fixture, soc, bsp):
    site.add("a", fixture)
    facts = site.json("facts").only["facts"]
    assert (facts["soc"], facts["bsp"]) == (soc, bsp)
    assert facts["python"] == ".".join(map(str, sys.version_info[:3]))
    assert "CPUExecutionProvider" in facts["packages"]["onnxruntime"]["providers"]


def test_a_mistyped_soc_is_refused_with_the_near_one(site):
    site.add("a", soc="imx8mpp")
    assert "Did you mean 'imx8mp'" in site.json("facts", code=2).err


@pytest.mark.parametrize(
    ("other", "words", "written", "advice"),
    [
        (None, [], "inventory.yml", "deploy ping\n"),
        ("inventory/hosts", [], "inventory.yml", "deploy ping -i inventory.yml\n"),
        (None, ["-i", "inventory/"], "inventory/boards.yml", "deploy ping\n"),
    ],
)
def test_init_advises_a_command_that_reads_what_it_wrote(site, other, words, written, advice):
    if other:
        (site.folder / other).parent.mkdir()
        (site.folder / other).write_text("production\n")
    assert site.deploy("init", *words).out.endswith(advice)
    assert (site.folder / written).is_file()


def test_forget_key_needs_no_password(site):
    site.hosts["a"] = {"host": "127.0.0.1", "password": "{{ lookup('env', 'NOT_SET_ANYWHERE') }}"}
    site.hosts["b"] = {"host": "127.0.0.1", "ask_password": True}
    site.save()
    results = site.json("forget-key", "-b", "all").results
    assert [(result["board"], result["changed"]) for result in results] == [("a", False), ("b", False)]


@pytest.mark.parametrize(("flags", "closed", "code"), [(["-k"], 0, 2), ([], 1, 0), ([], 2, 0)])
def test_a_closed_stream_is_no_crash(site, flags, closed, code):
    with site.spawn("boards", "-b", "localhost", *flags, preexec_fn=lambda: os.close(closed)) as process:
        assert site.finish(process).code == code
