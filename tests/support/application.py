"""A user's programs on a board, started from a shell that has read a release's env.sh."""

import contextlib
import json
import os
import subprocess
import sys

import pytest

from support.needs import PROJECT


def start(site, *command, script="current/detector/env.sh", shell=("sh",), env=None):
    """Start a command on the board "a", with no more than a login there would have."""
    words = [*shell, "-euc", '. "$0"; exec "$@"', site.store("a") / script, *command]
    variables = {"PATH": os.environ["PATH"], **site.boards["a"].env, **(env or {})}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(words, env=variables, text=True, **pipes)


def output(site, *command, **options):
    process = start(site, *command, **options)
    out, err = process.communicate(timeout=120)
    assert process.returncode == 0, err
    return out


@contextlib.contextmanager
def following(site, python=sys.executable, **options):
    """Run the example application. Give a function from a photo to its answer; its `log` comes at the end."""
    with start(site, python, PROJECT / "examples/follow.py", "detector", **options) as process:

        def ask(photo):
            print(photo, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline() or pytest.fail(process.stderr.read()))

        yield ask
        ask.log = process.communicate(timeout=120)[1]
        assert process.returncode == 0, ask.log
