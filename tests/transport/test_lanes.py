"""Streamed inputs reach a Dropbear board over many channels."""

import os

import pytest
from PIL import Image

from npufleet import Fleet
from npufleet.board import lanes
from npufleet.board.link import Link
from npufleet.transport.ssh import SshProcess
from support import belt, servers
from support.relay import Relay
from support.waiting import until

PHOTOS = 17


@pytest.fixture
def relay(site):
    (site.folder / "photos").mkdir()
    with Image.open(belt.PHOTO) as photo:
        for index in range(PHOTOS):
            photo.resize((160 + index, 120)).save(site.folder / f"photos/{index:02}.bmp")
    with servers.dropbear() as server, Relay(server.port, round_trip_ms=20) as relay:
        site.add("far", None, server, ansible_port=relay.port)
        yield relay


@pytest.fixture
def carried(monkeypatch):
    """The bytes written to each channel."""
    counts, write = {}, SshProcess.write

    def counting(process, data):
        counts[process] = counts.get(process, 0) + len(data)
        write(process, data)

    monkeypatch.setattr(SshProcess, "write", counting)
    return counts


def run():
    with Fleet("inventory.yml") as fleet:
        return fleet.run(belt.MODEL, "photos").results[0]


def answers(result):
    assert [item.status for item in result.inputs] == ["ok"] * PHOTOS
    return [item.detections for item in result.inputs]


@pytest.mark.slow
def test_lanes_share_the_photos_and_change_no_answer(site, relay, carried, monkeypatch):
    writer = lanes._writer
    with monkeypatch.context() as patch:
        # As where the agent runs in a container, and its pid names another process.
        patch.setattr(
            lanes, "_writer", lambda pipe, tag: writer(lanes._LanePipe(pipe.pid, 1, pipe.inode), tag)
        )
        plain = answers(run())
    size = sum(map(os.path.getsize, (site.folder / "photos").iterdir()))
    assert max(carried.values()) > size
    carried.clear()
    assert answers(run()) == plain and any(plain)
    assert len(carried) > 8 and max(carried.values()) < size / 4


def test_a_link_cut_among_the_lanes_keeps_the_answers_so_far(site, relay, monkeypatch):
    send, photos = Link.send, []

    def cutting(link, message, blob=b"", lanes=()):
        if lanes and message["args"].get("name") == "runner.infer":
            photos.append(blob)
            if len(photos) == 10:
                relay.cut(after_bytes=len(blob) // 2)
        send(link, message, blob, lanes)

    monkeypatch.setattr(Link, "send", cutting)
    result = run()
    assert "the connection was lost" in result.error.message
    assert [result.inputs[0].status, result.inputs[-1].status] == ["ok", "skipped"]
    until(lambda: not site.processes("far"))
