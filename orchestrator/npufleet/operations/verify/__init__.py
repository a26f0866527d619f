"""`verify`: did the NPU run it, is the answer right, and is it faster?"""

from __future__ import annotations

from collections.abc import Callable, Collection

from npufleet.board.target import Target
from npufleet.errors import UsageError
from npufleet.inference.first_input import for_inputs
from npufleet.inference.inputs import find_inputs
from npufleet.inventory import Settings
from npufleet.operations import parsers
from npufleet.operations.base import Operation
from npufleet.operations.gates import GateOptions
from npufleet.operations.model_options import (
    BackendOptions,
    HookOptions,
    LockOptions,
)
from npufleet.operations.options import option, several
from npufleet.operations.verify.program import DURATION_S, verify_program
from npufleet.operations.verify.source import SourceChecks
from npufleet.results.folder import RunFolder
from npufleet.results.verification import VerifyResult

_WITH_COMMAND = ("command", "require", "timeout", "lock_timeout")


class Verify(GateOptions, LockOptions, BackendOptions, HookOptions, Operation[VerifyResult]):
    """Did the NPU run MODEL, is its answer right, and is it faster than the CPU?

    Exits 1 where the NPU was wanted and not used, or on a wrong answer. With no INPUT it uses a photo of a
    coffee cup (Rachel Michetti, CC0).
    """

    command_name, result_type, measures = "verify", VerifyResult, True

    model = option(parsers.path, positional=True, holds="model")
    inputs = several(parsers.paths, positional=True, holds="inputs", aliases=("input",))
    command = option(
        parsers.text,
        "Verify your own program instead. It is stopped at --timeout (1m).",
        metavar="CMD",
    )

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        if ("model" in given) == ("command" in given):
            raise UsageError(
                f"`verify` takes either {spell('model')} or {spell('command')}", "Give one of the two."
            )
        if "command" in given and (idle := [key for key in given if key not in _WITH_COMMAND]):
            hint = f"With {spell('command')}, only {spell('require')} and the timeouts apply."
            raise UsageError(f"{spell(idle[0])} needs a model", hint)

    def prepare(self) -> None:
        request = None if self.model is None else self.read_request(self.model)
        self._inputs, self.findings = find_inputs(self.inputs)
        self._sources = SourceChecks()
        self._request = request and for_inputs(request, self._inputs)

    def check_settings(self, settings: Settings) -> None:
        self.gates_for(settings)

    def on_board(self, target: Target, folder: RunFolder | None) -> VerifyResult:
        gates = self.gates_for(target.settings)
        if self._request is None:
            timeout_s, only_npu = self.timeout_s or DURATION_S, GateOptions(require=gates.require)
            return verify_program(
                target, self.command or "", only_npu, timeout_s, folder, self.lock_timeout_s
            )
        # It brings numpy and Pillow, which a playbook that verifies nothing should not wait for.
        from npufleet.operations.verify.model import verify_model

        return verify_model(
            target, self._request, self._inputs, gates, folder, self.lock_timeout_s, sources=self._sources
        )
