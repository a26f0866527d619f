"""Accuracy across a fleet."""

from __future__ import annotations

from npufleet.fleet.core import FleetCore


class Evaluation(FleetCore):
    pass
