"""Commands, files and services on a board: `exec`, `copy` and `fetch`, and what playbook tasks add."""

from npufleet.operations.system.copy import Copy
from npufleet.operations.system.fetch import Fetch
from npufleet.operations.system.shell import Exec

__all__ = ["Copy", "Exec", "Fetch"]
