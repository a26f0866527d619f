"""Real OpenSSH and Dropbear servers on loopback.

    with openssh(login="password") as server:
        Dialer().dial(server.endpoint("board"))

Each has a scratch home and an account that only it can see, through nss_wrapper. The account has the
uid of whoever runs the tests, and the name `server.user`.
"""

import contextlib
import glob
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from npufleet.transport import Endpoint
from support import needs

CHATTER = "Welcome to the board"


def make_key(path, kind="ed25519", passphrase=""):
    """Write a private key at `path`, and its public half beside it."""
    keygen = needs.program("ssh-keygen", "openssh-client")
    subprocess.run([keygen, "-q", "-t", kind, "-a", "1", "-N", passphrase, "-f", path], check=True)
    return Path(path)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _descendants(pid):
    found = []
    for listing in glob.glob(f"/proc/{pid}/task/*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, Path(listing).read_text().split()):
                found += [child, *_descendants(child)]
    return found


@dataclass
class Server:
    # "key", "password", or "none" for an account that has no password.
    login: str = "key"
    sftp: bool = True
    # BusyBox's shell and tools, and nothing else on PATH but `python`.
    busybox: bool = False
    # The login script prints on stdout and stderr before every command.
    chatty: bool = False
    # Set for every command.
    env: dict = field(default_factory=dict)
    # The interpreter that `python3` starts. By default the system's, or none with `busybox`.
    python: str | None = None
    # More sshd_config lines, or more arguments for dropbear.
    options: tuple = ()

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="board-"))
        self.home = self.folder / "home"
        self.log = self.folder / "server.log"
        self.host_key = self.folder / "host_key"
        self.user = "root" if os.getuid() == 0 else "board"
        self.password = secrets.token_hex(8) if self.login == "password" else None
        self.key_file = None
        self.port = None
        self._process = None
        try:
            (self.home / ".ssh").mkdir(parents=True, mode=0o700)
            self.home.chmod(0o700)
            if self.login == "key":
                self.key_file = make_key(self.folder / "client_key")
                self.authorize(self.key_file)
            self._write_account()
            self._write_login_script()
            self._make_host_key()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def endpoint(self, name="board", **changes):
        fields = {"host": "127.0.0.1", "port": self.port, "user": self.user, "password": self.password}
        return Endpoint(name, **{**fields, "key_file": self.key_file and str(self.key_file), **changes})

    def inventory_vars(self):
        variables = {"ansible_host": "127.0.0.1", "ansible_port": self.port, "ansible_user": self.user}
        if self.password:
            variables["ansible_password"] = self.password
        if self.key_file:
            variables["ansible_ssh_private_key_file"] = str(self.key_file)
        return variables

    def authorize(self, key_file):
        path = self.home / ".ssh" / "authorized_keys"
        with path.open("a") as keys:
            keys.write(Path(f"{key_file}.pub").read_text())
        path.chmod(0o600)

    def start(self):
        # Another process can take a free port before the server binds it.
        for port in [self.port] if self.port else (free_port() for _ in range(5)):
            self.port = port
            if self._launch():
                return
        raise RuntimeError(f"the server did not start:\n{self.log.read_text()}")

    def stop(self):
        """Kill the server, its connections and their commands, as a power cut would."""
        if self._process and self._process.poll() is None:
            for pid in [self._process.pid, *_descendants(self._process.pid)]:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            self._process.wait()

    def restart(self, new_host_key=False):
        """Come back on the same port, with the same home."""
        self.stop()
        if new_host_key:
            for path in self.folder.glob("host_key*"):
                path.unlink()
            self._make_host_key()
        self.start()

    def _launch(self):
        libraries = glob.glob("/usr/lib/*/libnss_wrapper.so") + glob.glob("/usr/lib*/libnss_wrapper.so")
        if not libraries:
            needs.missing("nss_wrapper", "sudo apt-get install libnss-wrapper")
        env = {
            f"NSS_WRAPPER_{name.upper()}": str(self.folder / name) for name in ("passwd", "group", "shadow")
        }
        # Both servers write this file once they listen.
        pid_file = self.folder / "pid"
        pid_file.unlink(missing_ok=True)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                self._command(pid_file),
                env={**env, "LD_PRELOAD": libraries[0]},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + 20
        while self._process.poll() is None and time.monotonic() < deadline:
            if pid_file.exists():
                return True
            time.sleep(0.005)
        self.stop()
        return False

    def _write_account(self):
        hashed = "" if self.login == "none" else "*"
        if self.password:
            hashed = _output(needs.program("busybox", "busybox"), "mkpasswd", "-m", "sha512", self.password)
        (self.folder / "passwd").write_text(
            f"{self.user}:x:{os.getuid()}:{os.getgid()}::{self.home}:/bin/sh\n"
            "sshd:x:65534:65534::/nonexistent:/bin/false\n"
        )
        (self.folder / "group").write_text(f"{self.user}:x:{os.getgid()}:\n")
        (self.folder / "shadow").write_text(f"{self.user}:{hashed.strip()}:19000:0:99999:7:::\n")

    def _write_login_script(self):
        tools = self.folder / "bin"
        tools.mkdir()
        if self.busybox:
            busybox = needs.program("busybox", "busybox")
            for applet in _output(busybox, "--list").split():
                (tools / applet).symlink_to(busybox)
        if self.python:
            (tools / "python3").write_text(f'#!/bin/sh\nexec {shlex.quote(str(self.python))} "$@"\n')
            (tools / "python3").chmod(0o755)
        env = {"PATH": tools if self.busybox else f"{tools}:/usr/bin:/bin:/usr/sbin:/sbin", **self.env}
        lines = [f"export {name}={shlex.quote(str(value))}" for name, value in env.items()]
        if self.chatty:
            lines.append(f"printf '{CHATTER}\\n\\033[1mlast login: never'; echo 'stty: not a tty' >&2")
        if not self.sftp:
            lines.append('case "$SSH_ORIGINAL_COMMAND" in */sftp-server) exit 127;; esac')
        lines.append(f'exec {tools / "sh" if self.busybox else "/bin/sh"} -c "$SSH_ORIGINAL_COMMAND"')
        (self.folder / "login").write_text("\n".join(lines) + "\n")


class OpenSSH(Server):
    def public_host_key(self):
        return " ".join(Path(f"{self.host_key}.pub").read_text().split()[:2])

    def _make_host_key(self):
        make_key(self.host_key)

    def _command(self, pid_file):
        sshd = needs.program("sshd", "openssh-server")
        if os.getuid() == 0:
            # The empty folder that sshd confines itself to, which its service would have made.
            os.makedirs("/run/sshd", mode=0o755, exist_ok=True)
        lines = [
            *self.options,
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.host_key}",
            f"PidFile {pid_file}",
            f"ForceCommand . {self.folder / 'login'}",
            f"PasswordAuthentication {'no' if self.login == 'key' else 'yes'}",
            f"PermitEmptyPasswords {'yes' if self.login == 'none' else 'no'}",
            "KbdInteractiveAuthentication no",
            "PermitRootLogin yes",
            "StrictModes no",
            *(["Subsystem sftp /usr/lib/openssh/sftp-server"] if self.sftp else []),
        ]
        banner = subprocess.run([sshd, "-V"], capture_output=True, text=True).stderr
        if tuple(map(int, re.search(r"OpenSSH_(\d+)\.(\d+)", banner).groups())) >= (9, 8):
            # Else one test's wrong password would lock out the next test.
            lines.append("PerSourcePenalties no")
        (self.folder / "sshd_config").write_text("\n".join(lines) + "\n")
        return [sshd, "-D", "-e", "-f", self.folder / "sshd_config"]


class Dropbear(Server):
    def public_host_key(self):
        text = _output(needs.program("dropbearkey", "dropbear-bin"), "-y", "-f", self.host_key)
        return re.search(r"ssh-ed25519 \S+", text)[0]

    def _make_host_key(self):
        _output(needs.program("dropbearkey", "dropbear-bin"), "-t", "ed25519", "-f", self.host_key)

    def _command(self, pid_file):
        return [
            needs.program("dropbear", "dropbear-bin"),
            *("-F", "-E", "-m", "-p", f"127.0.0.1:{self.port}", "-r", self.host_key, "-P", pid_file),
            *("-c", f". {self.folder / 'login'}"),
            *{"key": ["-s"], "password": [], "none": ["-B"]}[self.login],
            *self.options,
        ]


openssh = OpenSSH
dropbear = Dropbear
