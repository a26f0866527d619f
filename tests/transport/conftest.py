import pytest

from npufleet.transport import Dialer
from support import servers


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def dialer(warnings):
    dialer = Dialer(warnings.append)
    yield dialer
    dialer.close()


@pytest.fixture(scope="module")
def sshd():
    with servers.openssh() as server:
        yield server


@pytest.fixture(scope="module")
def bear():
    """As small as a stock image: Dropbear, BusyBox, no password, and a login script that prints."""
    with servers.dropbear(login="none", busybox=True, chatty=True, sftp=False) as server:
        yield server


@pytest.fixture
def home_on(dialer):
    """Dial, and return the home folder found there, which tells one server from another."""

    def ask(endpoint):
        process = dialer.dial(endpoint).start('printf "\\n%s" "$PWD"')
        assert process.wait(20) == 0
        return b"".join(iter(lambda: process.read(4096), b"")).decode().splitlines()[-1]

    return ask


@pytest.fixture
def ssh_folder(home):
    (home / ".ssh").mkdir()
    return home / ".ssh"
