"""The seam's promises, kept alike by both servers and by the local transport."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from npufleet.errors import BoardError, LinkLostError, UnreachableError
from npufleet.transport import Endpoint
from support import servers
from support.relay import Relay

BLOCK = 65536


@pytest.fixture(params=["sshd", "bear", "local"])
def endpoint(request):
    if request.param == "local":
        return Endpoint("here", "localhost", local=True)
    return request.getfixturevalue(request.param).endpoint()


def output(process):
    return b"".join(iter(lambda: process.read(BLOCK), b""))


def test_a_local_command_starts_at_home(home_on, home):
    assert home_on(Endpoint("here", "localhost", local=True)) == str(home)


def test_bytes_go_both_ways_at_once(dialer, endpoint):
    data = os.urandom(1 << 20)
    process = dialer.dial(endpoint).start("cat; echo done >&2; exit 3")
    assert process.wait(0.01) is None
    with ThreadPoolExecutor() as pool:
        echoed = pool.submit(output, process)
        process.write(data)
        process.close_input()
        assert echoed.result().endswith(data)
    assert process.wait(20) == 3
    assert process.errors().endswith("done\n")
    with pytest.raises(LinkLostError):
        process.write(b"more")


def test_a_flood_on_stderr_neither_blocks_nor_piles_up(dialer, endpoint):
    process = dialer.dial(endpoint).start("head -c 10000000 /dev/zero >&2; echo last >&2; echo out")
    assert output(process).endswith(b"out\n")
    assert process.errors().endswith("last\n") and len(process.errors()) < 10000


def test_closing_a_process_ends_its_input(dialer, endpoint, tmp_path):
    dialer.dial(endpoint).start(f"cat; touch {tmp_path}/ended").close()
    deadline = time.monotonic() + 20
    while not (tmp_path / "ended").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (tmp_path / "ended").exists()


def test_abort_frees_every_blocked_call(dialer, endpoint):
    transport = dialer.dial(endpoint)
    process = transport.start("while echo >&2; do sleep 0.2; done")
    with ThreadPoolExecutor() as pool:
        reading, waiting = pool.submit(output, process), pool.submit(process.wait, 60)
        writing = pool.submit(process.write, bytes(16 << 20))
        time.sleep(0.1)
        assert not (reading.done() or waiting.done() or writing.done())
        dialer.abort()
        reading.result(10)
        assert waiting.result(10) is None
        assert isinstance(writing.exception(10), LinkLostError)
    with pytest.raises(LinkLostError):
        transport.start("true")
    with pytest.raises(UnreachableError, match="interrupted"):
        dialer.dial(endpoint)


def test_ranges_land_at_their_offsets_and_nothing_else_changes(dialer, endpoint, tmp_path):
    data = os.urandom(24 * BLOCK + 5)
    source, target = tmp_path / "source", tmp_path / 'it\'s $(a) "name"'
    source.write_bytes(data)
    expected = bytearray(b"x" * 23 * BLOCK + bytes(BLOCK + 5))
    target.write_bytes(expected[: 23 * BLOCK])
    ranges = [(number * BLOCK, BLOCK) for number in range(0, 12, 2)] + [
        (13 * BLOCK, 8 * BLOCK),
        (24 * BLOCK, 5),
    ]
    for offset, length in ranges:
        expected[offset : offset + length] = data[offset : offset + length]
    counts = []
    dialer.dial(endpoint).send_ranges(source, str(target), ranges, counts.append)
    assert target.read_bytes() == expected
    assert sum(counts) == sum(length for _, length in ranges)


def test_a_failed_upload_says_why_and_keeps_the_connection(dialer, endpoint, tmp_path):
    source, size = tmp_path / "source", 1 << 20
    source.write_bytes(bytes(size))
    transport = dialer.dial(endpoint)
    for target, length, words in [
        ("/dev/full", size, "No space left on device"),
        (f"{tmp_path}/absent/file", size, "(?i)nonexistent|no such file"),
        (f"{tmp_path}/file", size + 1, "became shorter"),
    ]:
        with pytest.raises(BoardError, match=words) as error:
            transport.send_ranges(source, target, [(0, length)], lambda _: None)
        assert not isinstance(error.value, UnreachableError)
        assert transport.start("exit 5").wait(20) == 5


def test_dropbear_survives_a_command_ending_as_the_next_starts(bear, dialer):
    with Relay(bear.port, round_trip_ms=20) as relay:
        transport = dialer.dial(bear.endpoint(port=relay.port))
        processes = []
        for _ in range(6):
            processes.append(transport.start("cat; sleep 0.01; exit 4"))
            processes[-1].close_input()
        assert [process.wait(20) for process in processes] == [4] * 6


def test_the_small_image_is_what_it_claims(bear, dialer):
    process = dialer.dial(bear.endpoint()).start("readlink /proc/$$/exe; command -v python3")
    text = output(process).decode()
    assert text.startswith(servers.CHATTER) and text.endswith("/busybox\n")
