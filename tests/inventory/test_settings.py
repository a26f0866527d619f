import json

import pytest

from npufleet.errors import InventoryError
from npufleet.inventory import Settings
from npufleet.transport.endpoint import Endpoint


@pytest.fixture
def board(load):
    """Load one board from its lines, the first of which is line 3 of the file."""
    return lambda *lines: load("boards:\n  b1:\n" + "".join(f"    {line}\n" for line in lines)).boards[0]


def test_defaults(board):
    assert board().settings() == Settings(Endpoint("b1", "b1"))


def test_every_setting(board, home):
    settings = board(
        "host: '{{ inventory_hostname }}.lab'",
        "key: ~/id",
        """ansible_ssh_common_args: -o 'ProxyCommand=ssh -W %h:%p gw'""",
        "ansible_ssh_extra_args: -4",
        "ansible_host_key_checking: 'no'",
        "ansible_ssh_timeout: 2.5",
        "ansible_become: yes",
        "ansible_become_user: app",
        "ansible_become_pass: 0123",
        "deploy_launcher: docker exec -i 'my app'",
        "deploy_dir: /data",
        "deploy_env: {CACHE: 1, LEVEL: 1.10}",
        "python: /opt/python",
        "soc: imx93",
        "bsp: 6.10",
        "backend: npu",
        "threads: '2'",
        "delegate: /lib/d.so",
        "delegate_options: {profile: yes}",
        "provider: P",
        "provider_options: {fp16: off}",
        "npu_counter: npu",
        "neutron_converter: /bin/n",
        "ncc_tflite: /bin/c",
    ).settings()
    arguments = ("-o", "ProxyCommand=ssh -W %h:%p gw", "-4")
    assert settings == Settings(
        Endpoint("b1", "b1.lab", None, None, None, f"{home}/id", arguments, False, 2.5),
        become=True,
        become_user="app",
        become_password="0123",
        launcher=("docker", "exec", "-i", "my app"),
        deploy_dir="/data",
        env={"CACHE": "1", "LEVEL": "1.10"},
        python="/opt/python",
        soc="imx93",
        bsp="6.10",
        backend="npu",
        threads=2,
        delegate="/lib/d.so",
        delegate_options={"profile": "true"},
        provider="P",
        provider_options={"fp16": "false"},
        npu_counter="npu",
        neutron_converter="/bin/n",
        ncc_tflite="/bin/c",
    )


@pytest.mark.parametrize(
    "password", ["007", "1.10", "1_000", "0x10", "12:30", "no", "True", "1e3", "1,2", "+1"]
)
def test_a_password_is_taken_as_written(board, load, password):
    assert board(f"password: {password}").settings().endpoint.password == password
    assert load(f"b1 ansible_password={password}").boards[0].settings().endpoint.password == password


def test_the_old_spelling_wins_as_in_ansible_but_not_over_a_short_key(load):
    inventory = load(
        "all: {vars: {ansible_ssh_user: old}}\nboards: {a: {ansible_user: new}, b: {user: short}}"
    )
    assert [board.settings().endpoint.user for board in inventory.boards] == ["old", "short"]


def test_the_more_specific_python_wins(load):
    inventory = load("defaults: {python: /a}\nboards: {a: , b: {ansible_python_interpreter: auto_silent}}")
    assert [board.settings().python for board in inventory.boards] == ["/a", None]


def test_templates_see_other_boards(load):
    inventory = load("""
        [gateways]
        gw ansible_host="{{ inventory_hostname }}.lab"
        [imx]
        b1 unused="{{ missing }}"
        [imx:vars]
        ansible_ssh_common_args=-J {{ hostvars[groups.gateways[0]].ansible_host }}
        """)
    assert inventory.select("b1")[0].settings().endpoint.ssh_args == ("-J", "gw.lab")


def test_a_password_from_the_environment(board, monkeypatch):
    b1 = board("password: '{{ pw }}'", "pw: \"{{ lookup('env', 'BOARD_PW') }}\"")
    with pytest.raises(InventoryError, match=r"hosts:3: .*BOARD_PW, which is not set"):
        b1.settings()
    monkeypatch.setenv("BOARD_PW", " {{ x }} ")
    assert b1.settings().endpoint.password == " {{ x }} "


def test_boards_that_share_a_prompt_share_its_question(load):
    inventory = load(
        "defaults: {ask_password: yes}\nboards:\n a:\n b:\n"
        " c: {ask_password: yes, password: }\n d: {password: x}"
    )
    answers = [board.settings(lambda question: question).endpoint.password for board in inventory.boards]
    assert answers == ["SSH password (hosts:1)", "SSH password (hosts:1)", "SSH password (hosts:5)", "x"]


def test_a_sudo_password_fails_only_where_sudo_is_used(board):
    assert board("ansible_become_password: !vault x").settings().become_password is None
    with pytest.raises(InventoryError, match="Ansible Vault"):
        board("ansible_become_password: !vault x", "ansible_become: true").settings()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("port: 70000", "1 to 65535"),
        ("threads: yes", "whole number"),
        ("host: -oProxyCommand=x", "not a host name"),
        ("host: root:hunter2@b1", "not a host name"),
        ("host: \"{{ lookup('env', 'UNSET_ADDRESS') }}\"", "is empty"),
        ("user: $(id)", "not a user name"),
        ("password: '{{ false }}'", "true or false"),
        ("password: [hunter2]", "must be text"),
        ("password: 'a{% hunter2'", "!unsafe"),
        ("password: !vault hunter2", "Ansible Vault"),
        ("ask_password: true", "nobody to ask"),
        ("ansible_become: maybe", "true or false"),
        ("ansible_connection: winrm", "ssh or local"),
        ("ansible_ssh_timeout: 5s", "seconds"),
        ("deploy_launcher: docker 'x", "closing quotation"),
        ("deploy_env: [A=1]", "must be a mapping"),
        ("deploy_env: {A B: 1}", "variable's name"),
        ('deploy_dir: "a\\0"', "NUL"),
        ("soc: '{{ missing }}'", "'missing' is undefined"),
        ("soc: '{{ hostvars.b1.soc }}'", "undefined"),
    ],
)
def test_bad_values_name_their_line(board, line, words):
    with pytest.raises(InventoryError) as caught:
        board(line).settings()
    said = f"{caught.value.message} {caught.value.hint}"
    assert said.startswith("hosts:3: ")
    assert words in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    "lines",
    [
        ["password: hunter2", "ansible_become_pass: hunter2"],
        ["pasword: hunter2"],
        ["password: '{{ a }}'", "a: '{{ b.c }}'", "b: {c: hunter2}"],
        ["note: &p hunter2", "password: *p", "command: login hunter2"],
        ["deploy_env: {API_TOKEN: hunter2, https_proxy: 'http://me:hunter2@proxy'}"],
        ["command: sshpass -p 'x hunter2' ssh gw"],
    ],
)
def test_secrets_are_never_shown(board, lines):
    b1 = board(*lines)
    assert "hunter2" not in json.dumps(b1.shown_vars()) + repr(b1) + repr(b1.vars) + repr(b1.settings())


def test_the_rest_is_shown_as_json(board):
    shown = board(
        "user: root", "password: root", "bsp: 6.10", "a: [.nan, 010, 2026-01-02]", "b: !vault x"
    ).shown_vars()
    assert json.loads(json.dumps(shown, allow_nan=False)) == {
        "ansible_user": "root",
        "ansible_password": "********",
        "bsp": "6.10",
        "a": [None, 8, "2026-01-02"],
        "b": "********",
    }


@pytest.mark.parametrize(
    ("written", "meant"), [("$HOME/models", "~/models"), ("${HOME}", "~"), ("$HOMES/a", "$HOMES/a")]
)
def test_home_may_be_spelled_as_in_a_shell(board, written, meant):
    settings = board(f"deploy_dir: '{written}'", f"python: '{written}'").settings()
    assert (settings.deploy_dir, settings.python) == (meant, meant)


@pytest.mark.parametrize(
    ("value", "read", "warnings"), [("/data # eMMC", "/data # eMMC", 1), ("'/data' # eMMC", "/data", 0)]
)
def test_a_comment_that_joins_an_ini_value_gets_a_warning(load, value, read, warnings):
    inventory = load(f"b1\n[all:vars]\ndeploy_dir={value}\n")
    assert inventory.boards[0].settings().deploy_dir == read
    assert sum(warning.startswith("hosts:3: as in Ansible") for warning in inventory.warnings) == warnings
