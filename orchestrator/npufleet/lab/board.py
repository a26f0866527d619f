"""One simulated board: a folder that stands for its root, and another for its login's home."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from npufleet.errors import UsageError
from npufleet.lab import delegate
from npufleet.lab.fixture import Fixture, fixture_files, load_fixture
from npufleet.lab.interrupts import Interrupts
from npufleet.models.tflite import fields, flatbuffer

_TOOLS = Path(__file__).parent / "tools"
_FOLDERS = ("/dev", "/lab", "/lib/firmware", "/run/lock", "/tmp", "/usr/bin", "/usr/lib", "/usr/sbin")
# The work is done by the host, so its load and memory are the board's.
_HOST_FILES = ("/proc/loadavg", "/proc/meminfo", "/proc/stat", "/proc/uptime")


@dataclass
class SimulatedBoard:
    """A board made by `build_board`. Methods take the board's own paths, such as /dev/galcore."""

    fixture: Fixture
    root: Path
    home: Path
    # What the fixture asks for and this machine cannot give.
    notes: list[str] = field(default_factory=list)
    delegates: dict[str, delegate.Personality] = field(default_factory=dict)

    @property
    def env(self) -> dict[str, str]:
        """The environment in which an agent takes this board for its own."""
        return {"NPUFLEET_ROOT": str(self.root)}

    @property
    def interrupts(self) -> Interrupts:
        return Interrupts(self.root)

    def path(self, board_path: str) -> Path:
        """Where one of the board's paths is on this machine."""
        return self.root / os.path.normpath("/" + board_path).lstrip("/")

    def write(self, board_path: str, content: object, *, executable: bool = False) -> Path:
        """Replace a file in one step. Bytes are kept as they are; text gets a final newline."""
        path = self.path(board_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (str(content).removesuffix("\n") + "\n").encode()
        draft = self.root / "lab" / uuid.uuid4().hex
        draft.write_bytes(content)
        draft.chmod(0o755 if executable else 0o644)
        return draft.replace(path)

    def remove(self, board_path: str) -> None:
        path = self.path(board_path)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
        self.delegates.pop(board_path, None)

    def new_boot_id(self) -> None:
        """Look as if the board had restarted."""
        self.write("/proc/sys/kernel/random/boot_id", uuid.uuid4())

    def install_delegate(self, board_path: str, personality: str, **changes: Any) -> Path:
        """Put a healthy simulated delegate at a path. `changes` are fields of `Personality`."""
        vendor = delegate.personality(personality, **changes)
        library = self.write(board_path, delegate.library_bytes(vendor.source), executable=True)
        self.delegates[board_path] = vendor
        self.behave(library=board_path)
        return library

    def install_tool(self, board_path: str, module: str) -> Path:
        """Put one of the stand-ins in tools/ at a path. It also serves as a program of the host's."""
        script = self.path(f"/lab/tools/{module}.py")
        command = shlex.join([sys.executable, str(script)])
        if module == "neuronrt":
            self.delegates[board_path] = delegate.personality("silent")
        return self.write(board_path, f'#!/bin/sh\nexec {command} "$@"', executable=True)

    def calls(self, program: str) -> list[list[str]]:
        """The arguments of each run of a stand-in program, but for those that asked its version."""
        path = self.path("/lab/calls")
        runs = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [arguments for name, *arguments in runs if name == program]

    def add_source(self, model: str | os.PathLike[str]) -> None:
        """Give the simulated NPU the original of a model that was compiled outside the lab."""
        self.write(f"/lab/sources/{uuid.uuid4().hex}", Path(model).read_bytes())

    def behave(self, *, library: str | None = None, **behaviour: Any) -> None:
        """Say how delegates loaded from now on behave: all of the board's, or the one at `library`.

        The keywords are the fields of `Behaviour`. Each call starts from a healthy delegate.
        """
        wanted = delegate.Behaviour(**behaviour)
        unfused = {fault.output: fault.kind for fault in wanted.op_faults if not fault.fused_with}
        self.write("/lab/op_faults", json.dumps(unfused))
        for path in self._libraries(library):
            self.write(_beside(path, "settings"), delegate.settings_text(self.delegates[path], wanted))

    def taken(self, library: str | None = None) -> list[list[int]] | None:
        """The main graph's nodes in each partition of the delegate loaded last; None if none was."""
        records = [self.path(_beside(path, "taken")) for path in self._libraries(library)]
        newest = max(filter(Path.exists, records), key=lambda path: path.stat().st_mtime_ns, default=None)
        if newest is None:
            return None
        return [[int(node) for node in line.split()] for line in newest.read_text().splitlines()]

    def _libraries(self, library: str | None) -> list[str]:
        paths = [path for path in self.delegates if library in (None, path)]
        if not paths:
            where = f" at {library}" if library else ""
            raise UsageError(f"{self.fixture.model} has no simulated delegate{where}", *self.notes[:1])
        return paths


def _beside(library: str, suffix: str) -> str:
    return f"/lab/{PurePosixPath(library).name}.{suffix}"


def build_board(fixture: str, folder: str | os.PathLike[str], **changes: Any) -> SimulatedBoard:
    """Lay a fixture out under `folder`. `changes` are fields of `Fixture`; see `load_fixture`."""
    if os.name != "posix":
        raise UsageError("simulated boards need Linux or macOS", "On Windows, run this under WSL.")
    base = Path(folder).resolve()
    board = SimulatedBoard(load_fixture(fixture, **changes), base / "root", base / "home")
    for path in (board.home, *map(board.path, _FOLDERS)):
        path.mkdir(parents=True, exist_ok=True)
    board.new_boot_id()
    board.interrupts.create(board.fixture.interrupts, board.fixture.cpus)
    _link_files(board)
    for name, content in fixture_files(board.fixture).items():
        board.write(name, content)
    # Or `doctor` would take this computer's kernel log for the board's.
    board.write("/usr/bin/dmesg", "#!/bin/sh\n", executable=True)
    for name, script in board.fixture.programs.items():
        board.write(name, script, executable=True)
    for source in (*_TOOLS.glob("*.py"), Path(fields.__file__), Path(flatbuffer.__file__)):
        board.write(f"/lab/tools/{source.name}", source.read_bytes())
    try:
        for name, personality in board.fixture.delegates.items():
            board.install_delegate(name, personality)
        for name, module in board.fixture.tools.items():
            board.install_tool(name, module)
    except delegate.NoDelegateError as error:
        board.notes.append(f"{error.message}: the boards are CPU-only")
    for name in board.fixture.without:
        board.remove(name)
    return board


def _link_files(board: SimulatedBoard) -> None:
    links = {name: name for name in _HOST_FILES if os.path.exists(name)}
    for cpu in range(board.fixture.cpus):
        if policies := [first for first in board.fixture.cpufreq if first <= cpu]:
            links[f"/sys/devices/system/cpu/cpu{cpu}/cpufreq"] = f"../cpufreq/policy{max(policies)}"
    for name, target in links.items():
        board.remove(name)
        board.path(name).parent.mkdir(parents=True, exist_ok=True)
        board.path(name).symlink_to(target)
