"""Install what the tests need beyond the project's own environment.

Whatever cannot be installed is only reported here: the tests that need it then skip and name the
command that would install it, or fail under CI.
"""

from __future__ import annotations

import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

ENVS = Path(__file__).resolve().parent.parent / ".envs"

# Debian package -> a file that it installs.
SYSTEM_PACKAGES = {
    "openssh-server": "/usr/sbin/sshd",
    "openssh-client": "/usr/bin/ssh",
    "dropbear-bin": "/usr/sbin/dropbear",
    "busybox": "/bin/busybox",
    "sudo": "/usr/bin/sudo",
    "gcc": "/usr/bin/gcc",
    "libc6-dev": "/usr/include/stdio.h",
    "libfaketime": "/usr/lib/*/faketime/libfaketime.so.1",
    "libnss-wrapper": "/usr/lib/*/libnss_wrapper.so",
    "gstreamer1.0-tools": "/usr/bin/gst-launch-1.0",
    "gstreamer1.0-plugins-base": "/usr/lib/*/gstreamer-1.0/libgstvideotestsrc.so",
    "gstreamer1.0-plugins-good": "/usr/lib/*/gstreamer-1.0/libgstjpeg.so",
    "libgstreamer1.0-dev": "/usr/include/gstreamer-1.0/gst/gst.h",
    "qemu-system-arm": "/usr/bin/qemu-system-aarch64",
    "e2fsprogs": "/sbin/mke2fs",
    "chromium": "/usr/bin/chromium",
    "chromium-driver": "/usr/bin/chromedriver",
}

# The Pythons of simulated boards, all 3.8: the oldest that the agent supports.
BOARD_ENVIRONMENTS = {
    "tflite": ["tflite-runtime==2.14.0", "numpy<2", "pillow", "onnxruntime==1.16.3"],
    "oldest": ["numpy==1.17.5", "pillow==6.2.2", "onnxruntime==1.10.0"],
    "no-pillow": ["tflite-runtime==2.14.0", "numpy<2"],
    "openvino": ["onnxruntime-openvino==1.16.0", "numpy<2", "pillow"],
    "bare": [],
}


def succeeds(*command: str | Path, quiet: bool = False) -> bool:
    try:
        return subprocess.run(command, capture_output=quiet, check=False).returncode == 0
    except OSError:
        return False


def install_system_packages() -> None:
    missing = [name for name, path in SYSTEM_PACKAGES.items() if not glob.glob(path)]
    if not missing:
        return
    sudo = [] if os.geteuid() == 0 else ["sudo"] if sys.stdin.isatty() else ["sudo", "-n"]
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    print("Installing", *missing, flush=True)
    if shutil.which("apt-get"):
        succeeds(*apt, "update")
        if succeeds(*apt, "install", "-y", "--no-install-recommends", *missing):
            return
    print("Could not run: sudo apt-get install", *missing)


def find_python38() -> Path | None:
    """Look on PATH and under pyenv; else have a package manager fetch one."""
    fetched = ENVS / "python3.8"
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [Path("python3.8"), *pyenv.glob("versions/3.8*/bin/python3.8"), fetched / "bin/python3.8"]
    for python in found:
        if succeeds(python, "-c", "import ensurepip", quiet=True):
            return python
    for manager in ("micromamba", "conda"):
        if succeeds(manager, "create", "-qy", "-p", fetched, "-c", "conda-forge", "python=3.8"):
            return fetched / "bin/python3.8"
    if succeeds(sys.executable, "-m", "pip", "install", "-q", "uv"):
        succeeds(sys.executable, "-m", "uv", "python", "install", "--no-bin", "-i", fetched, "3.8")
    return next(fetched.glob("*/bin/python3.8"), None)


def build_environment(python: Path, name: str, packages: list[str]) -> None:
    folder = ENVS / name
    print("Building the board environment", name, flush=True)
    install = [folder / "bin/python", "-m", "pip", "install", "-q", "--only-binary", ":all:"]
    if succeeds(python, "-m", "venv", "--clear", folder) and (not packages or succeeds(*install, *packages)):
        (folder / "ready").write_text(" ".join(packages))


def is_ready(name: str, packages: list[str]) -> bool:
    stamp = ENVS / name / "ready"
    return stamp.exists() and stamp.read_text() == " ".join(packages)


def main() -> None:
    install_system_packages()
    wanted = {name: pins for name, pins in BOARD_ENVIRONMENTS.items() if not is_ready(name, pins)}
    if not wanted:
        return
    python = find_python38()
    if python is None:
        print("No Python 3.8 was found. Install one with: pyenv install 3.8")
        return
    for name, packages in wanted.items():
        build_environment(python, name, packages)


if __name__ == "__main__":
    main()
