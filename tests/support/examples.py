"""Runs the `$ ` lines of a page's console blocks in a terminal, on simulated boards of the page's own.

A command that must fail ends in `# exits 1`. Two comments in a page set the scene: `<!-- boards: NAME... -->`
replaces the lab's default boards, and `<!-- setup: NAME -->` calls one of SETUPS at that point.
"""

import contextlib
import os
import pty
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from npufleet import samples
from npufleet.lab import DEMO_BOARDS, Lab
from npufleet.lab.delegate import OpFault
from npufleet.models import load_model
from support import belt, needs
from support.nights import write_nights

PAGES = [needs.PROJECT / "README.md", *sorted((needs.PROJECT / "docs").glob("*.md"))]
COLUMNS = 100
# As long as the temporary home's path, whose place it takes, so that tables stay aligned.
SHOWN_HOME = "/home/someone"

# As after activating this Python's environment, which the boards' `python3` needs too.
_PATH = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
# What the first `convert` needs to install its converters, and a Python for them.
_INHERITED = re.compile("UV_|PIP_|PYENV_ROOT|SSL_|LD_")
_STEP = re.compile(
    r"^<!-- setup: (?P<setup>\w+) -->$|^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ |```).*\n)*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Example:
    command: str
    shown: str
    # Where `shown` stands in the page.
    span: tuple[int, int]
    printed: str


def spoil_an_op(lab):
    model = load_model(samples.DETECTOR_TFLITE).file
    op = [op for op in model.ops if op.name == "CONV_2D"][4]
    lab.boards["imx8mp-01"].behave(op_faults=[OpFault(model.tensors[op.outputs[0]].name)])


def retrain(lab):
    belt.version(lab.folder.parent, 2)


def reflash(lab):
    shutil.rmtree(lab.boards["imx8mp-02"].home / ".deploy")


def keep_nights(lab):
    write_nights(lab.folder.parent / "nights", boards=2, nights=60)


def write_log(lab):
    lines = [
        "INFO: Vx delegate: allowed_cache_mode set to 0.",
        "W [HandleLayoutInfer:332]Op 162: default layout inference pass.",
        "accl = cpu",
    ]
    (lab.folder.parent / "app.log").write_text("\n".join(lines))


SETUPS = {setup.__name__: setup for setup in (spoil_an_op, retrain, reflash, keep_nights, write_log)}


def has_examples(page):
    return "```console\n" in page.read_text(encoding="utf-8")


def write_practice_files(folder):
    subprocess.run([sys.executable, needs.PROJECT / "examples/practice_files.py"], cwd=folder, check=True)


def run_examples(page, practice_files, columns=COLUMNS):
    """Yield each example with what it prints now. A wrong exit code raises AssertionError."""
    text = page.read_text(encoding="utf-8")
    named = re.search(r"^<!-- boards: (.*) -->$", text, re.MULTILINE)
    boards = {name: name.rpartition("-")[0] for name in named[1].split()} if named else DEMO_BOARDS
    with tempfile.TemporaryDirectory(prefix="", dir="/tmp") as home:
        folder = shutil.copytree(practice_files, Path(home, "practice"))
        for name in ("examples", "playbooks"):
            Path(home, name).symlink_to(needs.PROJECT / name)
        needs.share_converters(Path(home))
        with mock.patch.dict(os.environ, PATH=_PATH), Lab(folder / "deploy-lab", boards) as lab:
            for step in _STEP.finditer(text):
                if step["setup"]:
                    SETUPS[step["setup"]](lab)
                    continue
                code, printed = _in_terminal(step["command"], folder, _environment(home, lab, columns))
                wanted = re.search(r"# exits (\d+)$", step["command"])
                assert code == (int(wanted[1]) if wanted else 0), (
                    f"{step['command']} exited {code}:\n{printed}"
                )
                assert "Traceback" not in printed, printed
                printed = printed.replace(home, SHOWN_HOME).replace(f"@{socket.gethostname()}", "@laptop")
                yield Example(step["command"], step["output"], step.span("output"), printed)


def _environment(home, lab, columns):
    inherited = {name: value for name, value in os.environ.items() if _INHERITED.match(name)}
    return {
        **inherited,
        "PATH": _PATH,
        "HOME": home,
        "LOGNAME": "someone",
        "LANG": "C.UTF-8",
        "TERM": "xterm",
        "COLUMNS": str(columns),
        "DEPLOY_INVENTORY": str(lab.inventory_path),
    }


def _in_terminal(command, folder, environment):
    screen, terminal = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": terminal, "stderr": terminal}
    written = b""
    shell = ["bash", "-o", "pipefail", "-c", command]
    with subprocess.Popen(shell, cwd=folder, env=environment, **streams) as process:
        os.close(terminal)
        # Linux ends a terminal's output with an error.
        with contextlib.suppress(OSError):
            while data := os.read(screen, 65536):
                written += data
    os.close(screen)
    return process.returncode, _left_on_screen(written.decode())


def _left_on_screen(written):
    """Drop the colours, and the progress lines that were erased again."""
    lines = [""]
    for piece in re.split(r"(\n|\r|\x1b\[[\d;?]*[a-zA-Z])", written):
        if piece == "\n":
            lines.append("")
        elif piece == "\x1b[1A":
            lines.pop()
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif not piece.startswith(("\x1b", "\r")):
            lines[-1] += piece
    text = "\n".join(line.rstrip() for line in lines).strip("\n")
    return text and text + "\n"
