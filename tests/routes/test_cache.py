"""The cache of compiled models, with a function in the compiler's place."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from npufleet.models import read_model
from npufleet.platforms import catalogue, compiled
from npufleet.platforms.compiled import compile_once
from npufleet.platforms.compilers import CompileError, Outcome, Tool, version_in
from support.routes import MODEL

TOOL = Tool(catalogue.compilers()["vela"], ("vela",))
SOURCE = read_model(MODEL)


class Compiler:
    def __init__(self, rc=0, seconds=0.0):
        self.rc, self.seconds, self.runs = rc, seconds, 0

    def __call__(self, flags, output):
        self.runs += 1
        time.sleep(self.seconds)
        if self.rc == 0:
            shutil.copyfile(MODEL, output)
        return Outcome(self.rc, "Error: no")


def once(compiler, tool=TOOL, version="1", flags=(), source=SOURCE):
    try:
        return compile_once(tool, version, flags, source, compiler)
    except CompileError as fault:
        return fault


def test_each_part_of_the_recipe_is_in_the_key():
    compiler = Compiler()
    changes = [
        {},
        {"version": "2"},
        {"flags": ("-O",)},
        {"source": replace(SOURCE, sha256="0" * 64)},
        {"tool": replace(TOOL, on_board=True)},
    ]
    assert len({once(compiler, **change).path for change in changes * 2}) == compiler.runs == len(changes)


@pytest.mark.parametrize("name", ["model.tflite", "record.json"])
def test_a_damaged_entry_is_compiled_again(name):
    compiler = Compiler()
    path = once(compiler).path.with_name(name)
    path.write_bytes(path.read_bytes()[:-1])
    assert once(compiler).sha256 == SOURCE.sha256
    assert compiler.runs == 2


@pytest.mark.parametrize("rc", [0, 1])
def test_threads_share_a_result_or_a_refusal_and_only_the_result_is_kept(rc):
    compiler = Compiler(rc, seconds=0.7)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(once, [compiler] * 6))
    assert compiler.runs == 1
    assert {isinstance(result, CompileError) for result in results} == {bool(rc)}
    mended = Compiler()
    assert once(mended).sha256 == SOURCE.sha256
    assert mended.runs == rc


def test_a_cache_that_cannot_be_written_is_a_clear_error(home):
    (home / ".cache").touch()
    assert "XDG_CACHE_HOME" in once(Compiler()).hint


@pytest.mark.parametrize(
    ("printed", "version"),
    [
        ("3.12.0\n", "3.12.0"),
        ("dlopen libcmdl.so.1.2 failed\nVersion: 8.2.16\n", "8.2.16"),
        ("Converter version 3.0.1+0X1a2b\n", "3.0.1+0X1a2b"),
        ("", "build abcdef012345"),
    ],
)
def test_versions(printed, version):
    assert version_in(printed, "abcdef0123456789") == version


def test_past_its_limit_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(compiled, "CACHE_BYTES", 2.5 * SOURCE.size)
    compiler = Compiler()
    paths = [once(compiler, version=version).path for version in "123"]
    assert all(path.exists() for path in paths), "each may still be in use"
    for day, path in enumerate(paths):
        os.utime(path.with_name("record.json"), (day * 86400, day * 86400))
    once(compiler, version="1")
    once(compiler, version="4")
    assert [path.exists() for path in paths] == [True, False, False]
    assert once(compiler, version="2").path.exists()
