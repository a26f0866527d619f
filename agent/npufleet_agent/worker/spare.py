"""A worker that starts before the host knows its backend, and meanwhile imports what every backend needs."""

from __future__ import annotations

import contextlib
import importlib
import os

from npufleet_agent.calls import call
from npufleet_agent.worker.runner import Runner


@call
def import_ahead(runner: Runner) -> None:
    """No runtime is among these, since one may read its variables as it is imported."""
    for name in ("npufleet_agent.worker.inference", "npufleet_agent.runtimes.base"):
        importlib.import_module(name)
    with contextlib.suppress(ImportError):
        importlib.import_module("PIL.Image").preinit()


@call
def adopt(runner: Runner, env: dict[str, str]) -> None:
    """Set the variables of the backend that it will run."""
    os.environ.update(env)
