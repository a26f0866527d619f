"""What a repeated `run` waits for."""

import pytest

from npufleet import Fleet
from npufleet.board.link import Link
from support import belt


@pytest.fixture
def trips(monkeypatch):
    """The calls of each round trip: those that are sent before the host waits for a reply."""
    trips, send, receive = [[]], Link.send, Link.receive

    def sending(link, message, *rest):
        trips[-1].append(message["args"].get("name", message["call"]))
        send(link, message, *rest)

    def receiving(link, timeout_s):
        if trips[-1]:
            trips.append([])
        return receive(link, timeout_s)

    monkeypatch.setattr(Link, "send", sending)
    monkeypatch.setattr(Link, "receive", receiving)
    return trips


def test_a_repeated_run_takes_six_round_trips_and_one_worker(site, trips, tmp_path):
    starts = tmp_path / "starts"
    (tmp_path / "sitecustomize.py").write_text(f"open({str(starts)!r}, 'a').write('.')")
    site.add("a", None, deploy_env={"PYTHONPATH": str(tmp_path)})
    for _ in range(2):
        trips[:] = [[]]
        starts.write_text("")
        with Fleet("inventory.yml") as fleet:
            assert fleet.run(belt.MODEL, belt.PHOTO).results[0].status == "ok"
    assert trips[:-1] == [
        ["child.start_spare", "facts.hello"],
        ["facts.gather"],
        ["store.offer"],
        ["lock.holder", "child.start", "runner.load"],
        ["runner.infer"],
        ["lock.holder", "child.stop"],
    ]
    # The agent, and the spare that became the worker.
    assert starts.read_text() == ".."
