"""The third-party converters. Each has a Python environment of its own, installed on first use."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npufleet.conversion.programs import ProgramError, run_program
from npufleet.errors import DeployError
from npufleet.events import Event, Listener
from npufleet.local_paths import cache_folder

# onnx2tf takes no older one, and every pinned package has a wheel for it.
_PYTHON = "3.12"
_INSTALL_TIMEOUT_S = 3600
_SCRIPTS = Path(__file__).with_name("scripts")
# Runs a script, and ends it when deploy closes its input, which even a killed deploy does.
_LAUNCHER = """
import os, runpy, sys, threading
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
_NETWORK_FAULT = re.compile(r"(?i)failed to (fetch|download)|error sending request|network|offline")


@dataclass(frozen=True)
class Converter:
    """`scripts/` holds its `script`, and in NAME.txt every package that it needs."""

    name: str
    script: str
    download_mb: int
    installed_mb: int

    @property
    def requirements(self) -> Path:
        return _SCRIPTS / f"{self.name}.txt"

    @property
    def title(self) -> str:
        pins = dict(line.split("==") for line in self.requirements.read_text().splitlines() if "==" in line)
        return f"{self.name} {pins[self.name]}"

    @property
    def folder(self) -> Path:
        """Other pins get another folder, so that two versions of deploy never share one."""
        pins = hashlib.sha256(self.requirements.read_bytes()).hexdigest()[:8]
        return cache_folder("converters", f"{self.name}-{pins}")

    @property
    def python(self) -> Path:
        return self.folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")

    @property
    def installed(self) -> bool:
        return (self.folder / "ready").exists() and self.python.exists()

    def run(self, job: dict[str, Any], folder: Path, timeout_s: float) -> None:
        """Run its script in `folder`. Raises ProgramError."""
        (folder / "job.json").write_text(json.dumps(job))
        command = [
            self.python,
            "-I",
            "-X",
            "faulthandler",
            "-c",
            _LAUNCHER,
            _SCRIPTS / self.script,
            "job.json",
        ]
        env = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "TQDM_DISABLE": "1"}
        run_program(self.name, list(map(str, command)), folder, timeout_s, env)


ONNX2TF = Converter("onnx2tf", "to_tflite.py", download_mb=150, installed_mb=500)
QUANTIZER = Converter("litert-quantizer", "quantize.py", download_mb=75, installed_mb=230)


def install(converters: Sequence[Converter], listener: Listener) -> None:
    """Install those that are missing, after saying so. Raises DeployError."""
    missing = [converter for converter in converters if not converter.installed]
    if not missing:
        return
    from filelock import FileLock

    home = cache_folder("converters").resolve()
    notice = (
        f"installing {' and '.join(converter.title for converter in missing)} from PyPI into {home}, once: "
        f"about {sum(converter.download_mb for converter in missing)} MB to download and "
        f"{sum(converter.installed_mb for converter in missing)} MB on disk, "
        f"and Python {_PYTHON} if this computer has none"
    )
    listener(Event("warning", None, notice))
    try:
        home.mkdir(parents=True, exist_ok=True)
        for converter in missing:
            listener(Event("stage", None, f"installing {converter.title}"))
            with FileLock(home / "lock"):
                if not converter.installed:
                    _install(converter, home)
    except OSError as fault:
        raise DeployError(
            f"the converters could not be installed in {home}: {fault.strerror or fault}",
            "Free some space, or set XDG_CACHE_HOME to a folder that you can write.",
        ) from fault


def _install(converter: Converter, home: Path) -> None:
    import uv

    env = {**os.environ, "UV_PYTHON_INSTALL_DIR": str(home / "python"), "UV_NO_CACHE": "1", "NO_COLOR": "1"}
    env["PATH"] = os.pathsep.join([*_pyenv_folders(), env.get("PATH", "")])
    if "PIP_INDEX_URL" in env:
        env.setdefault("UV_DEFAULT_INDEX", env["PIP_INDEX_URL"])
    packages = ["--no-deps", "--only-binary", ":all:", "--requirements", str(converter.requirements)]
    try:
        for words in (
            ["venv", "--clear", "--no-project", "--python", _PYTHON, str(converter.folder)],
            ["pip", "install", "--python", str(converter.python), *packages],
        ):
            run_program("uv", [uv.find_uv_bin(), *words], home, _INSTALL_TIMEOUT_S, env)
    except ProgramError as fault:
        raise _not_installed(converter, fault) from None
    (converter.folder / "ready").touch()


def _pyenv_folders() -> Iterator[str]:
    """uv sees only the version that pyenv has made current."""
    root = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    return map(str, root.glob(f"versions/{_PYTHON}.*/bin"))


def _not_installed(converter: Converter, fault: ProgramError) -> DeployError:
    if not _NETWORK_FAULT.search(fault.printed):
        return DeployError(
            f"{converter.title} could not be installed: {fault.message}", f"The log is {fault.log}"
        )
    return DeployError(
        f"{converter.title} is not installed yet, and could not be downloaded",
        f"Go online once, or set UV_DEFAULT_INDEX to a mirror of PyPI. Or install Python {_PYTHON}, run "
        f"`pip download --no-deps -d wheels -r {converter.requirements}` with it on a connected computer "
        f"of this kind, and repeat this command with UV_OFFLINE=1 and UV_FIND_LINKS set to that folder's "
        f"full path. The log is {fault.log}",
    )
