"""An SSH server whose host key is the same in every run, so that a stored record can name it."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from support.servers import OpenSSH

# Stands for the server's port in the stored record.
STORED_PORT = 2222


class FixedKeyServer(OpenSSH):
    def _make_host_key(self):
        key = Ed25519PrivateKey.from_private_bytes(bytes(range(32)))
        self.host_key.touch(mode=0o600)
        self.host_key.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()))
