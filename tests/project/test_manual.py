"""The manual's commands parse, its links lead somewhere, and the messages that it quotes exist."""

import ast
import functools
import re
import shlex
import shutil
import subprocess
import sys

import click
import pytest

from npufleet.cli import app
from support import belt
from support.examples import COLUMNS, PAGES
from support.needs import PROJECT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("deploy ")]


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


def test_the_console_examples_fit_their_width():
    lines = [line for page in PAGES for block in blocks(page, "console") for line in block.splitlines()]
    assert [line for line in lines if len(line) > COLUMNS] == []


def test_the_readme_leads_to_every_page():
    table = (PROJECT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in table] == []


def test_the_pages_that_messages_name_exist():
    named = {name for text in messages() for name in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert [name for name in named if not (PROJECT / name).exists()] == []


def test_the_python_example_runs(site):
    site.add("imx8mp-01", threads=1)
    shutil.copy(belt.MODEL, "model.tflite")
    shutil.copy(belt.PHOTO, "photo.jpg")
    example, loaded = blocks(PROJECT / "docs/python.md", "python")
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, check=True)
    assert re.fullmatch(r"imx8mp-01 delegated [\d.]+ 8\n", done.stdout)
    assert (site.store("imx8mp-01") / "current/detector/model.tflite").exists()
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


@functools.cache
def messages():
    paths = [path for top in ("orchestrator", "agent") for path in (PROJECT / top).rglob("*.py")]
    return [text for path in paths for text in literals(path.read_text())]


def test_comments_and_docstrings_are_not_taken_for_messages():
    assert literals('"""A docstring."""\nfail(f"{name} is damaged")  # A comment.') == [" is damaged"]


def test_the_messages_in_troubleshooting_exist():
    known = "\0".join(messages())
    section = (
        (PROJECT / "docs/troubleshooting.md").read_text().partition("\n## Messages")[2].split("\n## ")[0]
    )
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert len(rows) > 20
    assert [text for row in rows for text in re.findall(r"`(.*?)`", row) if text not in known] == []
