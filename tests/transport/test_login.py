import os
import socket
import subprocess
import sys
import threading
import time

import paramiko
import pytest
from cryptography.hazmat.primitives import serialization

from npufleet.errors import LoginError, UnreachableError
from npufleet.transport import Endpoint
from support import needs, servers


@pytest.fixture
def agent(tmp_path_factory, monkeypatch):
    """Returns a function that adds a key to a private ssh-agent."""
    address = tmp_path_factory.mktemp("agent") / "s"
    command = [needs.program("ssh-agent", "openssh-client"), "-D", "-a", address]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while not address.exists() and process.poll() is None:
            time.sleep(0.01)
        monkeypatch.setenv("SSH_AUTH_SOCK", str(address))
        yield lambda key: subprocess.run(["ssh-add", "-q", key], check=True)
        process.terminate()


def test_importing_the_package_loads_no_ssh_library():
    code = "import sys, npufleet.transport; sys.exit(bool({'fabric', 'paramiko'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("kind", [servers.openssh, servers.dropbear])
@pytest.mark.parametrize("login", ["none", "key", "password"])
def test_each_login_on_each_server(home_on, kind, login):
    with kind(login=login) as server:
        assert home_on(server.endpoint()) == str(server.home)


@pytest.mark.parametrize("kind", [servers.openssh, servers.dropbear])
def test_a_wrong_or_missing_password_is_explained_and_never_shown(dialer, kind, capfd):
    with kind(login="password") as server:
        with pytest.raises(LoginError, match="refused the password") as wrong:
            dialer.dial(server.endpoint(password="hunter2"))
        with pytest.raises(LoginError) as missing:
            dialer.dial(server.endpoint(password=None))
    assert "hunter2" not in wrong.value.message + wrong.value.hint
    assert "ansible_password" in missing.value.hint
    assert capfd.readouterr().err == ""


def test_refused_logins_leave_no_slot_taken(dialer, home_on):
    with servers.dropbear() as server:
        for _ in range(7):
            with pytest.raises(LoginError):
                dialer.dial(server.endpoint(key_file=None))
        assert home_on(server.endpoint()) == str(server.home)


@pytest.mark.parametrize("kind", ["ecdsa", "rsa"])
def test_a_key_in_the_usual_place_is_found(sshd, home_on, ssh_folder, kind):
    sshd.authorize(servers.make_key(ssh_folder / f"id_{kind}", kind))
    assert home_on(sshd.endpoint(key_file=None)) == str(sshd.home)


def as_pkcs8(data):
    key = serialization.load_ssh_private_key(data, None)
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
        lambda data: data.decode().encode("utf-16"),
        lambda data: b"\n  " + data.strip().replace(b"\n", b" \n  "),
        as_pkcs8,
    ],
    ids=["bom-crlf", "utf-16", "pasted", "pkcs8"],
)
def test_a_key_as_people_save_it(sshd, home_on, tmp_path, save):
    path = tmp_path / "100%h my key"
    path.write_bytes(save(sshd.key_file.read_bytes()))
    assert home_on(sshd.endpoint(key_file=str(path))) == str(sshd.home)


@pytest.mark.parametrize(("suffix", "cause"), [(".gone", "is missing"), (".pub", "is not an Ed25519")])
def test_an_unusable_key_is_named(sshd, dialer, suffix, cause):
    with pytest.raises(LoginError, match=f"client_key{suffix} {cause}"):
        dialer.dial(sshd.endpoint(key_file=f"{sshd.key_file}{suffix}"))


def test_an_encrypted_key_needs_its_passphrase_or_the_agent(sshd, dialer, home_on, agent, tmp_path):
    key = servers.make_key(tmp_path / "key")
    sshd.authorize(key)
    plain = tmp_path / "plain"
    plain.touch(0o600)
    plain.write_bytes(key.read_bytes())
    subprocess.run(["ssh-keygen", "-qp", "-a", "1", "-N", "open sesame", "-f", key], check=True)
    endpoint = sshd.endpoint(key_file=str(key), ssh_args=("-o", "IdentitiesOnly=yes"))
    with pytest.raises(LoginError, match="locked with a passphrase") as error:
        dialer.dial(endpoint)
    assert f"ssh-add {key}" in error.value.hint
    assert home_on(sshd.endpoint(key_file=str(key), password="open sesame")) == str(sshd.home)
    agent(plain)
    assert home_on(endpoint) == str(sshd.home)


def test_the_agents_last_key_is_reached_though_the_server_hangs_up(sshd, dialer, home_on, agent, tmp_path):
    for number in range(7):
        agent(servers.make_key(tmp_path / f"key{number}"))
    with pytest.raises(LoginError, match="refused ssh-agent's keys"):
        dialer.dial(sshd.endpoint(key_file=None))
    agent(sshd.key_file)
    assert home_on(sshd.endpoint(key_file=None)) == str(sshd.home)
    with pytest.raises(LoginError):
        dialer.dial(sshd.endpoint(key_file=None, ssh_args=("-o", "IdentitiesOnly=yes")))


def test_identity_agent_names_the_socket(sshd, home_on, agent, monkeypatch):
    agent(sshd.key_file)
    args = ("-o", f"IdentityAgent={os.environ['SSH_AUTH_SOCK']}")
    monkeypatch.delenv("SSH_AUTH_SOCK")
    assert home_on(sshd.endpoint(key_file=None, ssh_args=args)) == str(sshd.home)


def test_two_factors(dialer, home_on, tmp_path):
    key = servers.make_key(tmp_path / "key")
    with servers.openssh(login="password", options=["AuthenticationMethods password,publickey"]) as server:
        server.authorize(key)
        with pytest.raises(LoginError, match="second factor"):
            dialer.dial(server.endpoint())
        assert home_on(server.endpoint(key_file=str(key))) == str(server.home)


def test_a_server_with_only_sha1_rsa_needs_an_opt_in(dialer, home_on, tmp_path):
    host_key, key = (servers.make_key(tmp_path / name, "rsa") for name in ("host", "key"))
    options = [f"HostKey {host_key}", "HostKeyAlgorithms ssh-rsa", "PubkeyAcceptedAlgorithms ssh-rsa"]
    with servers.openssh(options=options) as server:
        server.authorize(key)
        if "ssh-rsa" not in paramiko.Transport._preferred_keys:
            with pytest.raises(UnreachableError, match="shares no algorithm") as error:
                dialer.dial(server.endpoint())
            assert "HostKeyAlgorithms=+ssh-rsa" in error.value.hint
        args = ("-oHostKeyAlgorithms=+ssh-rsa", "-oPubkeyAcceptedKeyTypes=+ssh-rsa")
        assert home_on(server.endpoint(key_file=str(key), ssh_args=args)) == str(server.home)


class Interviewer(paramiko.ServerInterface):
    """Keyboard-interactive only. sshd offers that through PAM alone, which would need real accounts."""

    def get_allowed_auths(self, username):
        return "keyboard-interactive"

    def check_auth_interactive(self, username, submethods):
        return paramiko.InteractiveQuery("", "", ("Password: ", False))

    def check_auth_interactive_response(self, responses):
        self.heard = responses
        return paramiko.AUTH_SUCCESSFUL


def test_keyboard_interactive(dialer):
    interviewer = Interviewer()

    def serve():
        session = paramiko.Transport(listener.accept()[0])
        session.add_server_key(paramiko.ECDSAKey.generate())
        session.start_server(server=interviewer)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        dialer.dial(Endpoint("board", "127.0.0.1", listener.getsockname()[1], "root", "pässword"))
    assert interviewer.heard == ["pässword"]
