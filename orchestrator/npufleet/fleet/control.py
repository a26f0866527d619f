"""Commands and files across a fleet."""

from __future__ import annotations

from npufleet.fleet.core import FleetCore


class Control(FleetCore):
    pass
