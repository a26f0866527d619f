"""Playbooks in Ansible's format: read, checked as a whole, and then run on a fleet."""

from npufleet.playbook.audience import Audience, Line
from npufleet.playbook.performance import perform
from npufleet.playbook.structure import Options

__all__ = ["Audience", "Line", "Options", "perform"]
