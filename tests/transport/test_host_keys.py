import subprocess
import sys

import pytest

from npufleet.errors import HostKeyError
from npufleet.transport import Dialer, Endpoint
from support import servers

STORE = ".local/state/npufleet/host_keys.jsonl"


def fingerprint(server):
    command = ["ssh-keygen", "-lf", "-"]
    return subprocess.check_output(command, input=server.public_host_key(), text=True).split()[1]


def line_for(server, key=None):
    return f"[127.0.0.1]:{server.port} {key or server.public_host_key()}\n"


@pytest.mark.parametrize("kind", [servers.openssh, servers.dropbear])
def test_a_changed_key_is_refused_before_any_credential_until_it_is_forgotten(dialer, home_on, kind):
    with kind(login="password") as server:
        endpoint = server.endpoint("imx 01")
        assert not dialer.forget_key(endpoint)
        dialer.dial(endpoint)
        old = fingerprint(server)
        server.restart(new_host_key=True)
        server.log.write_text("")
        with pytest.raises(HostKeyError) as error:
            Dialer().dial(endpoint)
        assert old in error.value.message and fingerprint(server) in error.value.message
        assert "deploy forget-key --board 'imx 01'" in error.value.hint
        assert "password" not in server.log.read_text().lower()
        assert dialer.forget_key(endpoint)
        assert home_on(endpoint) == str(server.home)
        assert "password" in server.log.read_text().lower()
        server.restart(new_host_key=True)
        with pytest.raises(HostKeyError):
            dialer.dial(endpoint)


@pytest.mark.parametrize("form", ["plain", "hashed", "wildcard", "utf-16"])
def test_known_hosts_counts_and_is_never_rewritten(sshd, bear, dialer, home_on, ssh_folder, form):
    path = ssh_folder / "known_hosts"
    line = line_for(sshd, bear.public_host_key())
    if form == "wildcard":
        line = line.replace("[127.0.0.1]", "other,[127.0.0.?]")
    path.write_text(f"# lab\n{line}", encoding="utf-16" if form == "utf-16" else "utf-8")
    if form == "hashed":
        subprocess.run(["ssh-keygen", "-Hf", path], check=True, capture_output=True)
    before = path.read_bytes()
    with pytest.raises(HostKeyError, match="known_hosts:2"):
        dialer.dial(sshd.endpoint())
    assert dialer.forget_key(sshd.endpoint())
    assert home_on(sshd.endpoint()) == str(sshd.home)
    assert path.read_bytes() == before


def test_the_kind_of_key_that_is_known_is_asked_for(home_on, ssh_folder, tmp_path):
    second = servers.make_key(tmp_path / "host", "ecdsa")
    with servers.openssh(options=[f"HostKey {second}"]) as server:
        (ssh_folder / "known_hosts").write_text(line_for(server, (tmp_path / "host.pub").read_text()))
        assert home_on(server.endpoint()) == str(server.home)


def test_a_revoked_key_is_refused(sshd, dialer, ssh_folder):
    (ssh_folder / "known_hosts").write_text(f"@revoked * {sshd.public_host_key()}\n")
    with pytest.raises(HostKeyError, match="revoked"):
        dialer.dial(sshd.endpoint())


def test_strict_checking_refuses_a_new_host(sshd, dialer, home_on, ssh_folder):
    endpoint = sshd.endpoint(ssh_args=("-o", "StrictHostKeyChecking=yes"))
    with pytest.raises(HostKeyError, match="is not known"):
        dialer.dial(endpoint)
    (ssh_folder / "known_hosts").write_text("damaged line !!\n" + line_for(sshd))
    assert home_on(endpoint) == str(sshd.home)


@pytest.mark.parametrize(
    "changes",
    [
        {"check_host_key": False},
        {"ssh_args": ("-o", "StrictHostKeyChecking=no")},
        {"ssh_args": ("-o", "UserKnownHostsFile=/dev/null")},
    ],
)
def test_checking_can_be_turned_off(sshd, bear, home_on, home, ssh_folder, changes):
    (ssh_folder / "known_hosts").write_text(line_for(sshd, bear.public_host_key()))
    assert home_on(sshd.endpoint(**changes)) == str(sshd.home)
    assert not (home / STORE).exists()


def test_a_known_hosts_file_of_ones_own_keeps_the_home_clean(dialer, home, tmp_path):
    with servers.dropbear() as server:
        endpoint = server.endpoint(ssh_args=("-o", f'UserKnownHostsFile="{tmp_path}/my hosts"'))
        dialer.dial(endpoint)
        server.restart(new_host_key=True)
        with pytest.raises(HostKeyError, match=r"my hosts\.npufleet"):
            dialer.dial(endpoint)
    assert list(home.iterdir()) == []


def test_an_unwritable_store_warns_once(sshd, dialer, home, warnings):
    (home / ".local").write_text("not a folder")
    dialer.dial(sshd.endpoint())
    dialer.dial(sshd.endpoint())
    assert len(warnings) == 1 and "will go unnoticed" in warnings[0]


def test_a_newer_store_is_not_misread(sshd, dialer, home):
    dialer.dial(sshd.endpoint())
    (home / STORE).write_text((home / STORE).read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(HostKeyError, match="newer version"):
        dialer.dial(sshd.endpoint())


def test_processes_share_a_store_that_ends_in_half_a_line(dialer, home):
    (home / STORE).parent.mkdir(parents=True)
    (home / STORE).write_text('{"format": 1, "host": "a0", "key": "ssh-ed')
    code = """if True:
        import sys
        from npufleet.transport import Endpoint, host_keys, route
        keys, router = host_keys.HostKeys(print), route.Router()
        for number in range(40):
            name = f"{sys.argv[1]}{number}"
            keys.verify(router.route(Endpoint(name, name)), host_keys.HostKey("ssh-ed25519", name.encode()))
    """
    writers = [subprocess.Popen([sys.executable, "-c", code, letter]) for letter in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    names = [f"{letter}{number}" for letter in "abc" for number in range(40)]
    assert all(dialer.forget_key(Endpoint(name, name)) for name in names)
