"""Checking a model against a fleet's facts."""

from __future__ import annotations

from npufleet.fleet.core import FleetCore


class Inspection(FleetCore):
    pass
