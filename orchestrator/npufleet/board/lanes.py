"""Further channels into an agent, since Dropbear lets each carry only 24 KB per round trip."""

from __future__ import annotations

import secrets
import shlex
from dataclasses import dataclass

from npufleet.board.agent import Agent, checked
from npufleet.board.link import Lane
from npufleet.transport import Process

_READY, _REFUSED = b"npufleet:lane:ready", b"npufleet:lane:refused"


@dataclass(frozen=True)
class _LanePipe:
    pid: int
    descriptor: int
    inode: int


def open_lanes(agent: Agent, size: int) -> None:
    """Prepare for calls that carry `size` bytes in all. Where lanes gain nothing or fail, there are none."""
    # They are written by the login's own shell, which must be able to open the agent's pipes.
    if agent.lanes is not None or agent.settings.become or agent.settings.launcher:
        return
    count = agent.transport.lanes_for(size)
    if count < 2:
        return
    tag = secrets.token_hex(16)
    pipes = checked(list[_LanePipe], agent.call("lanes.create", count=count, tag=tag))[:count]
    writers = agent.transport.start_all([_writer(pipe, tag) for pipe in pipes])
    agent.lanes = [
        Lane(pipe.descriptor, writer)
        for pipe, writer in zip(pipes, writers, strict=True)
        if writer and _is_ready(writer)
    ]


def _writer(pipe: _LanePipe, tag: str) -> str:
    # In a container the agent's pid names another process here, hence the look at the inode. A writer
    # that refuses stays, since an early exit would make Dropbear close the channels that are opening.
    path = f"/proc/{pipe.pid}/fd/{pipe.descriptor}"
    script = (
        f"export NPUFLEET_WRITER={tag}; "
        f'if [ "$(readlink {path})" = "pipe:[{pipe.inode}]" ] && [ -w {path} ] && command -v cat >/dev/null; '
        f"then exec 3>{path}; echo {_READY.decode()}; exec cat >&3; fi; echo {_REFUSED.decode()}; read end"
    )
    return f"exec sh -c {shlex.quote(script)}"


def _is_ready(writer: Process) -> bool:
    """Read past whatever a login script prints."""
    seen = b""
    while _READY not in seen and _REFUSED not in seen and (data := writer.read(1 << 16)):
        seen = seen[-len(_REFUSED) :] + data
    return _READY in seen
