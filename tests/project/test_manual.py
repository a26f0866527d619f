"""The manual's examples run, its links lead somewhere, and the messages that it quotes exist."""

import ast
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from npufleet.cli import app
from support import belt
from support.needs import PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").glob("*.md"))]
# Examples with these are only parsed: they name an address, a device, a service or a file of the reader's.
ONLY_PARSED = re.compile(
    r"@192|/dev/video|v4l2src|street.mp4|systemctl|/opt/|/var/log|dmesg|\.dla|BOARD|--watch|20261225"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("deploy ")]


@pytest.fixture
def reader(site):
    """A working folder with the files that the examples name."""
    site.add("imx8mp-01", groups=["imx"], threads=1)
    (site.folder / "photos").mkdir()
    copies = {
        belt.MODEL: ["model.tflite", "a.tflite"],
        belt.ONNX: ["model.onnx", "b.onnx"],
        belt.PHOTO: ["photo.jpg", "photos/a.jpg"],
    }
    for source, names in copies.items():
        for name in names:
            shutil.copy(source, name)
    (site.folder / "app.log").write_text("INFO: Vx delegate: allowed_cache_mode set to 0.\n")
    return site


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_parse_and_links_resolve(page):
    for name, *words in commands(page):
        parent = click.Context(app.deploy)
        app.deploy.get_command(parent, name).make_context(name, words, parent)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize(
    "name", ["first-board", "commands", "releases", "verify", "inspect", "doctor", "control"]
)
def test_examples_run(reader, name):
    reader.json("push", "-b", "all", belt.version(reader.folder, 1), "--name", "detector")
    runnable = [
        words for words in commands(PROJECT / f"docs/{name}.md") if not ONLY_PARSED.search(" ".join(words))
    ]
    assert runnable
    for words in runnable:
        outcome = reader.deploy(*words)
        assert outcome.code == 0, (words, outcome.err)


def test_the_examples_of_sweeps_and_reports_run(reader):
    sweep, comparison = commands(PROJECT / "docs/bench.md")
    cells = reader.json(*sweep, "--runs", "3", code=1).results
    assert [cell["status"] for cell in cells if cell["cell"]["model"] == "a"] == ["ok"] * 4
    for name in ("last-night", "monday", "tuesday", "nightly"):
        shutil.copytree("tonight", name)
    for words in [comparison, *commands(PROJECT / "docs/reports.md")[1:]]:
        assert reader.deploy(*words).code == 0, words


def test_the_python_example_runs(reader):
    example, loaded = blocks(PROJECT / "docs/python.md", "python")
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=True)
    assert re.fullmatch(r"imx8mp-01 delegated [\d.]+ 8\n", done.stdout)
    assert (reader.store("imx8mp-01") / "current/detector/model.tflite").exists()
    done = subprocess.run([sys.executable, "-c", loaded], capture_output=True, text=True, check=True)
    assert done.stdout == "8\nfloat32\n"


def test_every_command_is_in_the_manual():
    table = (PROJECT / "docs/commands.md").read_text()
    assert [name for name in app.COMMANDS if f"`{name}" not in table] == []


def literals(source):
    """The string literals of some code, and the fixed parts of its f-strings, without its docstrings."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = [node.value for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
    return [value for value in constants if isinstance(value, str)]


def test_comments_and_docstrings_are_not_taken_for_messages():
    assert literals('"""A docstring."""\nfail(f"{name} is damaged")  # A comment.') == [" is damaged"]


def test_the_messages_in_troubleshooting_exist():
    paths = [path for top in ("orchestrator", "agent") for path in (PROJECT / top).rglob("*.py")]
    messages = "\0".join(text for path in paths for text in literals(path.read_text()))
    rows = re.findall(r"^\| (`.*?) \|", (PROJECT / "docs/troubleshooting.md").read_text(), re.MULTILINE)
    assert len(rows) > 20
    assert [text for row in rows for text in re.findall(r"`(.*?)`", row) if text not in messages] == []
