"""What the user's application imports on the board, as `npufleet_board`. Its public names are promised."""

from __future__ import annotations

import contextlib
import os
import threading
import warnings
from typing import TYPE_CHECKING, Any, Iterator

from npufleet_agent.calls import Failure, as_failure
from npufleet_agent.loaded_release import LoadedRelease
from npufleet_agent.session import Session
from npufleet_agent.store import environment
from npufleet_agent.store.history import current_release
from npufleet_agent.telemetry import turn_off_telemetry
from npufleet_agent.vision import InputError, Processor, Sample
from npufleet_agent.vision.arrays import fit_arrays
from npufleet_agent.vision.photos import frame_photo
from npufleet_agent.worker.outputs import odd_outputs

if TYPE_CHECKING:
    from npufleet_agent.runtimes.base import Arrays

# This file is <deploy_dir>/library.pyz/npufleet_agent/library.py.
_ARCHIVE = os.path.abspath(os.path.join(__spec__.origin or "", "..", ".."))


class Error(Exception):
    """A release cannot be loaded, or an input cannot be run. The text says why, and what to do."""

    __module__ = "npufleet_board"


def load(name: str) -> BoardModel:
    """Load the current release of that name on the backend that it was pushed for, or raise Error."""
    turn_off_telemetry()
    return BoardModel(Session(os.path.dirname(_ARCHIVE), _ARCHIVE), name)


class BoardModel:
    """A loaded release. Threads may share it: their calls take turns."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._name = session, name
        self._turn, self._refreshing = threading.Lock(), threading.Lock()
        self._refused: tuple[str, int] | None = None
        self._release = self._load()

    def predict(self, frame: Any) -> dict[str, Any]:
        """Give the decoded answer for a path, a PIL image, a uint8 RGB array, or the model's tensors."""
        with self._turn, _as_error():
            runner = self._release.runner
            sample = self._sample(runner.processor, frame)
            prepared = runner.processor.prepare(sample)
            decoded = runner.processor.decode(prepared, self._outputs(prepared.tensors))
        return {"input": sample.name, "status": "ok", "error": None, "picture": None, **decoded}

    def invoke(self, *tensors: Any) -> Arrays:
        """Run an array for each input, and give the dequantized outputs. Floats are quantized."""
        with self._turn, _as_error():
            runner = self._release.runner
            given = fit_arrays(
                tensors[0] if len(tensors) == 1 else tensors, "invoke", runner.layout["inputs"]
            )
            return list(runner.processor.dequantized(self._outputs(list(given))).values())

    def refresh(self) -> bool:
        """Load the release that is current now, if it is another, and say whether it was.

        If that fails, Error is raised once for that release, and the loaded one goes on answering.
        """
        with self._refreshing:
            current = current_release(self._session, self._name)
            if current is None or current == self._release.id or self._state_of(current) == self._refused:
                return False
            try:
                release = self._load()
            except Error:
                self._refused = self._state_of(current)
                raise
            with self._turn:
                self._release, self._refused = release, None
            return True

    def _state_of(self, release: str) -> tuple[str, int]:
        """A push that mends a release changes its folder, which earns it another try."""
        try:
            return release, os.stat(self._session.path("releases", release)).st_mtime_ns
        except OSError:
            return release, 0

    def _load(self) -> LoadedRelease:
        with _as_error():
            release = LoadedRelease(self._session, self._name)
            self._require_accelerator(release)
            if release.runner.processor.hooks:
                release.runner.processor.hooks.load()
            if release.runner.layout.get("stateful"):
                release.runner.forget_state(release.runner.first_inputs)
        # An older deploy's release has no env.sh, and the application's next start will look for one.
        if not os.path.exists(environment.script_path(self._session, release.id)):
            with contextlib.suppress(OSError):
                environment.write_script(self._session, release.id, release.manifest)
        return release

    def _require_accelerator(self, release: LoadedRelease) -> None:
        backend = release.plan["backend"]
        if release.plan["accelerator"] == "cpu" or release.partitions:
            return
        if release.partitions == 0:
            raise Failure(
                f"{backend} took no part of '{self._name}', so it would run on the CPU",
                "`deploy verify` shows why. To run it on the CPU, push it with --backend cpu.",
            )
        message = f"the runtime does not say what {backend} took of '{self._name}': it may run on the CPU"
        warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _sample(self, processor: Processor, frame: Any) -> Sample:
        if isinstance(frame, (str, os.PathLike)):
            with open(frame, "rb") as file:
                return processor.read(file.read(), os.fspath(frame))
        if (
            processor.takes_photos
            and not isinstance(frame, (list, tuple, dict))
            and getattr(frame, "ndim", 3) < 4
        ):
            return Sample("frame", photo=frame_photo(frame))
        return Sample("frame", arrays=fit_arrays(frame, "frame", self._release.runner.layout["inputs"]))

    def _outputs(self, tensors: Arrays) -> Arrays:
        runner = self._release.runner
        runner.enter("inference")
        outputs, _ = runner.invoke(tensors)
        for odd in odd_outputs(runner.layout, outputs):
            if odd["kind"] != "huge":
                message = f"the output '{odd['name']}' of '{self._name}' has {odd['kind']} values"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
        return outputs


@contextlib.contextmanager
def _as_error() -> Iterator[None]:
    try:
        yield
    except (Failure, InputError, OSError, ImportError) as fault:
        known = fault if isinstance(fault, InputError) else as_failure(fault)
        raise Error("\n".join(filter(None, [known.message, known.hint]))) from None
