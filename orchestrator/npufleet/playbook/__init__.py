"""Playbooks in Ansible's format: read, checked as a whole, and then run on a fleet."""

from npufleet.playbook.listener import PlayListener, TaskLine
from npufleet.playbook.options import PlayOptions
from npufleet.playbook.run import run_playbook

__all__ = ["PlayListener", "PlayOptions", "TaskLine", "run_playbook"]
