import re
from pathlib import Path

import pytest

from npufleet.errors import InventoryError, UsageError
from npufleet.inventory import Inventory, starter_text

ROOT = Path(__file__).parents[2]

FORMS = {
    "ini": "[imx]\nb1:2222 ansible_host=10.0.0.1  # bench\n[imx:vars]\nansible_user = root\n",
    "yaml": "imx:\n  hosts:\n    b1:2222: {ansible_host: 10.0.0.1}\n  vars: {ansible_user: root}\n",
    "json": '{\n\t"boards": {"b1": {"host": "root@10.0.0.1:2222", "groups": "imx"}}\n}',
    "short mapping": "boards:\n  b1: {host: 10.0.0.1, port: 2222, user: root, groups: [imx]}\n",
    "short list": "defaults: {user: root}\nboards:\n- {name: b1, host: '10.0.0.1:2222', groups: imx}\n",
    "list of mappings": "boards:\n- b1:\n    host: root@10.0.0.1\n    port: '2222'\n    groups: imx\n",
    "mixed": "boards: {b1: 'root@10.0.0.1:2222'}\nimx: {hosts: b1}\n",
}


def names(inventory):
    return [board.name for board in inventory.boards]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_board(tmp_path, text, encoding):
    (tmp_path / "hosts").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    inventory = Inventory.load(tmp_path / "hosts")
    [board] = inventory.boards
    endpoint = board.settings().endpoint
    assert (board.name, board.groups, inventory.warnings) == ("b1", ("imx",), ())
    assert (endpoint.user, endpoint.host, endpoint.port) == ("root", "10.0.0.1", 2222)


def test_a_group_may_be_called_boards(load):
    assert load("boards:\n  hosts:\n    b1:\n").groups["boards"] == ("b1",)


def test_a_list_of_addresses():
    inventory = Inventory.from_mapping({"boards": ["root@10.0.0.1", {"host": "pi@b2"}, "c[1:2]"]})
    assert names(inventory) == ["10.0.0.1", "b2", "c1", "c2"]
    assert [board.settings().endpoint.user for board in inventory.boards] == ["root", "pi", None, None]


def test_ini_values_are_typed_as_in_ansible(load):
    [board] = load(
        'b a=1 b="1" c=True d=true e=010 f=[1,2] g=x#y\n[all:vars]\nh="1"\ni=foo # bar\nj=2 # n'
    ).boards
    expected = {"a": 1, "b": 1, "c": True, "d": "true", "e": "010", "f": [1, 2], "g": "x"}
    assert dict(board.vars) == expected | {"h": "1", "i": "foo # bar", "j": 2}


def test_order_is_ansibles(load):
    inventory = load("z\nm\n[top:children]\nlow\n[low]\nc\n[top]\nb\nm\n")
    assert inventory.groups == {"all": tuple("zbmc"), "ungrouped": ("z",), "top": tuple("bmc"), "low": ("c",)}


def test_an_ini_child_takes_its_place_where_it_is_declared(load):
    assert load("[top:children]\nlate\nearly\n[early]\ne\n[late]\nl\n").groups["top"] == ("e", "l")


def test_each_level_of_precedence_beats_all_before_it(write):
    places = [
        ("inv/1.yml", "all: {vars: %s}"),
        ("inv/2.yml", "z_parent: {children: a, vars: %s}"),
        ("inv/3.yml", "a: {hosts: b1, vars: %s}"),
        ("inv/group_vars/all.yml", "%s"),
        ("play/group_vars/all", "%s"),
        ("inv/group_vars/a/1.yml", "%s"),
        ("inv/group_vars/a/deeper/2.yaml", "%s"),
        ("play/group_vars/z_parent.json", "%s"),
        ("inv/4.yml", "a: {hosts: {b1: %s}}"),
        ("inv/host_vars/b1.yml", "%s"),
        ("play/host_vars/b1.yml", "%s"),
    ]
    for level, (name, text) in enumerate(places):
        write({name: text % {f"v{later}": level for later in range(level, len(places))}})
    inventory = Inventory.load("inv")
    assert dict(inventory.with_vars_folder("play").boards[0].vars) == {f"v{n}": n for n in range(len(places))}
    assert inventory.boards[0].vars["v10"] == 9


def test_priority_ranks_groups_of_one_depth(load):
    text = "[a]\nb1\n[z]\nb1\n[z:vars]\nv=z\n[a:vars]\nv=a\n"
    assert dict(load(text).boards[0].vars) == {"v": "z"}
    assert dict(load(text + "ansible_group_priority=2").boards[0].vars) == {"v": "a"}


def test_where_the_default_comes_from(write, monkeypatch):
    write(
        {"inventory/a.example.yml": "boards: [example]", "inventory/README.md": "a b", "inventory/x~": "old"}
    )
    assert names(Inventory.load()) == []
    write({"inventory.yml": "boards: [file]"})
    assert names(Inventory.load()) == ["file"]
    write({"inventory/lab/hosts": "folder"})
    assert names(Inventory.load()) == ["folder"]
    assert "inventory.yml: not read" in Inventory.load().warnings[0]
    monkeypatch.setenv("DEPLOY_INVENTORY", "inventory/a.example.yml")
    assert names(Inventory.load()) == ["example"]
    assert names(Inventory.load("a:22,root@b:23,", "inventory.yml")) == ["file", "a", "root@b:23"]


def test_a_missing_source_suggests_its_neighbour(write):
    write({"boards.yml": "boards:"})
    with pytest.raises(InventoryError, match="no such inventory") as caught:
        Inventory.load("boards.yaml")
    assert "boards.yml" in caught.value.hint


def test_a_vault_file_is_reported_and_the_rest_is_read(write):
    write(
        {"hosts": "b1", "group_vars/all/vault.yml": "$ANSIBLE_VAULT;1.1\n00", "group_vars/all/z.yml": "a: 1"}
    )
    inventory = Inventory.load("hosts")
    assert dict(inventory.boards[0].vars) == {"a": 1}
    assert "Ansible Vault" in inventory.warnings[0]


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("# nothing\n", None, "is empty"),
        ("all:\n  hosts:\n    - b1\n", 2, "must be a mapping"),
        ("all:\n  hosts:\n    b1\n    b2\n", 2, "must be a mapping"),
        ("all:\n  hosts:\n    42:\n", 3, "is a number"),
        ("plugin: aws_ec2\n", 1, "plugins are not supported"),
        ("#!/bin/sh\necho {}\n", None, "scripts"),
        ("Boards:\n  b1: {host: x}\n", 1, "Did you mean 'boards'"),
        ("boards:\n  host: 10.0.0.1\n", 2, "where a board's name should be"),
        ("boards:\n- user: root\n", 2, "no 'name'"),
        ("boards:\n- {host: a, port: 1}\n- {host: a, port: 2}\n", 3, "listed twice"),
        ("boards:\n- root:hunter2@a\n", 2, "cannot hold a password"),
        ("boards:\n  b: {groups: {a: 1}}\n", 2, "list of names"),
        ("[imx]\n[imxx:vars]\na=1\n", 2, "Did you mean 'imx'"),
        ("[a:children]\nb\n", 2, "never declared"),
        ("[a:children]\nb\n[b:children]\na\n", 4, "contains itself"),
        ("[a]\n[my boards]\n", 2, "section header"),
        ("[a:var]\n", 1, "no kind of section"),
        ("b ansible_password=my hunter2\n", 1, "expected name=value"),
        ("b ansible_password='hunter2\n", 1, "no closing quotation"),
        ("[a]\nansible_password=hunter2\n", 2, "[a:vars]"),
        ("b[1:]\n", 1, "not a range"),
        ("b[1:4:0]\n", 1, "not a range"),
        ("b[1:4\n", 1, "not closed"),
        ("b[f:a]\n", 1, "backwards"),
        ("b[01:100]\n", 1, "width"),
        ("b[0:99999999999999999999999]\n", 1, "10,000 boards"),
        ("b[0:999][0:999][0:999]\n", 1, "10,000 boards"),
        pytest.param(
            "".join(f"[g{n}:children]\ng{n + 1}\n" for n in range(150)) + "[g150]", 200, "100 deep", id="deep"
        ),
    ],
)
def test_bad_inventories(load, text, line, words):
    with pytest.raises(InventoryError) as caught:
        load(text)
    said = f"{caught.value.message} {caught.value.hint}"
    assert (caught.value.path, caught.value.line) == ("hosts", line)
    assert words in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("boards:\n  b: {hostname: x}", "Did you mean 'host'"),
        ("boards:\n  b: {pasword: x}", "Did you mean 'password'"),
        ("boards:\n  b: {SOC: x}", "Did you mean 'soc'"),
        ("all:\n  hosts: {b: {host: x}}", "Did you mean 'ansible_host'"),
        ("all:\n  host: {b: }", "Did you mean 'hosts'"),
        ("\nb Ansible_Become=yes", "Did you mean 'ansible_become'"),
        ("\nb ansible_hots=x ansible_become_exe=y delegates=z", "Did you mean 'ansible_host'"),
        ("\nb[4:1]", "backwards"),
        ("[b]\nb", "both a board and a group"),
    ],
)
def test_likely_slips_warn(load, text, words):
    [warning] = load(text).warnings
    assert warning.startswith("hosts:2: ")
    assert words in warning


def test_the_shipped_examples(monkeypatch):
    monkeypatch.setenv("GENIO_PASSWORD", "x")
    fleet = Inventory.load(ROOT / "inventory/boards.example.yml")
    assert (len(fleet.groups["imx"]), len(fleet.groups["genio"]), fleet.warnings) == (3, 2, ())
    assert [board.settings().endpoint.user for board in fleet.boards] == ["root"] * 4 + ["ubuntu"]
    assert Inventory.load(ROOT / "inventory/local.example.yml").boards[0].settings().endpoint.local


def test_the_manuals_examples(load, monkeypatch):
    monkeypatch.setenv("BOARD_PASSWORD", "x")
    examples = re.findall(r"(?s)```(?:yaml|ini)\n(.*?)```", (ROOT / "docs/inventory.md").read_text("utf-8"))
    assert examples
    for example in examples:
        inventory = load(example)
        assert [board.settings(lambda _: "x") for board in inventory.boards]
        assert inventory.warnings == ()


def test_the_starter(load):
    assert load(starter_text()).boards[0].settings().endpoint.local
    endpoint = load(starter_text("007@[fe80::1]:2222")).boards[0].settings().endpoint
    assert (endpoint.user, endpoint.host, endpoint.port) == ("007", "fe80::1", 2222)
    with pytest.raises(UsageError, match="not a board's address"):
        starter_text("a b\nc: d")
