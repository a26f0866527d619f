"""The real ansible-playbook, from an environment that has no npufleet."""

import os
import subprocess
import sys
from pathlib import Path

from support import needs


def ansible(site, program, *words, code=0, **env):
    """Run one of Ansible's programs in the site's folder, and return all that it printed."""
    path = needs.PROJECT / ".envs" / "peers" / "bin" / program
    if not path.exists():
        needs.missing("ansible-core", "make test-slow")
    own = {
        "ANSIBLE_COLLECTIONS_PATH": site.deploy("ansible-path").out.strip(),
        "ANSIBLE_LOCAL_TEMP": str(Path.home() / "ansible-tmp"),
        "ANSIBLE_REMOTE_TEMP": str(Path.home() / "ansible-remote"),
        "ANSIBLE_NOCOLOR": "1",
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
    }
    done = subprocess.run(
        [path, *words],
        env={**os.environ, **own, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert done.returncode == code, done.stdout
    return done.stdout
