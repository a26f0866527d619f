"""A board is known by more than its address."""

import json

import pytest

from npufleet.inventory import Inventory
from support import belt, servers
from support.relay import Relay

SERIAL_FILE = "/sys/devices/soc0/serial_number"


def same_board(outcome):
    return [note["message"] for note in outcome.document["findings"] if note["code"] == "same-board"]


def test_two_names_for_one_board_are_a_warning_but_clones_and_containers_are_not(site):
    with servers.dropbear() as server, Relay(server.port) as relay:
        # All show one host key and one serial number.
        board = site.add("a", server=server)
        site.add("clone", server=server)
        container = site.add("container", server=server)
        boot_id = "/proc/sys/kernel/random/boot_id"
        container.write(boot_id, board.path(boot_id).read_bytes())
        container.write("/sys/class/net/eth0/address", "02:42:ac:11:00:02")
        site.hosts["b"] = {**site.hosts["a"], "ansible_port": relay.port}
        site.save()
        (site.folder / "site.yml").write_text("- {hosts: all, gather_facts: false, tasks: [command: id]}")
        for words in (["push", "-b", "all", belt.MODEL], ["play", "site.yml"]):
            (message,) = same_board(site.json(*words))
            assert message in ("a and b are one and the same board", "b and a are one and the same board")


def test_a_changed_key_that_is_another_board_s_says_so(site):
    with servers.dropbear() as first, servers.dropbear() as second:
        with Relay(first.port) as relay:
            site.add("a", server=first, ansible_port=relay.port)
            site.add("b", server=second)
            site.json("ping")
        # The address of `a` now leads to `b`.
        store = next(site.folder.home().rglob("host_keys.jsonl"))
        with Relay(second.port) as moved:
            store.write_text(store.read_text().replace(f":{relay.port}", f":{moved.port}"))
            site.hosts["a"]["ansible_port"] = moved.port
            site.save()
            error = site.json("ping", "-b", "a", code=4).only["error"]
            assert f"belongs to b at [127.0.0.1]:{second.port}" in error["message"]
            assert "forget-key" not in error["hint"]
            # Once the inventory follows the move, accepting the key is right.
            site.hosts["b"]["ansible_port"] = moved.port
            site.save()
            assert "forget-key --board b" in site.json("ping", "-b", "b", code=4).only["error"]["hint"]
    # The release finds a host's lines by its quoted name, which a board's name must never match.
    assert '"b"' not in store.read_text()
    assert {json.loads(line)["format"] for line in store.read_text().split("\n") if line} == {1}


def test_facts_show_the_serial_and_the_macs_and_a_pin_refuses_another_board(site):
    board = site.add("a", serial="00c0ffee00c0ffee")
    board.write(SERIAL_FILE, "00C0FFEE00C0FFEE\n")
    board.write("/sys/class/net/eth0/address", "00:04:9f:01:02:03\n")
    board.write("/sys/class/net/lo/address", "00:00:00:00:00:00\n")
    board.write("/sys/devices/virtual/net/docker0/address", "02:42:00:00:00:01\n")
    board.path("/sys/class/net/docker0").symlink_to("../../devices/virtual/net/docker0")
    facts = site.json("facts").only["facts"]
    assert (facts["serial"], facts["macs"]) == ("00C0FFEE00C0FFEE", ["00:04:9f:01:02:03"])
    assert "00:04:9f:01:02:03" in site.deploy("facts").out

    board.write(SERIAL_FILE, "1111222233334444\n")
    assert "has 1111222233334444" in site.json("push", "-b", "a", belt.MODEL, code=4).only["error"]["message"]
    # A play's batch size of the same name does not lift the pin.
    play = "- {hosts: a, vars: {serial: 1}, serial: 1, gather_facts: false, tasks: [command: id]}"
    (site.folder / "site.yml").write_text(play)
    site.json("play", "site.yml", code=4)
    assert not (site.store("a") / "current").exists()

    site.hosts["a"]["serial"] = "shelf-7"
    site.save()
    assert "serial number shelf-7" in site.json("ping").err


@pytest.mark.parametrize(
    ("line", "pin"),
    [
        ("serial: 0012345670123456", ("0012345670123456", True)),
        ("serial: 0x1A2B3C4D5E6F", ("0x1A2B3C4D5E6F", True)),
        ("serial: 12345678e9012345", ("12345678e9012345", True)),
        ("serial: SN-17", ("SN-17", False)),
        ("deploy_serial: SN-17", ("SN-17", True)),
        *(
            (f"serial: {other}", None)
            for other in (2, "25%", "1,50%", "[1, 50%]", "/dev/ttyUSB0", "'{{ x }}'")
        ),
    ],
)
def test_which_values_pin_a_serial_number(tmp_path, line, pin):
    (tmp_path / "hosts.yml").write_text(f"boards:\n  a:\n    {line}\n")
    found = Inventory.load(str(tmp_path / "hosts.yml")).boards[0].settings().serial
    assert (found and (found.number, found.binding)) == pin
