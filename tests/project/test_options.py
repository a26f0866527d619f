"""An option is declared once, and Python, the command line and playbooks all take it alike."""

import inspect
import typing
from pathlib import Path

import pytest
from typing_extensions import Unpack

from npufleet import Fleet, UsageError
from npufleet import fleet as fleet_module
from npufleet.commands import COMMANDS
from npufleet.operations.base import find_operation
from npufleet.playbook import PlayOptions
from support import belt

NO_METHOD = ("demo", "lab", "init", "report", "compare", "ansible-path")
FURTHER_METHODS = {"verify": ["verify_command"], "doctor": ["explain_log"]}


def keywords(method):
    """A method's keywords with their defaults, those of its **options included."""
    found = {}
    for name, parameter in inspect.signature(getattr(Fleet, method)).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(eval(parameter.annotation, {**vars(fleet_module), "Unpack": Unpack}))
            found |= dict.fromkeys(options.__annotations__, parameter.empty)
        elif name not in ("self", "out"):
            found[name] = parameter.default
    return found


@pytest.mark.parametrize("command", [name for name in COMMANDS if name not in NO_METHOD])
def test_the_fleets_signatures_are_the_declared_options(command):
    kind = PlayOptions if command == "play" else find_operation(command)
    declared = {
        keyword: option
        for option in kind.declared()
        for keyword in filter(None, (option.name, option.also))
        if "python" in option.interfaces
    }
    taken = {}
    for method in (command.replace("-", "_"), *FURTHER_METHODS.get(command, ())):
        taken |= keywords(method)
    assert taken.keys() == declared.keys()
    for name, default in taken.items():
        if default is not inspect.Parameter.empty:
            assert (default or None) == (declared[name].default or None), name


@pytest.mark.parametrize(
    "axes",
    [
        {"threads": [1, 2], "backend": "npu, cpu"},
        {"threads": "1-2", "backend": ["npu", "cpu"]},
        {"thread_counts": range(1, 3), "backends": "npu, cpu"},
    ],
)
def test_a_sweeps_axes_take_every_spelling(site, axes):
    site.add("a", python="/no/python")
    cells = [
        (result.cell.backend, result.cell.threads) for result in Fleet().bench(belt.MODEL, **axes).results
    ]
    assert cells == [("npu", 1), ("npu", 2), ("cpu", 1), ("cpu", 2)]


@pytest.mark.parametrize(
    ("method", "arguments", "wrong"),
    [
        ("run", (belt.MODEL, belt.PHOTO), {"threads": [1, 4]}),
        ("run", (belt.MODEL, belt.PHOTO), {"threads": True}),
        ("run", (belt.MODEL, belt.PHOTO), {"backend": ["npu"]}),
        ("run", (belt.MODEL, belt.PHOTO), {"runs": 2.5}),
        ("run", (belt.MODEL, belt.PHOTO), {"raw": "no"}),
        ("run", (belt.MODEL, belt.PHOTO), {"layout": "stretch"}),
        ("run", (belt.MODEL,), {"inputs": [7]}),
        ("run", (), {"model": 7, "inputs": belt.PHOTO}),
        ("verify", (belt.MODEL,), {"max_latency_ms": float("nan")}),
        ("bench", (belt.MODEL,), {"cores": {"from": 1}}),
        ("push", (belt.MODEL,), {"name": 7}),
        ("exec", (), {"command": ["ls", 7]}),
        ("play", ("site.yml",), {"extra_vars": 7}),
    ],
)
def test_a_wrong_type_is_a_usage_error_that_names_the_keyword(site, method, arguments, wrong):
    site.add("a")
    with pytest.raises(UsageError, match=f"^{next(iter(wrong))} is "):
        getattr(Fleet(), method)(*arguments, **wrong)
    assert not Path("results").exists()


def test_a_play_shares_the_fleets_connections_and_keeps_to_its_boards(site):
    site.add("a")
    site.add("b")
    Path("site.yml").write_text("- hosts: all\n  tasks:\n  - push: {model: '{{ model }}', name: detector}\n")
    events = []
    with Fleet(boards="a", on_event=events.append) as fleet:
        fleet.ping()
        run = fleet.play(Path("site.yml"), extra_vars={"model": belt.MODEL})
        assert [model.name for model in fleet.status()["a"].models] == ["detector"]
    assert [(result.board, result.changed) for result in run.results] == [("a", True)]
    assert [event.text for event in events].count("connecting") == 1
    assert site.processes("a") == []


def test_raw_tensors_in_a_folder_count_only_where_it_has_no_photos(site):
    from npufleet.inference.inputs import find_inputs

    for name in ("tensors/a.bin", "tensors/b.RAW", "tensors/notes.txt", "photos/a.jpg", "photos/weights.bin"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(b"1")
    found = {
        given: [item.path for item in find_inputs([given])[0]] for given in ("tensors", "*/a.bin", "photos")
    }
    assert found == {
        "tensors": ["tensors/a.bin", "tensors/b.RAW"],
        "*/a.bin": ["tensors/a.bin"],
        "photos": ["photos/a.jpg"],
    }
