"""Releases across a fleet: pushes, gated rollouts, drift and rollbacks."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from npufleet.errors import UsageError
from npufleet.inference.gates import GateOptions
from npufleet.inference.request import (
    ModelOptions,
    PathLike,
    check_release_name,
)
from npufleet.operations.batches import Serial
from npufleet.operations.releases import store as releases
from npufleet.operations.releases.drift import with_drift
from npufleet.operations.releases.rollout import Push, Rollouts
from npufleet.results.document import Run
from npufleet.results.releases import PushResult, StatusResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Releases(Rollouts):
    def push(
        self,
        model: PathLike,
        *,
        name: str | None = None,
        check: bool = False,
        serial: Serial | None = None,
        verify: PathLike | Iterable[PathLike] | None = None,
        require: str | None = None,
        min_delegated: float | str | None = None,
        max_latency_ms: float | None = None,
        min_speedup: float | None = None,
        stop: str | None = None,
        start: str | None = None,
        health: str | None = None,
        health_timeout_s: float | None = None,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelOptions],
    ) -> Run[PushResult]:
        """Make a model file each board's current release of that name, by default the file's stem.

        `serial`, `verify`, a gate or an application command makes it a rollout, which undoes itself
        when a board fails. `check` only says what would change.
        """
        gates = GateOptions(
            require=require,
            min_delegated=min_delegated,
            max_latency_ms=max_latency_ms,
            min_speedup=min_speedup,
        )
        push = Push(
            model=model,
            name=name,
            serial=serial,
            verify=verify,
            gates=gates,
            stop=stop,
            start=start,
            health=health,
            health_timeout_s=health_timeout_s,
            lock_timeout_s=lock_timeout_s,
            options=options,
        )
        if push.is_rollout:
            return self._roll_out({board.name: push for board in self._boards}, check, out)
        request, work = push.request(), releases.check if check else releases.push
        return self._simply("push", PushResult, out, lambda target: work(target, request))

    def status(self, *, out: PathLike | None = None) -> Run[StatusResult]:
        """List each board's current releases, and say which boards have drifted from the rest."""
        recorder, targets = self._begin("status", StatusResult, out)
        self._fan_out(recorder, targets, releases.status)
        return recorder.finish(results=with_drift(recorder.results))

    def rollback(self, name: str, *, to: str | None = None, out: PathLike | None = None) -> Run[PushResult]:
        """Step back one release, or to the one whose model's SHA-256 starts with `to`."""
        check_release_name(name)
        if to is not None and not re.fullmatch(r"[0-9a-fA-F]{4,64}", to):
            raise UsageError(
                f"'{to}' is not a hash", "Give at least 4 digits of one that `deploy status` lists."
            )
        return self._simply(
            "rollback", PushResult, out, lambda target: releases.rollback(target, name, to and to.lower())
        )
