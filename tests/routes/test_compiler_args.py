"""The user's own flags for a vendor's compiler."""

import json

from support.routes import MODEL, PHOTO, run, where
from support.site import findings

ACCURATE = "--opt-accuracy"


def accurate_compiles(board):
    return [ACCURATE in call for call in board.calls("ncc-tflite")]


def test_the_option_replaces_the_inventorys_flags_and_each_set_is_compiled_once(site):
    board = site.add("a", "genio700")
    site.hosts["a"]["compiler_args"] = [ACCURATE]
    site.save()
    for flags in ((), ("--compiler-args", ACCURATE), ("--compiler-args=",)):
        assert where(site.json("run", MODEL, PHOTO, *flags).only) == ("neuron", "delegated")
    assert accurate_compiles(board) == [True, False]


def test_a_release_keeps_its_flags_and_other_flags_compile_its_source(site):
    board = site.add("a", "genio700")
    site.json("push", MODEL, "-b", "a", "--compiler-args", ACCURATE)
    manifest = json.loads((site.store("a") / "current/parts/manifest.json").read_text())
    assert manifest["plan"]["compiled_by"].endswith(f"for mdla3.0 with {ACCURATE}")
    assert run(site, model="parts").only["model"]["compiled_sha256"] == manifest["compiled_sha256"]
    assert accurate_compiles(board) == [True]
    site.json("run", "parts", PHOTO, "--compiler-args=--relax-fp32")
    assert accurate_compiles(board) == [True, False]


def test_a_flag_that_is_refused_or_unused_is_reported(site):
    site.add("a", "genio700")
    site.add("b", "imx8mp")
    flags = ("--backend", "npu", "--compiler-args=--no-such")
    refused, unused = site.json("run", MODEL, PHOTO, *flags, code=1).results
    assert "--no-such" in refused["error"]["message"]
    assert findings(unused)["compiler-args-unused"]["severity"] == "warning"
    outcome = site.deploy("run", MODEL, PHOTO, "--compiler-args", "'--open")
    assert "Check its quotes" in outcome.err
