import os
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npufleet.errors import BoardError, LinkLostError
from npufleet.transport import ssh
from npufleet.transport.stripes import BLOCK, plan_stripes
from support import servers
from support.relay import Relay

SIZE = 9 << 20


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("stripes") / "model"
    path.write_bytes(os.urandom(SIZE))
    return path


def send(transport, source, target):
    transport.send_ranges(source, str(target), [(0, SIZE)], lambda _: None)


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.integers(0, 40 * BLOCK), max_size=8), st.integers(1, 64))
def test_stripes_cover_the_ranges_exactly(lengths, width):
    ranges = [(index * 41 * BLOCK, length) for index, length in enumerate(lengths)]
    stripes = plan_stripes(ranges, width)

    def blocks(spans):
        return sorted(
            (at, min(BLOCK, start + size - at))
            for start, size in spans
            for at in range(start, start + size, BLOCK)
        )

    assert blocks(stripes) == blocks(ranges)
    assert len(stripes) <= max(width, len(ranges))


@pytest.mark.parametrize(("name", "least", "most"), [("bear", 24, 64), ("sshd", 2, 4)])
def test_striping_beside_a_live_channel(request, dialer, source, tmp_path, name, least, most):
    server = request.getfixturevalue(name)
    with Relay(server.port, round_trip_ms=20) as relay:
        transport = dialer.dial(server.endpoint(port=relay.port))
        agent = transport.start("exit $(( $(wc -c) < 3 ))")
        assert transport.stripes_for(50_000) == 1
        assert least <= transport.stripes_for(SIZE) <= most
        done = threading.Event()

        def beat():
            while not done.wait(0.01):
                agent.write(b".")

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        send(transport, source, tmp_path / "copy")
        done.set()
        heart.join()
        agent.close_input()
        assert agent.wait(20) == 0
        assert relay.connections == 1 and SIZE < relay.bytes_up < SIZE * 1.02
    assert (tmp_path / "copy").read_bytes() == source.read_bytes()


@pytest.mark.parametrize("option", ["RekeyLimit 1M", "MaxSessions 2"])
def test_a_server_that_re_keys_or_has_few_channels(dialer, source, tmp_path, option):
    with servers.openssh(options=[option]) as server, Relay(server.port, round_trip_ms=10) as relay:
        transport = dialer.dial(server.endpoint(port=relay.port))
        transport.start("cat")
        send(transport, source, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == source.read_bytes()


def test_we_never_begin_a_re_key(sshd, dialer, source, tmp_path, monkeypatch):
    monkeypatch.setattr("paramiko.packet.Packetizer.REKEY_BYTES", 1 << 20)
    transport = dialer.dial(sshd.endpoint())
    session = transport._link.session
    send(transport, source, tmp_path / "copy")
    assert session.session_id == session.H


def test_a_server_with_no_channel_to_spare(dialer, source, tmp_path):
    with servers.openssh(options=["MaxSessions 1"]) as server:
        transport = dialer.dial(server.endpoint())
        transport.start("cat")
        with pytest.raises(BoardError, match="refused to run a command"):
            send(transport, source, tmp_path / "copy")


@pytest.mark.parametrize("name", ["bear", "sshd"])
@pytest.mark.parametrize(("fault", "words"), [("cut", "was lost"), ("go_silent", "was silent")])
def test_a_link_that_fails_in_mid_upload(request, dialer, source, tmp_path, monkeypatch, name, fault, words):
    server = request.getfixturevalue(name)
    with Relay(server.port, round_trip_ms=10) as relay:
        transport = dialer.dial(server.endpoint(port=relay.port))
        if fault == "go_silent":
            monkeypatch.setattr(ssh, "STALL_S", 0.7)
        getattr(relay, fault)(after_bytes=1 << 20)
        with pytest.raises(LinkLostError, match=words):
            send(transport, source, tmp_path / "copy")
