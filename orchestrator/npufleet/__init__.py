"""Run TFLite and ONNX models on a fleet of i.MX and Genio boards.

Only the names in `__all__` are public. They load on first use, which keeps `deploy --help` quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from npufleet.version import __version__

if TYPE_CHECKING:
    from npufleet.errors import BoardError, DeployError, UnreachableError, UsageError
    from npufleet.events import Event
    from npufleet.fleet import Fleet
    from npufleet.inventory import Inventory
    from npufleet.results.document import Interrupted, Run
    from npufleet.results.findings import Finding
    from npufleet.results.records import Result

__all__ = [
    "BoardError",
    "DeployError",
    "Event",
    "Finding",
    "Fleet",
    "Interrupted",
    "Inventory",
    "Result",
    "Run",
    "UnreachableError",
    "UsageError",
    "__version__",
]

_HOMES = ("errors", "events", "results.findings", "results.records", "results.document", "inventory", "fleet")


def __getattr__(name: str) -> object:
    import importlib

    for home in _HOMES if name in __all__ else ():
        module = importlib.import_module(f"{__name__}.{home}")
        if hasattr(module, name):
            return getattr(module, name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
