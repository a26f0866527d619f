import os
from concurrent.futures import ThreadPoolExecutor

import paramiko
import pytest

from npufleet.errors import HostKeyError, LoginError, UnreachableError
from npufleet.transport import Endpoint
from support import needs, servers
from support.relay import Relay
from support.waiting import until


def through(gate, port=None):
    return ("-i", str(gate.key_file), "-J", f"{gate.user}@127.0.0.1:{port or gate.port}")


def test_many_boards_share_one_login_to_the_jump_host(sshd, bear, home_on):
    """Also more handshakes at once than Dropbear admits, and more channels than sshd's ten commands."""
    with Relay(sshd.port) as relay, ThreadPoolExecutor(16) as pool:
        boards = [bear.endpoint(f"b{number}", ssh_args=through(sshd, relay.port)) for number in range(16)]
        assert list(pool.map(home_on, boards)) == [str(bear.home)] * 16
        assert relay.connections == 1


def test_data_overtaken_by_its_tunnels_close_does_not_cost_the_jump_host(sshd, bear, dialer):
    link = dialer.dial(bear.endpoint(ssh_args=through(sshd)))._link
    tunnel, gateway = link.session.sock, link.via
    late = paramiko.Message()
    late.add_byte(paramiko.common.cMSG_CHANNEL_DATA).add_int(tunnel.remote_chanid).add_string(b"late")
    tunnel.close()
    until(lambda: gateway.session._channels.get(tunnel.chanid) is None)
    assert gateway.responds(10)
    tunnel.transport._send_user_message(late)
    assert gateway.responds(10)


def test_the_proxy_command_idiom_is_shared_too(sshd, bear, home_on):
    with Relay(sshd.port) as relay:
        command = f"ProxyCommand=ssh -q -i {sshd.key_file} -W %h:%p -p {relay.port} {sshd.user}@127.0.0.1"
        for _ in range(2):
            assert home_on(bear.endpoint(ssh_args=("-o", command))) == str(bear.home)
        assert relay.connections == 1


def test_two_hops_named_in_the_config(sshd, bear, home_on, ssh_folder):
    (ssh_folder / "config").write_text(
        f"Host outer\n Port {sshd.port}\n IdentityFile {sshd.key_file}\n"
        f"Host inner\n Port {bear.port}\n ProxyJump outer\n"
        f"Host board\n Port {sshd.port}\n IdentityFile {sshd.key_file}\n ProxyJump inner\n"
        f"Host *\n HostName 127.0.0.1\n User {sshd.user}\n"
    )
    assert home_on(Endpoint("b", "board")) == str(sshd.home)


def test_any_other_proxy_command(sshd, dialer, home_on):
    command = f"ProxyCommand={needs.program('busybox', 'busybox')} nc %h %p"
    assert home_on(sshd.endpoint(ssh_args=("-o", command))) == str(sshd.home)
    with pytest.raises(UnreachableError, match=r"ProxyCommand .* failed: no token"):
        dialer.dial(sshd.endpoint(ssh_args=("-o", "ProxyCommand=echo no token >&2")))


def test_a_dropbear_jump_host_is_called_slow(sshd, bear, dialer, warnings):
    transport = dialer.dial(sshd.endpoint(ssh_args=("-J", f"{bear.user}@127.0.0.1:{bear.port}")))
    assert transport.stripes_for(32 << 20) == 1
    assert "runs Dropbear" in warnings[0]


def test_a_dead_board_does_not_cost_the_others_their_jump_host(sshd, bear, dialer):
    alive = dialer.dial(bear.endpoint(ssh_args=through(sshd)))
    with servers.dropbear() as dead:
        dead.stop()
        with pytest.raises(UnreachableError, match=f"cannot reach 127.0.0.1:{dead.port}"):
            dialer.dial(dead.endpoint(ssh_args=through(sshd)))
    aborted = dialer.dial(bear.endpoint(ssh_args=through(sshd)))
    process = aborted.start("cat")
    aborted.abort()
    assert process.wait(20) is None
    assert alive.start("exit 7").wait(20) == 7


def test_a_refused_jump_host_is_named_and_not_pestered(sshd, bear, dialer):
    with Relay(sshd.port) as relay:
        for _ in range(3):
            with pytest.raises(LoginError, match=r"^jump host "):
                dialer.dial(bear.endpoint(ssh_args=through(sshd, relay.port)[2:]))
        assert relay.connections == 1


def test_a_jump_hosts_key_is_checked_and_can_be_forgotten(bear, dialer, home_on):
    with servers.openssh() as gate:
        endpoint = bear.endpoint(ssh_args=through(gate))
        dialer.dial(endpoint)
        dialer.close()
        gate.restart(new_host_key=True)
        with pytest.raises(HostKeyError, match=r"^jump host ") as error:
            dialer.dial(endpoint)
        assert error.value.hint.endswith(f"--board {gate.user}@127.0.0.1:{gate.port}")
        assert dialer.forget_key(gate.endpoint())
        assert home_on(endpoint) == str(bear.home)


@pytest.mark.parametrize("fault", ["cut", "go_silent"])
def test_a_lost_jump_host_is_dialled_again_for_the_next_board(sshd, bear, dialer, home_on, fault):
    with Relay(sshd.port) as relay:
        dialer.dial(bear.endpoint(ssh_args=through(sshd, relay.port)))
        getattr(relay, fault)()
        assert home_on(bear.endpoint(ssh_args=through(sshd, relay.port), connect_timeout_s=1)) == str(
            bear.home
        )
        assert relay.connections == 2


def test_stripes_travel_through_a_jump_host(sshd, bear, dialer, tmp_path):
    data = os.urandom(2 << 20)
    (tmp_path / "model").write_bytes(data)
    with Relay(sshd.port, round_trip_ms=10) as relay:
        transport = dialer.dial(bear.endpoint(ssh_args=through(sshd, relay.port)))
        transport.send_ranges(tmp_path / "model", "model", [(0, len(data))], lambda _: None)
    assert (bear.home / "model").read_bytes() == data
