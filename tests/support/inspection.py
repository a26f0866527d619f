"""`deploy inspect` with no board, as records."""

from pathlib import Path

from npufleet.execution.executor import Executor
from npufleet.operations.inspect import Inspect


def inspect(model, targets=(), **options):
    return Executor().execute(Inspect(model=Path(model), targets=targets, **options))
