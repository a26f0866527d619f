"""`push`: make a model a board's current release, at once or in a gated rollout."""

from __future__ import annotations

import getpass
import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.board.target import Target
from npufleet.errors import UsageError
from npufleet.inference.inputs import Input, find_inputs
from npufleet.inference.request import ModelRequest, check_release_name
from npufleet.inventory import Settings
from npufleet.operations import parsers
from npufleet.operations.base import Batches, Operation
from npufleet.operations.batches import batch_sizes, in_batches
from npufleet.operations.gates import GateOptions
from npufleet.operations.model_options import (
    BackendOptions,
    HookOptions,
    LockOptions,
)
from npufleet.operations.options import argument, option, switch
from npufleet.operations.parsers import PathLike
from npufleet.operations.releases import store
from npufleet.operations.releases.application import HEALTH_TIMEOUT_S, Application
from npufleet.operations.releases.rollout import Rollout
from npufleet.operations.releases.step import BoardPush
from npufleet.results.document import Run, now
from npufleet.results.findings import Finding
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.releases import Origin, PushResult


def release_name(value: Any) -> str:
    return check_release_name(parsers.text(value))


def _serial(value: Any) -> tuple[str, ...]:
    batch_sizes(parsers.words(value), 1)
    return parsers.words(value)


def _origin(model: PathLike, note: str | None) -> Origin:
    try:
        user = getpass.getuser()
    except (KeyError, OSError, ImportError):
        # A container may run under a number that has no name.
        user = None
    return Origin(file=os.path.abspath(model), user=user, host=socket.gethostname(), pushed=now(), note=note)


def _unused(settings: Settings) -> list[Finding]:
    """Warn of the inventory's variables that only a rollout applies."""
    lines = {"stop": settings.stop, "start": settings.start, "health": settings.health}
    names = ", ".join(f"deploy_{name}" for name, value in {**settings.gates, **lines}.items() if value)
    message = f"this push is not a rollout, so it does not use the inventory's {names}"
    hint = "Add --rollout to apply them; in a playbook, `rollout: true`."
    return [Finding("rollout-settings-unused", "warning", message, hint)] if names else []


class Push(GateOptions, LockOptions, BackendOptions, HookOptions, Operation[PushResult]):
    """Make MODEL each board's current release of its name. An unchanged file is not sent again.

    With --rollout, --serial, --verify, a gate or an application command it is a rollout: a failure on any
    board stops it, and every board that it switched gets back what it had.
    """

    command_name, result_type, changes_boards = "push", PushResult, True

    model = argument(parsers.path, holds="model")
    name = option(release_name, "The release's name (the file's stem).", metavar="NAME")
    note = option(parsers.optional_text, "A remark that `status` shows with the release.", metavar="TEXT")
    check = switch("Only say what would change.", interfaces=["cli", "python"])
    rollout = switch("Apply the inventory's gates and application commands.")
    serial = option(_serial, "Roll out in batches, such as 1,25%.", metavar="SIZES", holds="list")
    verify = option(
        parsers.paths,
        "Verify on each board before the switch.",
        metavar="INPUT",
        repeats=True,
        holds="inputs",
    )
    stop = option(
        parsers.optional_text,
        "Stops your application, which frees the NPU.",
        metavar="CMD",
    )
    start = option(parsers.optional_text, "Starts it again, on every outcome.", metavar="CMD")
    health = option(parsers.optional_text, "Must succeed after the switch.", metavar="CMD")
    health_timeout_s = option(parsers.duration_s, "How long to repeat it (30s).", metavar="DURATION")

    # In a playbook's rollout, each board may have options of its own.
    _by_board: Mapping[str, Push] = {}
    _in_rollout = False
    _rollout: Rollout | None = None
    _request: ModelRequest
    _inputs: list[Input]
    _origin: Origin

    @staticmethod
    def rollout_keys() -> list[str]:
        """List the options that make it a rollout."""
        return [
            "rollout",
            "serial",
            "verify",
            "stop",
            "start",
            "health",
            *(gate.key for gate in GateOptions.declared()),
        ]

    @property
    def is_rollout(self) -> bool:
        return not set(self.given).isdisjoint(self.rollout_keys())

    @property
    def indivisible(self) -> bool:
        """A rollout must be able to undo all that it did."""
        return self.is_rollout or self._in_rollout

    def check_alike(self, other: Push) -> None:
        if self.serial != other.serial:
            raise UsageError("a rollout has one `serial`, and the boards differ in it", "Give all the same.")

    def merged(self, by_board: Mapping[str, Push]) -> Push:
        for push in by_board.values():
            self.check_alike(push)
        self._by_board, self._in_rollout = by_board, any(push.is_rollout for push in by_board.values())
        return self

    def prepare(self) -> None:
        requests: dict[str, ModelRequest] = {}
        for push in dict.fromkeys(self._by_board.values() or [self]):
            if self.indivisible and push.name is None:
                hint = "Give the name of the release that your application opens."
                raise UsageError("a rollout needs --name", hint)
            # Boards that differ only in their commands or gates share one reading of the model.
            shared = (getattr(push, declared.name) for declared in BackendOptions.declared())
            key = repr([push.model, push.hooks, *shared])
            request = requests[key] = requests.get(key) or push.read_request(Path(push.model))
            push._request = replace(request, name=push.name or check_release_name(request.name))
            push._origin = _origin(push.model, push.note)
            push._inputs, findings = find_inputs(push.verify or ())
            push._request = replace(push._request, first_input=next(iter(push._inputs), None))
            self.findings = tuple(dict.fromkeys([*self.findings, *findings]))

    def check_settings(self, settings: Settings) -> None:
        if self.indivisible:
            self._board_push(settings)

    def leaves_files(self, settings: Settings) -> bool:
        return self.indivisible and not self.check and self._of(settings)._verifies(settings)

    def begin(self, targets: Sequence[Target], out: PathLike | None) -> Recorder[PushResult]:
        self._sizes = batch_sizes(self.serial, len(targets))
        if self.check or not self.indivisible:
            return super().begin(targets, out)
        pushes = {target: self._board_push(target.settings) for target in targets}
        self._rollout = Rollout(pushes, self.claim_folder(targets, out), self.findings)
        return self._rollout

    def batches(self, targets: Sequence[Target]) -> Batches:
        return self._rollout.batches(self._sizes) if self._rollout else super().batches(targets)

    def connect(self, target: Target) -> None:
        """A rollout's step connects by itself, as what it does about a lost link depends on its state."""
        if not self._rollout:
            target.connect()

    def on_board(self, target: Target, folder: RunFolder | None) -> PushResult:
        if self._rollout:
            return self._rollout.steps[target.name].work()
        push = self._of(target.settings)
        result = (
            store.check(target, push._request)
            if self.check
            else store.push(target, push._request, push._origin)
        )
        unused = () if self.indivisible else _unused(target.settings)
        return replace(result, findings=(*result.findings, *unused))

    def finish(self, recorder: Recorder[PushResult]) -> Run[PushResult]:
        if not (self.check and self.indivisible):
            return recorder.finish()
        batches = enumerate(in_batches(recorder.results, self._sizes), 1)
        return recorder.finish(results=[replace(result, batch=n) for n, batch in batches for result in batch])

    def _of(self, settings: Settings) -> Push:
        return self._by_board.get(settings.endpoint.name, self)

    def _verifies(self, settings: Settings) -> bool:
        return self.verify is not None or self.gates_for(settings).has_gates

    def _board_push(self, settings: Settings) -> BoardPush:
        """Join a board's options with its inventory variables. Raises UsageError."""
        push = self._of(settings)
        stop, start = push.stop or settings.stop, push.start or settings.start
        if stop and not start:
            message = f"{settings.endpoint.name}: the application would be stopped and never started"
            raise UsageError(message, "Add --start.")
        application = Application(
            stop, start, push.health or settings.health, push.health_timeout_s or HEALTH_TIMEOUT_S
        )
        inputs = push._inputs if push._verifies(settings) else None
        return BoardPush(
            push._request, inputs, push.gates_for(settings), application, push.lock_timeout_s, push._origin
        )
