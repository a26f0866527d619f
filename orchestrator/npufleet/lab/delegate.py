"""Builds delegate.c, and writes the settings that tell it whom to imitate and how to behave."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml

from npufleet.errors import DeployError, UsageError, suggestion

_HERE = Path(__file__).parent
_PHASES = (None, "create", "prepare", "invoke")
_CHOICES: Mapping[str, tuple[str | None, ...]] = {
    "fail": (*_PHASES, "cache"),
    "segfault": _PHASES,
    "hang": _PHASES,
    "output": ("right", "zero", "garbage", "zero_scores", "stale"),
    "counter": ("own", "none", "gpu"),
}

Phase = Literal["create", "prepare", "invoke"]


class NoDelegateError(DeployError):
    """The simulated delegate cannot be built on this machine."""


@dataclass(frozen=True)
class Personality:
    """A vendor's delegate as seen from outside. In a line, {option.KEY} is that option's value."""

    name: str
    # The C file that it is built from.
    source: str = "delegate.c"
    # The custom op that the vendor's compiler writes, and whether it takes nothing else.
    compiled_op: str | None = None
    compiled_only: bool = False
    # The defaults of the options that lines mention.
    options: Mapping[str, object] = field(default_factory=dict)
    load_lines: Sequence[str] = ()
    # {0} is the refused op's code.
    fallback_line: str | None = None
    # {0} nodes taken of {1}, in {2} partitions.
    partition_line: str | None = None
    # Printed at the first invoke, and repeated to flood the log.
    noise_lines: Sequence[str] = ()
    invoke_failure_line: str | None = None
    cache_failure_line: str | None = None
    # Goes to stdout after each partition's job, if the option `cycle_switch` is true. {0} is the count.
    cycle_line: str | None = None
    cycle_switch: str | None = None
    # Lines of /proc/interrupts. One of them rises by one with each partition's job.
    interrupt: str | None = None
    gpu_interrupt: str | None = None
    # Names of environment variables.
    gpu_variable: str | None = None
    cache_variable: str | None = None
    cache_folder_variable: str | None = None


@dataclass(frozen=True)
class Distortion:
    """A systematic error in the tensor of that index, which must be 8-bit, float32 or int64.

    Along `axis`, each row in `rows` becomes the row that it maps to, times `gain` plus `offset`.
    """

    tensor: int
    axis: int = 0
    rows: Mapping[int, int] = field(default_factory=dict)
    gain: float = 1
    offset: float = 0
    # The two largest values change places.
    swap_best: bool = False


@dataclass(frozen=True)
class OpFault:
    """A fault of the op that makes the tensor named `output`, so it follows that op into any cut.

    A `wrong` op gives the real value 0 in the upper half of its last axis. The lab's compilers follow
    `wrong` and `refused`, and only without `fused_with`.
    """

    output: str
    kind: Literal["wrong", "crash", "hang", "refused"] = "wrong"
    # It strikes only if the op reads this tensor, and the tensor stays inside the partition.
    fused_with: str = ""


@dataclass(frozen=True)
class Behaviour:
    """What the delegate does. The defaults are those of a healthy one."""

    take_nothing: bool = False
    # Builtin op names or codes. Custom ops are always refused, but for the compiler's own.
    refuse_ops: Sequence[str | int] = ()
    refuse_nodes: Sequence[int] = ()
    # "cache" fails the first invoke, and only while the graph cache is on.
    fail: Phase | Literal["cache"] | None = None
    segfault: Phase | None = None
    hang: Phase | None = None
    # Zero is the real value 0. "zero_scores" clears a [1, rows, anchors] output from row 4 on.
    # "stale" computes nothing, so the outputs stay as they were.
    output: Literal["right", "zero", "garbage", "zero_scores", "stale"] = "right"
    # The row at which "zero_scores" stops, so as to spare mask coefficients or keypoints.
    score_rows_end: int | None = None
    distort: Distortion | None = None
    op_faults: Sequence[OpFault] = ()
    # `output`, `distort` and wrong ops spare so many invokes, and then strike each whose number is a
    # multiple of `wrong_every`.
    wrong_after: int = 0
    wrong_every: int = 1
    # The share of each convolution's quantized values that move by one step, as another rounding would.
    drift: float = 0
    drift_seed: int = 0
    counter: Literal["own", "none", "gpu"] = "own"
    # Extra time. The first invoke's is skipped when the graph cache holds the model.
    first_invoke_ms: float = 0
    invoke_ms: float = 0
    # How much noise each invoke prints.
    flood_bytes: int = 0
    # Further lines to print at load.
    log: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.wrong_every < 1:
            raise UsageError(f"wrong_every cannot be {self.wrong_every}", "Use 1 or more.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                known = ", ".join(filter(None, choices))
                raise UsageError(f"{name} cannot be {getattr(self, name)!r}", f"Use one of: {known}.")


def personality(name: str, **changes: Any) -> Personality:
    known = yaml.safe_load((_HERE / "personalities.yml").read_text(encoding="utf-8"))
    if name not in known:
        raise UsageError(f"the lab has no delegate personality '{name}'", suggestion(name, known))
    return Personality(**{**known[name], **changes})


def settings_text(vendor: Personality, behaviour: Behaviour) -> str:
    settings = {**asdict(vendor), **asdict(behaviour)}
    settings.update({f"option.{key}": value for key, value in settings.pop("options").items()})
    if distortion := settings.pop("distort"):
        distortion["rows"] = [f"{row} {source}" for row, source in distortion["rows"].items()]
        settings.update({f"distort.{key}": value for key, value in distortion.items()})
    for fault in settings.pop("op_faults"):
        settings.setdefault(f"op.{fault['kind']}", []).append(f"{fault['output']}\t{fault['fused_with']}")
    custom_op = 32
    settings["refuse_ops"] = [custom_op, *map(_op_code, behaviour.refuse_ops)]
    settings["take_nothing"] = int(behaviour.take_nothing)
    lines = []
    for key, value in settings.items():
        values = value if isinstance(value, list | tuple | range | set) else [value]
        lines += [f"{key}={line}\n" for item in values if item is not None for line in str(item).splitlines()]
    return "".join(lines)


def _op_code(op: str | int) -> int:
    if isinstance(op, int):
        return op
    from tflite.BuiltinOperator import BuiltinOperator

    codes: dict[str, int] = {name: code for name, code in vars(BuiltinOperator).items() if name.isupper()}
    if op not in codes:
        raise UsageError(f"TFLite has no op '{op}'", suggestion(op, codes))
    return codes[op]


def library_bytes(source: str = "delegate.c") -> bytes:
    """The delegate as a shared library, built once per process with $CC or the system's compiler."""
    named = shlex.split(os.environ.get("CC", ""))
    for program in named[:1] or ["cc", "gcc", "clang"]:
        if path := shutil.which(program):
            return _compile((path, *named[1:]), source)
    raise NoDelegateError("no C compiler")


@functools.cache
def _compile(compiler: tuple[str, ...], source: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "delegate.so")
        command = [*compiler, "-shared", "-fPIC", "-o", str(library), str(_HERE / source), "-ldl"]
        try:
            subprocess.run(command, capture_output=True, text=True, errors="replace", check=True, timeout=120)
            return library.read_bytes()
        except subprocess.CalledProcessError as error:
            lines = error.stderr.strip().splitlines() or [f"exit status {error.returncode}"]
            reason = next((line for line in lines if "error" in line), lines[0])
            raise NoDelegateError(f"the C compiler failed ({reason})") from error
        except (OSError, subprocess.TimeoutExpired) as error:
            raise NoDelegateError(f"the C compiler failed ({error})") from error
