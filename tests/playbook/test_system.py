"""`service`, `reboot` and `wait_for_connection`, against stand-ins under a simulated board's root."""

import os
import threading

import pytest

from support.recaps import counts
from support.relay import Relay
from support.servers import openssh

SYSTEMCTL = """#!/bin/sh
cd "$NPUFLEET_ROOT/lab"
case $1 in
show) [ $2 = app ] && echo LoadState=loaded || echo LoadState=not-found
      [ -e on ] && echo ActiveState=active || echo ActiveState=inactive
      [ -e enabled ] && echo UnitFileState=enabled || echo UnitFileState=disabled; exit;;
start) touch on;; stop) rm on;; enable) touch enabled;; disable) rm enabled;;
reload) echo 'Job type reload is not applicable' >&2; exit 1;;
esac
echo $1 >> verbs
"""
SCRIPT = """#!/bin/sh
cd "$NPUFLEET_ROOT/lab"
case $1 in status) exec test -e on;; start) touch on;; stop) rm on;; esac
echo $1 >> verbs
"""
UPDATE_RC = """#!/bin/sh
cd "$NPUFLEET_ROOT"; mkdir -p etc/rc5.d
[ $2 = defaults ] || exec rm -f etc/rc5.d/*
ln -s ../init.d/$1 etc/rc5.d/S20$1; echo enable >> lab/verbs
"""
RESTART = '#!/bin/sh\necho $$ > "$NPUFLEET_ROOT/proc/sys/kernel/random/boot_id"\nkill $PPID\n'


@pytest.fixture(autouse=True)
def decoys(tmp_path, monkeypatch):
    """Programs of the same names, first on this computer's PATH. Nothing may run them."""
    folder = tmp_path / "decoys"
    folder.mkdir()
    for name in ("systemctl", "reboot", "shutdown", "update-rc.d"):
        (folder / name).write_text(f"#!/bin/sh\ntouch {folder}/ran\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    yield folder
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(
    "programs",
    [{"/usr/bin/systemctl": SYSTEMCTL}, {"/etc/init.d/app": SCRIPT, "/usr/sbin/update-rc.d": UPDATE_RC}],
    ids=["systemd", "sysvinit"],
)
def test_a_service_changes_only_what_differs(play, site, programs):
    board = site.add("x", "imx8mm")
    for path, script in programs.items():
        board.write(path, script, executable=True)
    outcome = play(
        """
        - {service: name=app state=started, check_mode: true}
        - service: name=app state=started enabled=yes
        - ansible.builtin.service: {name: app, state: started, enabled: true}
        - service: name=app state=restarted
        - service: name=app state=stopped
        - service: name=app state=stopped
        """
    )
    assert [task["changed"] for task in outcome.only["tasks"]] == [True, True, False, True, True, False]
    assert board.path("/lab/verbs").read_text().split() == ["enable", "start", "restart", "stop"]


def test_systemd_reloads_without_a_unit_and_masks_one(play, site):
    board = site.add("x", "imx8mm")
    script = '#!/bin/sh\nlog="$NPUFLEET_ROOT/verbs"; touch "$log"\n'
    script += '[ "$1" = show ] || { echo "$1" >> "$log"; exit; }\n'
    board.write(
        "/usr/bin/systemctl",
        script + 'grep -qx mask "$log" && echo LoadState=masked || echo LoadState=loaded\n',
        executable=True,
    )
    outcome = play(
        """
        - systemd: daemon_reload=yes
        - ansible.builtin.systemd_service: name=app state=started
        - {systemd: unit=app masked=yes, check_mode: true}
        - systemd: name=app masked=yes
        - systemd: name=app masked=yes
        """
    )
    assert [task["changed"] for task in outcome.only["tasks"]] == [False, True, True, True, False]
    assert board.path("/verbs").read_text().split() == ["daemon-reload", "start", "mask"]


def test_a_service_that_is_absent_or_refuses(play, site):
    site.add("x", "imx8mm").write("/usr/bin/systemctl", SYSTEMCTL, executable=True)
    outcome = play(
        """
        - service: name=other state=started
        - service: name=app state=started
        - service: name=app state=reloaded
        """,
        ignore_errors=True,
    )
    absent, _, refusing = (task["result"].get("msg") for task in outcome.only["tasks"])
    assert "no service 'other'" in absent
    assert "not applicable" in refusing


@pytest.mark.parametrize(
    "task",
    [
        "service: name=app state=stopped",
        "systemd: name=app state=stopped",
        "reboot:",
        "reboot: reboot_command={{ decoys }}/shutdown",
        "reboot: reboot_command=/../../../../../../../../../../../..{{ decoys }}/reboot",
    ],
)
def test_a_simulated_board_never_finds_this_computers_programs(play, site, decoys, task):
    site.add("x", "imx8mm", decoys=str(decoys))
    assert "only the programs under its root" in play(f"- {task}", code=1).only["error"]["hint"]


def test_a_local_connection_is_never_rebooted(play, decoys):
    outcome = play(f"- reboot: reboot_command={decoys}/reboot reboot_timeout=0", hosts="localhost", code=1)
    assert "its own computer" in outcome.only["error"]["message"]


def test_reboot_waits_for_a_new_boot_id(play, site):
    board = site.add("x", "imx8mm")
    board.write("/usr/sbin/reboot", RESTART, executable=True)
    boot_id = board.path("/proc/sys/kernel/random/boot_id")
    before = boot_id.read_text()
    assert play("- reboot:", "--check").only["changed"]
    assert boot_id.read_text() == before
    assert counts(play("- reboot: test_command=true\n- ping:").only) == {"ok": 2, "changed": 1}
    assert boot_id.read_text() != before


def test_a_message_goes_through_shutdown(play, site):
    board = site.add("x", "imx8mm")
    board.write("/sbin/shutdown", RESTART.replace("echo $$", 'echo "$@"'), executable=True)
    play("- reboot: msg=Updating")
    assert board.path("/proc/sys/kernel/random/boot_id").read_text().split() == ["-r", "now", "Updating"]


@pytest.mark.parametrize(
    ("script", "cause"), [("true", "has not restarted"), ("echo denied >&2; false", "denied")]
)
def test_a_board_that_does_not_restart(play, site, script, cause):
    site.add("x", "imx8mm").write("/usr/sbin/reboot", f"#!/bin/sh\n{script}", executable=True)
    assert cause in play("- reboot: reboot_timeout=0", code=1).only["error"]["message"]


def test_wait_for_connection(play, site):
    with openssh() as server, Relay(server.port) as relay:
        site.add("x", "imx8mm", server, ansible_port=relay.port)
        server.stop()
        assert "not ready" in play("- wait_for_connection: timeout=0", code=1).only["error"]["message"]
        starter = threading.Timer(0.5, server.start)
        starter.start()
        outcome = play("- wait_for_connection: sleep=0.1 timeout=60 connect_timeout=5\n- ping:")
        starter.join()
    assert counts(outcome.only) == {"ok": 2}
