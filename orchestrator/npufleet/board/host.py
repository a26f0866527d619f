"""This computer as a board, so that a CPU reference comes from the same worker as a board's answers."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from npufleet.board.agent import Agent
from npufleet.board.target import Target
from npufleet.errors import BoardError
from npufleet.inventory import Inventory
from npufleet.local_paths import cache_folder
from npufleet.transport import Dialer


@contextlib.contextmanager
def host_target() -> Iterator[Target]:
    """Give a Target that `connect_host` can connect. Its store lies in the user's cache."""
    variables = {"ansible_connection": "local", "deploy_dir": str(cache_folder("store"))}
    (board,) = Inventory.from_mapping({"boards": {"host": variables}}).boards
    with contextlib.closing(Dialer()) as dialer, contextlib.closing(Agent(dialer, board.settings())) as agent:
        yield Target(board, agent, lambda event: None)


def connect_host(host: Target) -> None:
    if os.name != "posix":
        raise BoardError("a reference on this computer needs Linux or macOS")
    host.connect()
