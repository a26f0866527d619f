"""Private keys, from files and from ssh-agent."""

from __future__ import annotations

import base64
import contextlib
import io
import shlex
import socket
import threading
from pathlib import Path
from typing import Any

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from npufleet.errors import LoginError
from npufleet.text.textfile import read_text_or_empty


class Sha1RsaKey(paramiko.RSAKey):
    """An RSA key that also knows the signatures of Dropbear before 2020.79, which paramiko 5 dropped."""

    HASHES = {**paramiko.RSAKey.HASHES, "ssh-rsa": hashes.SHA1}  # type: ignore[misc]  # noqa: RUF012


class Keyring:
    """Loads each private key once, since unlocking or validating one can take a good part of a second."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._loaded: dict[tuple[Path, str | None], paramiko.PKey | LoginError] = {}

    def load(self, path: Path, passphrase: str | None) -> paramiko.PKey | LoginError:
        """The key, or the reason why it cannot be used."""
        with self._lock:
            if (path, passphrase) not in self._loaded:
                self._loaded[path, passphrase] = _load(path, passphrase)
            return self._loaded[path, passphrase]


def public_blob(path: Path) -> bytes | None:
    """The public half that lies beside a key file, by which an agent's copy is recognised."""
    try:
        public = path if path.suffix == ".pub" else Path(f"{path}.pub")
        return base64.b64decode(read_text_or_empty(public).split()[1])
    except (IndexError, ValueError):
        return None


class SshAgent(paramiko.agent.AgentSSH):
    """One connection to an agent, for one login: its requests cannot be interleaved."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self._stream: Any = None
        # An agent that is absent or broken simply has no keys.
        with contextlib.suppress(OSError, AttributeError, paramiko.SSHException):
            if address == "SSH_AUTH_SOCK":
                self._stream = paramiko.agent.get_agent_connection()
            elif address != "none":
                self._stream = socket.socket(socket.AF_UNIX)
                self._stream.connect(address)
            if isinstance(self._stream, socket.socket):
                self._stream.settimeout(60)
            if self._stream:
                self._connect(self._stream)  # type: ignore[attr-defined]

    def close(self) -> None:
        if self._stream:
            self._stream.close()


def _load(path: Path, passphrase: str | None) -> paramiko.PKey | LoginError:
    text = "\n".join(line.strip() for line in read_text_or_empty(path).strip().splitlines()) + "\n"
    if not text.strip():
        return LoginError(f"the key {path} is missing, empty or unreadable", "Check the key's path.")
    parse: Any = serialization.load_pem_private_key
    if "OPENSSH PRIVATE KEY" in text:
        parse = serialization.load_ssh_private_key
    try:
        try:
            secret = parse(text.encode(), None)
        except TypeError:
            try:
                secret = parse(text.encode(), (passphrase or "").encode())
            except (TypeError, ValueError):
                return LoginError(
                    f"the key {path} is locked with a passphrase",
                    f"Give it to ssh-agent: ssh-add {shlex.quote(str(path))}",
                )
        key = _convert(secret)
    except (ValueError, UnsupportedAlgorithm, paramiko.SSHException):
        return LoginError(
            f"{path} is not an Ed25519, ECDSA or RSA private key in OpenSSH or PEM form",
            "Name the private key, not its .pub file. Export a PuTTY key as OpenSSH; "
            "give a hardware key to ssh-agent.",
        )
    with contextlib.suppress(OSError, ValueError):
        if Path(f"{path}-cert.pub").exists():
            key.load_certificate(f"{path}-cert.pub")
    return key


def _convert(secret: object) -> paramiko.PKey:
    if isinstance(secret, rsa.RSAPrivateKey):
        return Sha1RsaKey(key=secret)
    if isinstance(secret, ec.EllipticCurvePrivateKey):
        return paramiko.ECDSAKey(vals=(secret, secret.public_key()))
    if isinstance(secret, ed25519.Ed25519PrivateKey):
        text = secret.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        )
        return paramiko.Ed25519Key(file_obj=io.StringIO(text.decode()))
    raise ValueError("unsupported kind of key")
