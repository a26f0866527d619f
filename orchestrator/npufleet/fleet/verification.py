"""Verifying a model across a fleet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from npufleet.fleet.core import FleetCore
from npufleet.inference.gates import GateOptions, Gates
from npufleet.inference.inputs import as_paths, find_inputs
from npufleet.inference.request import ModelOptions, PathLike, check_positive, model_request
from npufleet.results.document import Run
from npufleet.results.verification import VerifyResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Verification(FleetCore):
    def verify(
        self,
        model: PathLike,
        inputs: PathLike | Iterable[PathLike] = (),
        *,
        require: str | None = None,
        min_delegated: float | str | None = None,
        max_latency_ms: float | None = None,
        min_speedup: float | None = None,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[VerifyResult]:
        """Did the NPU run the model, is its answer right, and is it faster? Missing a gate fails a board."""
        from npufleet.operations.verify.model import verify

        limits = GateOptions(
            require=require,
            min_delegated=min_delegated,
            max_latency_ms=max_latency_ms,
            min_speedup=min_speedup,
        )
        gates = self._gates(limits)
        request = model_request(model, options)
        paths = as_paths(inputs)
        found, findings = find_inputs(paths) if paths else ([], [])
        recorder, targets = self._begin("verify", VerifyResult, out, keeps_files=True, findings=findings)
        self._fan_out(
            recorder,
            targets,
            lambda target: verify(
                target, request, found, gates[target.name], recorder.folder, lock_timeout_s
            ),
        )
        return recorder.finish()

    def verify_command(
        self,
        command: str,
        *,
        require: str | None = None,
        timeout_s: float | None = None,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
    ) -> Run[VerifyResult]:
        """Run a shell line once on each board, read the NPU's signal around it, and explain its log."""
        from npufleet.operations.verify.program import DURATION_S, verify_command

        gates = {name: Gates(it.require) for name, it in self._gates({"require": require}).items()}
        check_positive("the timeout", timeout_s)
        recorder, targets = self._begin("verify", VerifyResult, out, keeps_files=True)
        self._fan_out(
            recorder,
            targets,
            lambda target: verify_command(
                target, command, gates[target.name], timeout_s or DURATION_S, recorder.folder, lock_timeout_s
            ),
        )
        return recorder.finish()

    def _gates(self, limits: GateOptions) -> dict[str, Gates]:
        return {board.name: Gates.of(limits, self._target(board).settings) for board in self._boards}
