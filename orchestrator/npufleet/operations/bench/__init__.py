"""`bench`: a sweep of models x boards x backends x thread counts."""

from __future__ import annotations

import mimetypes
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any

from npufleet.board.target import Target
from npufleet.errors import UsageError
from npufleet.inventory import Board, Inventory
from npufleet.operations import parsers
from npufleet.operations.base import Batches, Operation
from npufleet.operations.bench.measure import measure_cells
from npufleet.operations.bench.request import BenchRequest, hashes_of, resumed
from npufleet.operations.bench.sweep import SweepRecorder
from npufleet.operations.model_options import (
    HookOptions,
    LockOptions,
    backend_names,
)
from npufleet.operations.options import option, several, switch
from npufleet.operations.parsers import PathLike
from npufleet.results.bench import BenchResult
from npufleet.results.document import Run
from npufleet.results.encoding import to_data
from npufleet.results.folder import RunFolder
from npufleet.results.recorder import Recorder
from npufleet.results.stored import read_run
from npufleet_agent import suffixes

_NOT_IN_PLAYBOOKS = ("cli", "python")


def _thread_counts(value: Any) -> tuple[int, ...]:
    return tuple(map(parsers.thread_count, parsers.ranges(value)))


def _celsius(value: Any) -> float:
    try:
        return parsers.positive(value)
    except ValueError:
        raise ValueError("It is the temperature to cool to, in degrees above 0.") from None


def _governor(value: Any) -> str:
    if not re.fullmatch(r"[\w-]+", parsers.text(value), re.ASCII):
        raise UsageError(f"{value!r} cannot name a governor", "The usual choice is performance.")
    return str(value)


class Bench(LockOptions, HookOptions, Operation[BenchResult]):
    """Measure every model x board x backend x thread count, and write a report.

    All boards work at once, each on one cell at a time. MODEL is a file or a release's name.
    """

    command_name, result_type, measures, has_cells = "bench", BenchResult, True, True

    models = several(parsers.paths, positional=True, metavar="MODEL...", holds="model", aliases=("model",))
    inputs = several(
        parsers.paths,
        "A photo or tensor, in place of noise.",
        metavar="PATH",
        flags=("--input",),
        holds="inputs",
        aliases=("input",),
    )
    backends = several(
        backend_names, "Such as npu,cpu (auto).", metavar="LIST", holds="list", key="backend", also="backend"
    )
    thread_counts = several(
        _thread_counts,
        "CPU thread counts, such as 1,4 (all cores).",
        metavar="LIST",
        holds="list",
        key="threads",
        also="threads",
    )
    runs = option(parsers.count, "Time exactly N inferences per cell.", metavar="N")
    min_runs = option(parsers.count, "Time at least N inferences (30).", metavar="N")
    min_time_s = option(parsers.wait_s, "Time each cell at least this long (2s).", metavar="DURATION")
    profile = switch("Add per-op times, from a separate pass.")
    cooldown_s = option(parsers.wait_s, "Rest before each cell.", metavar="DURATION")
    cool_to_c = option(_celsius, "Rest until the board is this cool.", metavar="CELSIUS")
    cores = option(
        lambda value: tuple(sorted(parsers.ranges(value))) or None,
        "Pin the runtime to these cores, such as 4-7.",
        metavar="LIST",
        holds="list",
    )
    governor = option(_governor, "Use this CPU governor, such as performance, then restore.", metavar="NAME")
    allow_unreachable = option(
        parsers.whole_number, "Pass with up to N boards absent.", metavar="N", interfaces=_NOT_IN_PLAYBOOKS
    )
    resume = option(
        parsers.path,
        "Measure only the cells that this sweep lacks.",
        metavar="RUN",
        interfaces=_NOT_IN_PLAYBOOKS,
    )
    # The command line fills this from its own --forks.
    forks = option(parsers.count, interfaces=["python"])

    @classmethod
    def relate(cls, given: Collection[str], spell: Callable[[str], str]) -> None:
        if "models" not in given and "resume" not in given:
            raise UsageError(
                "no model was given", f"Give {spell('models')}: a .tflite or .onnx file, or a release."
            )
        if "runs" in given and ("min_runs" in given or "min_time" in given):
            hint = f"Leave out {spell('min_runs')} and {spell('min_time')}, or {spell('runs')}."
            raise UsageError(f"{spell('runs')} is an exact count", hint)

    def prepare(self) -> None:
        given = {
            item.name: getattr(self, item.name) for item in fields(BenchRequest) if item.name in vars(self)
        }
        photos = [model for model in self.models if _is_input(model)]
        given |= {
            "models": tuple(_stored_path(model) for model in self.models if model not in photos),
            "inputs": tuple(map(_stored_path, (*photos, *self.inputs))),
            "threads": self.thread_counts,
            **to_data(
                {"source": self.source, "labels": self.labels, "hooks": self.hooks, "layout": self.layout}
            ),
        }
        self._request = BenchRequest(**given)
        self._earlier = read_run(self.resume) if self.resume else None
        if self._earlier:
            self._request, self._plan = resumed(self._earlier, self._request)
        else:
            self._plan = self._request.plan()

    def select(self, inventory: Inventory | None, boards: Sequence[Board]) -> Sequence[Board]:
        if self._earlier is None:
            names = tuple(board.name for board in boards)
            self._request = replace(self._request, boards=names, hashes=hashes_of(self._plan))
        chosen = [board for board in boards if board.name in self._request.boards]
        if self._earlier and not chosen:
            hint = f"It has: {', '.join(self._request.boards[:6])}. Give the same --inventory as then."
            raise UsageError(f"none of these boards is part of the sweep in {self._earlier.folder}", hint)
        return chosen

    def begin(self, targets: Sequence[Target], out: PathLike | None) -> SweepRecorder:
        earlier = self._earlier
        if earlier and out:
            raise UsageError("a resumed sweep stays in its folder", "Leave out --out.")
        folder = RunFolder(earlier.folder) if earlier else RunFolder.create(out, self.command_name)
        self._sweep = SweepRecorder(self._request, self._plan, folder, earlier.run if earlier else None)
        return self._sweep

    def batches(self, targets: Sequence[Target]) -> Batches:
        yield [target for target in targets if self._sweep.missing(target.name)]

    def width(self, forks: int, boards: int) -> int:
        """A sweep takes long and costs this computer little, so the usual bound does not hold it."""
        return self.forks or boards

    def on_board(self, target: Target, folder: RunFolder | None) -> Iterator[BenchResult]:
        plan = replace(self._plan, jobs=self._sweep.missing(target.name))
        return measure_cells(target, plan, folder, self.lock_timeout_s)

    def finish(self, recorder: Recorder[BenchResult]) -> Run[BenchResult]:
        return self._sweep.conclude(self.allow_unreachable or 0)


def _is_input(argument: PathLike) -> bool:
    """Photos and tensors may stand among the models. A kind of photo that we cannot read fails as one."""
    name = os.path.basename(argument)
    is_photo = (mimetypes.guess_type(name)[0] or "").startswith("image/")
    return is_photo or os.path.splitext(name)[1].lower() in suffixes.PHOTOS | suffixes.ARRAYS


def _stored_path(path: PathLike) -> str:
    """A model given as a Path is a file whatever its name, which its stored form must still show."""
    return path if isinstance(path, str) else os.path.join("" if os.path.dirname(path) else os.curdir, path)
