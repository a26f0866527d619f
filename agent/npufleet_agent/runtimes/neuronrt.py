"""MediaTek's `neuronrt` program. It starts anew for each input, and prints one time for all repeats."""

from __future__ import annotations

import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from npufleet_agent import sysroot
from npufleet_agent.calls import Failure
from npufleet_agent.layout import Layout
from npufleet_agent.processes import signal_name
from npufleet_agent.protocol import Message
from npufleet_agent.runtimes.base import Arrays
from npufleet_agent.runtimes.dla import Dla, dense, forms

_TOTAL_MS = re.compile(r"Total inference time\s*=\s*(\d+(?:\.\d*)?(?:[eE][-+]?\d+)?)")
_SHORTEST_TOTAL_MS, _MOST_RUNS = 100, 10_000
_HINT = "A .dla must be compiled for this board's MDLA, by the runtime's own major version."


def opener(plan: Message) -> type[Neuronrt]:
    return Neuronrt


class Neuronrt(Dla):
    mean_only = True

    def __init__(self, path: str, plan: Message, layout: Layout) -> None:
        self._program = sysroot.located(plan["library"])
        self._path = os.path.abspath(path)
        self._padded = bool(plan.get("padded_outputs"))
        self._wanted = layout["outputs"]
        self._fewest_runs = 1
        self._fed: list[bytes] = []
        self._results: Arrays = []
        with tempfile.TemporaryDirectory(prefix="npufleet-") as folder:
            table = self._execute(folder, ["-d"]).partition("Input :")[2].partition("Output :")[0]
        sizes = [int(size) for size in re.findall(r"size = (\d+) bytes", table)]
        # Where the table has another wording, neuronrt itself refuses an input of the wrong size.
        self._forms = forms("input", layout["inputs"], sizes) if sizes else list(map(dense, layout["inputs"]))

    def set_inputs(self, tensors: Arrays) -> None:
        self._fed = [form.pack(tensor) for form, tensor in zip(self._forms, tensors)]

    def invoke(self) -> None:
        self._total_ms(1)

    def timed_invoke(self) -> float:
        return self._total_ms(1)

    def timed_mean(self, runs: int) -> float:
        """The total comes in whole milliseconds, so a quick model is repeated more often than asked."""
        runs = max(runs, self._fewest_runs)
        while (total_ms := self._total_ms(runs)) < _SHORTEST_TOTAL_MS and runs < _MOST_RUNS:
            runs = self._fewest_runs = min(
                math.ceil(runs * 1.5 * _SHORTEST_TOTAL_MS / (total_ms + 1)), _MOST_RUNS
            )
        return total_ms / runs

    def _total_ms(self, runs: int) -> float:
        with tempfile.TemporaryDirectory(prefix="npufleet-") as folder:
            arguments = ["-c", str(runs), "-b", "100"]
            for index, data in enumerate(self._fed):
                Path(folder, f"in{index}.bin").write_bytes(data)
                arguments += ["-i", f"in{index}.bin"]
            outputs = [Path(folder, f"out{index}.bin") for index in range(len(self._wanted))]
            arguments += [word for output in outputs for word in ("-o", output.name)]
            printed = self._execute(folder, arguments)
            total = _TOTAL_MS.search(printed)
            if not total or not all(output.exists() for output in outputs):
                raise _failure("gave no outputs" if total else "printed no 'Total inference time'", printed)
            written = [output.read_bytes() for output in outputs]
        found = forms("output", self._wanted, [len(data) for data in written], self._padded)
        self._results = [form.unpack(data) for form, data in zip(found, written)]
        return float(total[1])

    def outputs(self) -> Arrays:
        return self._results

    def _execute(self, folder: str, arguments: list[str]) -> str:
        os.symlink(self._path, os.path.join(folder, "model.dla"))
        done = subprocess.run(
            [self._program, "-m", "hw", "-a", "model.dla", *arguments],
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        printed = done.stdout.decode(errors="replace")
        sys.stderr.write(printed)
        if done.returncode < 0:
            hint = "Its last words are in the runtime's log."
            raise Failure(f"neuronrt died with {signal_name(-done.returncode)}", hint, "crash")
        # The status of -d is not documented, and a model that cannot load fails the first inference too.
        if done.returncode and arguments != ["-d"]:
            raise _failure(f"failed with status {done.returncode}", printed)
        return printed


def _failure(what: str, printed: str) -> Failure:
    last = printed.strip().rpartition("\n")[2][:200]
    return Failure(f"neuronrt {what}" + (f": {last}" if last else ""), _HINT, "runtime")
