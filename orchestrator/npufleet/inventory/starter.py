"""The text of a first inventory."""

from __future__ import annotations

import json

from npufleet.errors import UsageError
from npufleet.inventory.hostnames import parse_address

_HEAD = """\
# The boards that `deploy` works with. An Ansible inventory, in YAML or INI, works too.
# Try:  deploy ping    deploy facts    deploy run MODEL PHOTO
boards:
"""

_LOCAL = """\
  # This machine, without SSH, using the Python that runs `deploy`.
  local:
    ansible_connection: local
    python: "{{ ansible_playbook_python }}"
"""

_MORE = """
  # Add each board like this. Only `host` is needed; the SoC and its NPU are detected.
  # imx8mp-01:
  #   host: 192.168.1.7
  #   user: root
  #   port: 22
  #   groups: [imx]
  #   # Root with no password, ssh-agent and ~/.ssh/config need nothing more. Otherwise, one of:
  #   # key: ~/.ssh/id_ed25519
  #   # password: "{{ lookup('env', 'BOARD_PASSWORD') }}"
  #   # ask_password: true
"""


def starter_text(*hosts: str) -> str:
    """Return a commented inventory with a board for each `[user@]host[:port]`, or else of this machine."""
    # People list addresses with commas too, as --board takes them.
    words = [word.strip() for host in hosts for word in host.strip().strip(",").split(",")]
    entries = dict.fromkeys(_entry(word, number) for number, word in enumerate(words, 1))
    boards = "".join(f"  board-{number:02}:\n{entry}" for number, entry in enumerate(entries, 1))
    return _HEAD + (boards or _LOCAL) + _MORE


def _entry(host: str, number: int) -> str:
    address = parse_address(host)
    if address is None:
        # It is not quoted, since a mistyped address may hold a password.
        raise UsageError(
            f"address {number} is not a board's address",
            "Write it like root@192.168.1.7 or root@imx.local:22.",
        )
    fields = {"host": address.host, "user": address.user, "port": address.port}
    return "".join(f"    {key}: {json.dumps(value)}\n" for key, value in fields.items() if value is not None)
