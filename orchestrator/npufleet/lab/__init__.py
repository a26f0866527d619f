"""Simulated boards, for the demo and the tests. Inference is real, and runs on this machine's CPU."""

from npufleet.lab.board import SimulatedBoard, build_board
from npufleet.lab.fixture import fixture_names
from npufleet.lab.lab import DEMO_BOARDS, Lab

__all__ = ["DEMO_BOARDS", "Lab", "SimulatedBoard", "build_board", "fixture_names"]
