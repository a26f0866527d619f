"""Every command, flag, playbook word, inventory key and Python name of the release still works."""

import builtins
import dataclasses
import json
import shutil
import socket
from pathlib import Path

import pytest
import yaml

import npufleet
from released import surface
from support import belt

DATA = Path(__file__).parent / "data"
RELEASED = json.loads((DATA / "surface.json").read_text())
MODEL_KEYWORDS = {
    "backend": "cpu",
    "threads": 2,
    "source": belt.ONNX,
    "labels": None,
    "layout": {"resize": "stretch"},
    "conf": 0.3,
    "iou": 0.5,
    "timeout_s": 5.0,
    "force": True,
}


def lost(released, today):
    return sorted(set(released) - set(today))


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_flags_and_arguments(name):
    released, today = RELEASED["commands"][name], surface.commands()[name]
    assert lost(released["options"], today["options"]) == []
    for flag, traits in today["options"].items():
        assert lost(released["options"].get(flag, "optional").split(), traits.split()) == [], flag
    assert len(today["arguments"]) >= len(released["arguments"])
    for old, new in zip(released["arguments"], today["arguments"], strict=False):
        assert new["repeats"] >= old["repeats"]
        assert new["required"] <= old["required"]
    assert not any(new["required"] for new in today["arguments"][len(released["arguments"]) :])


@pytest.fixture
def check_playbook(site):
    site.add("a", None)
    shutil.copy(belt.MODEL, "parts.tflite")
    shutil.copy(belt.PHOTO, "belt.jpg")
    truth = {
        "images": [{"id": 1, "file_name": "belt.jpg", "width": 640, "height": 480}],
        "categories": [{"id": 1, "name": "bolt"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}],
    }
    files = {
        "truth.json": json.dumps(truth),
        "labels.txt": "bolt\nnut\nwasher\ngear\n",
        "vars.yml": "colour: red",
        "imported.yml": "- command: echo a",
        "other.yml": "- {hosts: all, tasks: [ping: ]}",
    }
    for name, text in files.items():
        Path(name).write_text(text)

    def check(text):
        Path("playbook.yml").write_text(text)
        return site.deploy("play", "--syntax-check", "playbook.yml")

    return check


def test_playbooks_keep_their_tasks_and_arguments(check_playbook):
    tasks = yaml.safe_load((DATA / "tasks.yml").read_text())
    earlier = {"command": "echo a", "register": "earlier"}
    outcome = check_playbook(yaml.safe_dump([{"hosts": "all", "tasks": [earlier, *tasks]}]))
    assert outcome.code == 0, outcome.err
    unknown = check_playbook("- {hosts: all, tasks: [push: {model: parts.tflite, colour: red}]}")
    assert unknown.code == 2 and "colour" in unknown.err


def test_playbooks_keep_their_keywords(check_playbook):
    text = (DATA / "keywords.yml").read_text()
    outcome = check_playbook(text)
    assert outcome.code == 0, outcome.err
    unknown = check_playbook(text.replace("throttle", "colour"))
    assert unknown.code == 2 and "colour" in unknown.err


def test_inventory_keys_are_still_settings(site):
    """Any key is a valid variable, so a setting shows itself by refusing a value that makes no sense."""

    def is_setting(key, port):
        board = {"name": "a", "ansible_become": True, key: [[{"no": "sense"}]]}
        inventory = {"defaults": {"host": f"127.0.0.1:{port}"}, "boards": [board]}
        Path("inventory.yml").write_text(yaml.safe_dump(inventory))
        # forget-key connects to nothing, but it reads no passwords.
        outcome = site.deploy("ping" if "pass" in key else "forget-key", "-b", "all")
        return outcome.code == 2 and key in outcome.err

    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        port = refusing.getsockname()[1]
        assert [key for key in RELEASED["inventory_keys"] if not is_setting(key, port)] == []
        assert not is_setting("colour", port)
        assert not is_setting("compass", port)


def test_public_names_keep_their_bases_and_members():
    assert lost(RELEASED["names"], npufleet.__all__) == []
    for name, released in RELEASED["classes"].items():
        kind = getattr(npufleet, name)
        fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
        assert lost(released["members"], [*dir(kind), *fields]) == [], name
        for base in released["bases"]:
            assert issubclass(kind, getattr(builtins, base, None) or getattr(npufleet, base))


def test_inventories_and_errors_keep_their_attributes():
    inventory = npufleet.Inventory.from_mapping({"boards": {"a": {"groups": ["imx"], "colour": "red"}}})
    (board,) = inventory.boards
    assert (board.name, board.groups, board.vars["colour"]) == ("a", ("imx",), "red")
    assert (inventory.groups["imx"], inventory.warnings) == (("a",), ())
    with pytest.raises(npufleet.UsageError) as caught:
        inventory.select("imz")
    assert "imz" in caught.value.message and caught.value.hint


@pytest.mark.parametrize("path", RELEASED["methods"])
def test_a_method_keeps_its_parameters(path):
    owner, name = path.split(".")
    released, today = RELEASED["methods"][path], surface.signature(getattr(getattr(npufleet, owner), name))
    assert today["positional"][: len(released["positional"])] == released["positional"]
    assert lost(today["required"], released["required"]) == []
    assert lost(released["keywords"], today["keywords"]) == []


@pytest.mark.parametrize("name", RELEASED["model_keywords"])
def test_a_method_keeps_the_keywords_of_a_model(site, name):
    """The signature may hide these in `**options`. A call that gets as far as the model has taken them."""
    site.add("a", None)
    method = getattr(npufleet.Fleet(), name)
    arguments = ["absent.tflite", *{"run": [belt.PHOTO], "eval": ["."]}.get(name, [])]
    keywords = {keyword: MODEL_KEYWORDS[keyword] for keyword in RELEASED["model_keywords"][name]}
    with pytest.raises(npufleet.UsageError, match=r"absent\.tflite"):
        method(*arguments, **keywords)
    with pytest.raises(TypeError, match="colour"):
        method(*arguments, colour="red")


@pytest.mark.parametrize("name", RELEASED["results"])
def test_the_results_of_a_method_keep_their_attributes(name):
    kind = surface.result_class(getattr(npufleet.Fleet, name))
    assert lost(RELEASED["results"][name], surface.attributes(kind)) == []


@pytest.mark.parametrize("command", RELEASED["document_results"])
def test_the_results_of_other_commands_keep_their_fields(command):
    released = RELEASED["document_results"][command]
    gaps = [lost(released, surface.attributes(kind)) for kind in surface.result_classes().values()]
    assert min(gaps, key=len) == []
