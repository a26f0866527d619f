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


def starter_text(host: str | None = None) -> str:
    """Return a commented inventory of one board: `[user@]host[:port]`, or else this machine."""
    if host is None:
        return _HEAD + _LOCAL + _MORE
    address = parse_address(host.strip())
    if address is None:
        raise UsageError(
            "that is not a board's address", "Write it like root@192.168.1.7 or root@imx.local:22."
        )
    fields = {"host": address.host, "user": address.user, "port": address.port}
    lines = [f"    {key}: {json.dumps(value)}\n" for key, value in fields.items() if value is not None]
    return _HEAD + "  board-01:\n" + "".join(lines) + _MORE
