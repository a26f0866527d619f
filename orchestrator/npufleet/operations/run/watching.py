"""The files that a run reads, and the wait for one of them to change."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

from npufleet.errors import UsageError
from npufleet.inference.inputs import find_inputs
from npufleet.inference.request import is_model_file
from npufleet.models.description.sidecar import find_sidecar, read_sidecar
from npufleet.operations.run.model import RunModel

# A file that has not changed for so long is taken as written whole.
_QUIET_S = 0.5
# Network drives and containers' mounts may send no events, so the files are also looked at this often.
_LOOK_MS = 1000

Stamps = dict[str, tuple[int, int, int]]


def stamps(operation: RunModel, own_folder: Path | None) -> Stamps:
    """The size, time and inode of each file that the run would read now, but for its own results."""
    found = {}
    for path in (*_model_files(operation), *_input_files(operation)):
        if not (own_folder and path.absolute().is_relative_to(own_folder.absolute())):
            with contextlib.suppress(OSError):
                status = path.stat()
                found[str(path)] = (status.st_size, status.st_mtime_ns, status.st_ino)
    return found


def wait_for_change(operation: RunModel, own_folder: Path | None, before: Stamps) -> Stamps:
    """Wait until the files differ from `before`, and have come to rest."""
    while True:
        _wait_for_event(before)
        now, earlier = stamps(operation, own_folder), before
        while now != earlier:
            time.sleep(_QUIET_S)
            earlier, now = now, stamps(operation, own_folder)
        if now != before:
            return now


def _wait_for_event(files: Stamps) -> None:
    import watchfiles

    folders = {os.path.dirname(os.path.abspath(path)) for path in files} or {"."}
    events = watchfiles.watch(
        *folders, watch_filter=None, recursive=False, rust_timeout=_LOOK_MS, yield_on_timeout=True
    )
    try:
        with contextlib.closing(events):
            next(events)
    except (OSError, RuntimeError):
        # A folder has gone, or the system has no more watches to give.
        time.sleep(_LOOK_MS / 1000)


def _model_files(operation: RunModel) -> list[Path]:
    named = (operation.model if is_model_file(operation.model) else None, operation.source)
    models = [Path(path) for path in named if path]
    for model in list(models):
        with contextlib.suppress(UsageError):
            sidecar = read_sidecar(model)
            models += filter(None, (sidecar.source, *sidecar.variants.values()))
    others = [Path(path) for path in (operation.labels, operation.hooks) if path]
    return [*models, *filter(None, map(find_sidecar, models)), *others]


def _input_files(operation: RunModel) -> list[Path]:
    paths = []
    for given in operation.inputs:
        with contextlib.suppress(UsageError):
            paths += [Path(item.path) for item in find_inputs([given], videos=True)[0]]
    return paths
