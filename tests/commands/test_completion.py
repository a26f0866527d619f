import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("deploy ro", ["plain,rollback"]),
        ("deploy run --board im", ["plain,imx8mp-01", "plain,imx"]),
        ("deploy ping -b imx,!ge", ["plain,imx,!genio-01"]),
        ("deploy ping -i other.ini -b ge", ["plain,gear"]),
        ("deploy ping -i missing.yml -b ge", []),
        ("deploy run mod", ["file,mod"]),
    ],
)
def test_the_shell_is_offered(site, line, offered):
    site.add("imx8mp-01", None, groups=["imx"])
    site.add("genio-01", None)
    (site.folder / "other.ini").write_text("gear\n")
    env = {"_DEPLOY_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(len(line.split()) - 1)}
    done = subprocess.run(
        [sys.executable, "-m", "npufleet"],
        env={**os.environ, **env},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == offered
