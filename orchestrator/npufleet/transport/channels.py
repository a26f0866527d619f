"""Channels that send nothing after their own close.

paramiko builds a message under the channel's lock and sends it outside, so one thread's data can follow
another's close. OpenSSH then ends the whole connection, and with it every board behind a jump host.
"""

from __future__ import annotations

import threading
from typing import Any

import paramiko
from paramiko.common import cMSG_CHANNEL_CLOSE


class _CloseGuard:
    """A proxy for the transport that drops what one channel sends after its close."""

    def __init__(self, transport: Any) -> None:
        self._transport = transport
        self._sending = threading.Lock()
        self._closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _send_user_message(self, message: paramiko.Message) -> None:
        with self._sending:
            if not self._closed:
                self._closed = message.asbytes()[:1] == cMSG_CHANNEL_CLOSE
                self._transport._send_user_message(message)


def guard_close(channel: paramiko.Channel) -> paramiko.Channel:
    """Make the channel send nothing after its close, and return it."""
    channel.transport = _CloseGuard(channel.transport)  # type: ignore[assignment]
    return channel
