"""Small and read-only disks, in a mount namespace of the test's own."""

import shlex
import subprocess

import pytest


def mounting(folder, options):
    """A command prefix under which `folder` is a new tmpfs with these options, such as "size=1m" or "ro"."""
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode:
        pytest.skip("this machine allows no private mount namespace")
    folder.mkdir(parents=True, exist_ok=True)
    script = f'mount -t tmpfs -o {options} tmpfs {shlex.quote(str(folder))} && exec "$@"'
    return ["unshare", "-rm", "sh", "-c", script, "sh"]
