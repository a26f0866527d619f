"""Where a board is and how to log in to it."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Endpoint:
    """A board's address and credentials. A field left as None is decided by the user's ssh_config."""

    name: str
    host: str
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    key_file: str | None = None
    # OpenSSH's own arguments, such as ("-J", "bastion"), already split.
    ssh_args: tuple[str, ...] = ()
    check_host_key: bool = True
    connect_timeout_s: float = 10.0
    local: bool = False
