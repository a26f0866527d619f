"""Loads one model on a board, and says what became of it."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from npufleet.board.target import Target
from npufleet.errors import AgentError, BoardError
from npufleet.inference.choice import RefusedError
from npufleet.inference.compilation import NOTHING_COMPILED
from npufleet.inference.inputs import Input
from npufleet.inference.loaded_model import LoadedModel, Observations
from npufleet.inference.request import ModelRequest
from npufleet.operations.bisect.parts import CutModel
from npufleet.results import codes
from npufleet.results.bisection import LoadOutcome


@dataclass
class Attempt:
    """`runs` has the outputs of each inference. `outcome` is `right` until they have been judged."""

    observed: Observations = field(default_factory=Observations)
    outcome: LoadOutcome = "right"
    detail: str = ""
    runs: list[list[Any]] = field(default_factory=list)


def attempt(target: Target, request: ModelRequest, fed: Sequence[Any], runs: int) -> Attempt:
    """Raises BoardError for what is no fault of the model's, such as a lost link or a full disk."""
    made = Attempt()
    try:
        with LoadedModel.load(target, request, made.observed) as model:
            for _ in range(runs):
                made.runs.append(model.invoke(list(fed))[0])
    except RefusedError as refusal:
        left = any(
            finding.code == codes.NOTHING_DELEGATED or finding.message.endswith(NOTHING_COMPILED)
            for finding in refusal.refusals
        )
        made.outcome, made.detail = "left" if left else "refused", refusal.message
    except AgentError as fault:
        if fault.code not in ("crash", "hang", "runtime"):
            raise
        made.outcome, made.detail = "hang" if fault.code == "hang" else "crash", fault.message
    return made


def attempt_cut(target: Target, request: ModelRequest, cut: CutModel, runs: int) -> Attempt:
    """Like `attempt`. The cut's folder takes what is compiled, and the board keeps nothing of it."""
    file = cut.model.file
    folder: Path = file.path.parent
    # Noise, on which a model is otherwise warmed up, would be out of range for a tensor of indices.
    np.savez(folder / "inputs.npz", *cut.fed)
    first = Input(str(folder / "inputs.npz"), "inputs")
    digests = {file.sha256}
    try:
        made = attempt(
            target,
            replace(request, model=cut.model, first_input=first, scratch=folder, hooks=None),
            cut.fed,
            runs,
        )
        digests.update([made.observed.candidate.model.file.sha256] if made.observed.candidate else ())
    finally:
        if target.agent.connected:
            with contextlib.suppress(BoardError):
                target.agent.call("store.discard", digests=sorted(digests))
    if made.observed.candidate is None:
        logs = sorted(folder.glob("*/compiler.log"))
        made.observed.log = "".join(log.read_text(encoding="utf-8") for log in logs)
    return made
