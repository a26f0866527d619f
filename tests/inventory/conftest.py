import textwrap

import pytest

from npufleet.inventory import Inventory


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write files, given as {path: text}, into an empty working folder."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")

    return write


@pytest.fixture
def load(write):
    """Load one text from a file with no suffix, so that its format must be recognised."""

    def load(text):
        write({"hosts": text})
        return Inventory.load("hosts")

    return load
