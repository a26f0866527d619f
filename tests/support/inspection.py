"""`deploy inspect` with no board, as records."""

from pathlib import Path

from npufleet.execution.executor import Executor
from npufleet.operations.inspect import Inspect


def inspect(model, targets=(), load=False, **options):
    """Most of the tests' graphs are only fit to be read, so loading is left out unless it is asked for."""
    return Executor().execute(Inspect(model=Path(model), targets=targets, load=load, **options))
