"""Fleet: the whole Python API."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, BinaryIO, TypedDict, TypeVar

from npufleet.errors import UsageError
from npufleet.events import Listener
from npufleet.execution.connections import Connections
from npufleet.execution.executor import Executor
from npufleet.execution.login_options import LoginOptions
from npufleet.execution.resident_model import ResidentModel
from npufleet.inventory import Inventory
from npufleet.operations.base import Operation
from npufleet.operations.batches import Serial
from npufleet.operations.bench import Bench
from npufleet.operations.bisect import Bisect
from npufleet.operations.boards import ForgetKey, ListBoards, Ping, ReadFacts
from npufleet.operations.convert import Convert
from npufleet.operations.doctor import Doctor
from npufleet.operations.evaluate import Evaluate
from npufleet.operations.inspect import Inspect
from npufleet.operations.parsers import PathLike
from npufleet.operations.pipeline import TracePipeline
from npufleet.operations.releases import ListReleases, Push, Remove, Rollback, Sync
from npufleet.operations.run import RunModel
from npufleet.operations.run.resident import LoadModel
from npufleet.operations.system import Copy, Exec, Fetch
from npufleet.operations.verify import Verify
from npufleet.results.bench import BenchResult
from npufleet.results.bisection import BisectResult
from npufleet.results.boards import BoardEntry, ChangeResult, FactsResult, PingResult
from npufleet.results.control import ExecResult, TransferResult
from npufleet.results.conversion import ConvertResult
from npufleet.results.diagnosis import DoctorResult
from npufleet.results.document import Run
from npufleet.results.evaluation import EvalResult
from npufleet.results.inspection import InspectResult
from npufleet.results.pipeline import PipelineResult
from npufleet.results.play import PlayResult
from npufleet.results.records import ModelResult, Result
from npufleet.results.releases import PushResult, RemoveResult, StatusResult, SyncResult
from npufleet.results.verification import VerifyResult

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

R = TypeVar("R", bound=Result)
Paths = PathLike | Iterable[PathLike]


class ReadingKeywords(TypedDict, total=False):
    """The keywords of every method that takes a model. None means the default."""

    source: PathLike | None
    labels: PathLike | None
    # The keys of the YAML file beside a model, which these override.
    layout: Mapping[str, Any] | None
    conf: float | None
    iou: float | None
    timeout_s: float | None
    force: bool
    compiler_args: str | Sequence[str] | None


class ModelKeywords(ReadingKeywords, total=False):
    backend: str | None
    threads: int | None


class EvalKeywords(ReadingKeywords, total=False):
    backend: str | Iterable[str] | None
    threads: int | None


class BenchKeywords(ReadingKeywords, total=False):
    backend: str | Iterable[str] | None
    threads: int | str | Iterable[int] | None


class Fleet:
    """Some boards of an inventory, and everything that deploy can do with them.

        with Fleet("inventory.yml", "imx") as fleet:
            run = fleet.run("model.tflite", ["bus.jpg"])

    Each method works on all the boards at once, and returns a Run with each board's result. A board's
    failure is in its result; only a UsageError is raised, and then no board has been changed.
    """

    def __init__(
        self,
        inventory: Inventory | PathLike | None = None,
        boards: str | Sequence[str] = "all",
        *,
        become: bool = False,
        password: str | None = None,
        become_password: str | None = None,
        forks: int = 32,
        on_event: Listener | None = None,
        ask: Callable[[str], str] | None = None,
        tags: Mapping[str, str | int] | None = None,
    ) -> None:
        """`boards` holds Ansible patterns. `forks` bounds the boards worked on at once.

        `on_event` hears of progress, from many threads. `ask` answers an inventory's prompts. Inside a
        `with` block connections stay open between operations; outside, each closes its own.
        `tags` are stored with every run.
        """
        options = LoginOptions(boards=boards, become=become, forks=forks)
        if not isinstance(inventory, Inventory | str | os.PathLike | None):
            raise UsageError(f"inventory is {inventory!r}", "Give a path, or Inventory.from_mapping(data).")
        if not isinstance(inventory, Inventory):
            inventory = Inventory.load() if inventory is None else Inventory.load(os.fspath(inventory))
        if not isinstance(tags, Mapping | None):
            raise UsageError(f"tags is {tags!r}", 'Give a mapping, such as {"build": 412}.')
        self._tags = {str(key): str(value) for key, value in (tags or {}).items()}
        self.inventory, self._patterns = inventory, options.boards
        self._boards, self._become = inventory.select(*options.boards), options.become
        self._connections = Connections(
            listener=on_event or (lambda event: None),
            password=password,
            become_password=become_password,
            ask=ask,
            forks=options.forks,
        )

    def __enter__(self) -> Self:
        self._connections.keep_open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._connections.keep_open = False
        self.close()

    def close(self) -> None:
        """Close every connection. The fleet can still be used."""
        self._connections.close()

    # Boards

    def boards(self, *, out: PathLike | None = None) -> Run[BoardEntry]:
        """List the boards as the inventory has them, with secrets hidden. No board is contacted."""
        return self._execute(ListBoards, locals())

    def ping(self, *, out: PathLike | None = None) -> Run[PingResult]:
        """Log in to each board and start the agent."""
        return self._execute(Ping, locals())

    def facts(self, *, out: PathLike | None = None) -> Run[FactsResult]:
        """Describe each board: its SoC, BSP, runtimes and backends."""
        return self._execute(ReadFacts, locals())

    def forget_key(self, *, out: PathLike | None = None) -> Run[ChangeResult]:
        """Accept the host key that each board shows next, as after a reflash."""
        return self._execute(ForgetKey, locals())

    def doctor(
        self, *, bundle: PathLike | bool = False, timeout_s: float | None = None, out: PathLike | None = None
    ) -> Run[DoctorResult]:
        """Check each board from the connection up, and run a built-in model on it.

        `bundle` is where to write an archive for support; True puts it in the run's folder.
        """
        return self._execute(Doctor, locals())

    @staticmethod
    def explain_log(log: PathLike | BinaryIO, *, out: PathLike | None = None) -> Run[DoctorResult]:
        """Explain the known lines of a runtime's log. It needs no board and no inventory."""
        return Executor().execute(Doctor(log=log), out)

    # Models

    def inspect(
        self, model: PathLike, *, out: PathLike | None = None, **options: Unpack[ModelKeywords]
    ) -> Run[InspectResult]:
        """Check a model file or a release against each board's facts. An error finding fails the board."""
        return self._execute(Inspect, locals())

    def convert(
        self,
        model: PathLike,
        output: PathLike,
        *,
        calibrate: Paths = (),
        targets: str | Iterable[str] = (),
        cut_at: str | Iterable[str] = (),
        per_tensor: bool = False,
        out: PathLike | None = None,
        **options: Unpack[ReadingKeywords],
    ) -> Run[ConvertResult]:
        """Make a file that the boards' NPUs take, and compare its answers with the model's.

        `targets` names SoCs in place of the boards, which are then not contacted. The first result, whose
        `board` is None, is the conversion's. A board has one only if it could not be asked.
        """
        return self._execute(Convert, locals())

    def run(
        self,
        model: PathLike,
        inputs: Paths = (),
        *,
        runs: int | None = None,
        raw: bool = False,
        carry_state: bool = False,
        hooks: PathLike | None = None,
        every: int | None = None,
        frames: int | None = None,
        camera: str | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelKeywords],
    ) -> Run[ModelResult]:
        """Run a model file or a release on photos, tensors or videos. No release changes.

        `runs` sets the timed invokes per input. `raw` also saves the output tensors. `carry_state` takes
        the inputs as one sequence. `every` and `frames` choose among the frames of a video, or of `camera`,
        a device on the board.
        """
        return self._execute(RunModel, locals())

    def load(
        self,
        model: PathLike,
        *,
        carry_state: bool = False,
        hooks: PathLike | None = None,
        **options: Unpack[ModelKeywords],
    ) -> ResidentModel:
        """Keep a model file or a release loaded on the boards, for the length of a `with` block.

        with fleet.load("model.tflite") as model:
            run = model.run(frame)
            outputs = model.invoke(tensor)
        """
        operation = LoadModel(**_keywords(locals()))
        return ResidentModel(self._executor(), operation)

    def verify(
        self,
        model: PathLike,
        inputs: Paths = (),
        *,
        require: str | None = None,
        min_delegated: float | str | None = None,
        max_latency_ms: float | None = None,
        min_speedup: float | None = None,
        lock_timeout_s: float | None = None,
        hooks: PathLike | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelKeywords],
    ) -> Run[VerifyResult]:
        """Did the NPU run the model, is its answer right, and is it faster? Missing a gate fails a board."""
        return self._execute(Verify, locals())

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
        return self._execute(Verify, locals())

    def bisect(
        self,
        model: PathLike,
        input: PathLike | None = None,
        *,
        layers: bool = False,
        hooks: PathLike | None = None,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelKeywords],
    ) -> Run[BisectResult]:
        """Find the op at which a backend goes wrong, crashes, hangs or refuses. A fault fails the board."""
        return self._execute(Bisect, locals())

    def bench(
        self,
        models: Paths = (),
        inputs: Paths = (),
        *,
        backends: str | Iterable[str] = (),
        thread_counts: Iterable[int] = (),
        runs: int | None = None,
        min_runs: int | None = None,
        min_time_s: float | None = None,
        profile: bool = False,
        cooldown_s: float | None = None,
        cool_to_c: float | None = None,
        cores: Iterable[int] | None = None,
        governor: str | None = None,
        lock_timeout_s: float | None = None,
        allow_unreachable: int = 0,
        forks: int | None = None,
        resume: PathLike | None = None,
        hooks: PathLike | None = None,
        out: PathLike | None = None,
        **options: Unpack[BenchKeywords],
    ) -> Run[BenchResult]:
        """Measure models x boards x backends x thread counts: all boards at once, one cell at a time on each.

        `backend` and `threads` are the same as `backends` and `thread_counts`. `resume` names an earlier
        sweep's folder, and measures only the cells that it lacks. `forks` bounds the boards at work, which
        the fleet's own bound does not.
        """
        return self._execute(Bench, locals())

    def eval(
        self,
        model: PathLike,
        dataset: PathLike,
        *,
        backends: Sequence[str] = (),
        images: PathLike | None = None,
        limit: int | None = None,
        cpu: bool = True,
        min_map: float | None = None,
        min_top1: float | None = None,
        max_drop: float | None = None,
        lock_timeout_s: float | None = None,
        hooks: PathLike | None = None,
        out: PathLike | None = None,
        **options: Unpack[EvalKeywords],
    ) -> Run[EvalResult]:
        """Score a model on a dataset: one result for each board and backend. Missing a limit fails it.

        `cpu=False` leaves out the pass on the board's CPU. `limit` takes that many photos, evenly spread.
        """
        return self._execute(Evaluate, locals())

    def pipeline(
        self,
        model: PathLike | None = None,
        *,
        launch: str | None = None,
        video: PathLike | None = None,
        camera: str | None = None,
        duration_s: float | None = None,
        print_only: bool = False,
        lock_timeout_s: float | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelKeywords],
    ) -> Run[PipelineResult]:
        """Trace the NNStreamer pipeline that is built for a model, or the one that `launch` describes.

        `video` is a file on this computer and `camera` a device on the board; else frames are made up.
        With `print_only` each result has its `command`, and nothing runs.
        """
        return self._execute(TracePipeline, locals())

    # Releases

    def push(
        self,
        model: PathLike,
        *,
        name: str | None = None,
        note: str | None = None,
        check: bool = False,
        rollout: bool = False,
        serial: Serial | None = None,
        verify: Paths | None = None,
        require: str | None = None,
        min_delegated: float | str | None = None,
        max_latency_ms: float | None = None,
        min_speedup: float | None = None,
        stop: str | None = None,
        start: str | None = None,
        health: str | None = None,
        health_timeout_s: float | None = None,
        lock_timeout_s: float | None = None,
        hooks: PathLike | None = None,
        out: PathLike | None = None,
        **options: Unpack[ModelKeywords],
    ) -> Run[PushResult]:
        """Make a model file each board's current release of that name, by default the file's stem.

        `rollout`, `serial`, `verify`, a gate or an application command makes it a rollout, which undoes
        itself when a board fails. `check` only says what would change.
        """
        return self._execute(Push, locals())

    def status(self, *, out: PathLike | None = None) -> Run[StatusResult]:
        """List each board's current releases, and say which boards have drifted from the rest."""
        return self._execute(ListReleases, locals())

    def rollback(self, name: str, *, to: str | None = None, out: PathLike | None = None) -> Run[PushResult]:
        """Step back one release, or to the one whose model's SHA-256 starts with `to`."""
        return self._execute(Rollback, locals())

    def remove(self, name: str, *, check: bool = False, out: PathLike | None = None) -> Run[RemoveResult]:
        """Remove a release, and those before it. A board without it is unchanged."""
        return self._execute(Remove, locals())

    def sync(
        self,
        *,
        peers: str | Iterable[str] = (),
        check: bool = False,
        force: bool = False,
        out: PathLike | None = None,
    ) -> Run[SyncResult]:
        """Give each board the releases that most of the inventory's other boards with its SoC have.

        `peers` holds patterns that narrow those others. There is a result for each board and release.
        """
        return self._execute(Sync, locals())

    # Fleet control

    def exec(
        self, command: str | Sequence[str], *, timeout_s: float | None = None, out: PathLike | None = None
    ) -> Run[ExecResult]:
        """Run a line for the board's shell, or a list of a program and its arguments. It gets no input."""
        return self._execute(Exec, locals())

    def copy(
        self,
        src: PathLike,
        dest: str,
        *,
        mode: str | None = None,
        check: bool = False,
        out: PathLike | None = None,
    ) -> Run[TransferResult]:
        """Copy a file or a folder to each board; with a final slash, only the folder's contents.

        Only files that differ are sent, and each appears whole. `check` changes nothing.
        """
        return self._execute(Copy, locals())

    def fetch(self, src: str, dest: PathLike, *, out: PathLike | None = None) -> Run[TransferResult]:
        """Copy a file or a folder from each board into `dest`/BOARD; with a final slash, its contents."""
        return self._execute(Fetch, locals())

    def play(
        self,
        playbook: PathLike,
        *,
        extra_vars: Mapping[str, Any] | str | Iterable[str] = (),
        limit: str | Iterable[str] = (),
        tags: str | Iterable[str] = (),
        skip_tags: str | Iterable[str] = (),
        check: bool = False,
        syntax_check: bool = False,
        out: PathLike | None = None,
    ) -> Run[PlayResult]:
        """Run a playbook. Each play names its boards; the fleet's own boards and `limit` narrow them.

        `extra_vars` is a mapping, or texts as `-e` takes them. Nothing is printed.
        """
        keywords = _keywords(locals())
        from npufleet.playbook import PlayOptions, run_playbook

        # A play may name localhost, which `all` would leave out.
        boards = () if self._patterns == ("all",) else self._patterns
        return run_playbook(self._executor(), PlayOptions(**keywords, boards=boards), out)

    def _execute(self, operation: type[Operation[R]], arguments: Mapping[str, Any]) -> Run[R]:
        return self._executor().execute(operation(**_keywords(arguments)), arguments["out"])

    def _executor(self) -> Executor:
        if self._connections.aborted:
            # Threads that outlive a Ctrl-C keep the dead ones, so they cannot go on with their work.
            self._connections = replace(self._connections)
        return Executor(self.inventory, self._boards, self._connections, self._become, tags=self._tags)


def _keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a method's own arguments into an operation's keywords, so that no method lists them twice."""
    named = {name: value for name, value in arguments.items() if name not in ("self", "out", "options")}
    return {**named, **arguments.get("options", {})}
