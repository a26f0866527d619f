"""Ctrl-C, SIGTERM and SIGHUP keep the results so far, and leave nothing at work."""

import json
import os
import pty
import shutil
import signal
import threading

import pytest

from npufleet import Fleet, Interrupted
from support import belt
from support.waiting import until

LOOP = """
- hosts: all
  gather_facts: false
  tasks:
    - shell: echo {{ item }} >> {{ inventory_hostname }}.log
      args: {chdir: "{{ playbook_dir }}"}
      loop: "{{ [1, 2] if inventory_hostname == 'a' else [1] }}"
      loop_control: {pause: 600}
"""


def photos(site, count):
    folder = site.folder / "photos"
    folder.mkdir()
    for index in range(count):
        shutil.copy(belt.PHOTO, folder / f"{index:02}.jpg")
    return folder


def interrupting(stage, completed):
    """A listener that signals this process at a point of the work, and holds the board's thread there."""
    fleets = []

    def listen(event):
        if (event.text, event.completed) == (stage, completed) and fleets:
            connections = fleets.pop()._connections
            os.kill(os.getpid(), signal.SIGINT)
            until(lambda: connections.aborted)

    fleets.append(Fleet(on_event=listen))
    return fleets[0]


def test_run_keeps_the_inputs_of_a_board_that_is_half_way(site):
    site.add("a")
    with interrupting("running", 3) as fleet:
        with pytest.raises(Interrupted) as caught:
            fleet.run(belt.MODEL, photos(site, 20), out="out")
        assert fleet.ping().ok
    stored = json.loads((site.folder / "out/result.json").read_text())
    assert stored == json.loads(caught.value.run.to_json())
    (result,) = stored["results"]
    assert (result["status"], result["error"]["message"], result["simulated"]) == (
        "skipped",
        "interrupted",
        True,
    )
    done = [item for item in result["inputs"] if item["status"] == "ok"]
    assert 3 <= len(done) < len(result["inputs"]) == 20
    assert len(done) == len(list(site.folder.glob("out/a/*.jpg")))
    belt.assert_found_parts(done[0])


def test_eval_keeps_the_score_so_far_apart_from_its_metrics(site):
    site.add("a")
    folder = photos(site, 20)
    images = [{"id": index, "file_name": f"{index:02}.jpg"} for index in range(20)]
    boxes = [{"id": index, "image_id": index, "category_id": 1, "bbox": [0, 0, 9, 9]} for index in range(20)]
    label = Fleet().run(belt.MODEL, belt.PHOTO)["a"].inputs[0].detections[0].label
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": label}]}
    (folder / "coco.json").write_text(json.dumps(coco))
    with pytest.raises(Interrupted) as caught:
        interrupting("running", 3).eval(belt.MODEL, folder / "coco.json")
    result = caught.value.run["a"]
    assert (result.status, bool(result.metrics)) == ("skipped", False)
    (said,) = [finding.message for finding in result.findings if finding.code == "partial-score"]
    assert said.startswith(f"the first {len(result.inputs)} of 20 photos score map50_95")


@pytest.mark.parametrize("command", ["verify", "bench"])
def test_a_measurement_keeps_what_it_has_learnt(site, command):
    board = site.add("a")
    board.behave(hang="invoke")
    with site.spawn(command, "--json", belt.MODEL, belt.PHOTO) as process:
        until(board.taken)
        process.terminate()
        outcome = site.finish(process)
    assert (outcome.code, outcome.only["status"]) == (130, "skipped")
    assert outcome.only["backend"]["accelerator"] == "npu"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_play_keeps_its_items_though_the_terminal_is_gone(site, number):
    site.add("a", None)
    site.add("b", None)
    (site.folder / "site.yml").write_text(LOOP)
    window, terminal = pty.openpty()
    with site.spawn("play", "--json", "site.yml", stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"item=1") < 2:
            shown += os.read(window, 4096)
        os.close(window)
        process.send_signal(number)
        process.send_signal(signal.SIGHUP)
        document = json.loads(process.communicate(timeout=60)[0])
    assert (process.returncode, document["exit_code"], document["complete"]) == (130, 130, False)
    first, second = (result["tasks"][0] for result in document["results"])
    assert (first["status"], first["changed"], first["result"]["msg"]) == ("skipped", True, "interrupted")
    assert [item["item"] for item in first["result"]["results"]] == [1]
    assert second["changed"]


@pytest.mark.parametrize("raised", [KeyboardInterrupt, SystemExit])
def test_no_thread_outlives_an_interrupted_play_and_the_fleet_works_again(site, raised):
    site.add("a", None)
    (site.folder / "site.yml").write_text(LOOP)
    before = set(threading.enumerate())

    def handle(number, frame):
        raise raised

    def signal_when_begun():
        until((site.folder / "a.log").exists)
        os.kill(os.getpid(), signal.SIGUSR1)

    usual = signal.signal(signal.SIGUSR1, handle)
    try:
        with Fleet() as fleet:
            threading.Thread(target=signal_when_begun).start()
            with pytest.raises(raised):
                fleet.play("site.yml")
            until(lambda: set(threading.enumerate()) <= before and not site.processes("a"), 20)
            assert fleet.exec("echo again")["a"].stdout.strip() == "again"
    finally:
        signal.signal(signal.SIGUSR1, usual)
