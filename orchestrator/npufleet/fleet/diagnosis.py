"""Diagnosing boards, and tracing their pipelines."""

from __future__ import annotations

from npufleet.fleet.core import FleetCore


class Diagnosis(FleetCore):
    pass
