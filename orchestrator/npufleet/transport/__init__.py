"""Reaching a board, over SSH or on this machine. Fabric and paramiko load on the first SSH dial."""

from npufleet.transport.base import Process, Transport
from npufleet.transport.dialer import Dialer
from npufleet.transport.endpoint import Endpoint

__all__ = ["Dialer", "Endpoint", "Process", "Transport"]
