"""What `deploy report --trend` costs on a year of nightly runs, against only reading their JSON files.

    python benchmarks/trend.py [--boards N] [--nights N] [--rounds N]

Each night has a sweep of two models on two backends, with 200 samples for each cell, and an eval. Both
commands are new processes, and the figures are their CPU times, which other work changes least.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rig import DEPLOY, medians

from support.nights import write_nights

ONLY_READ = """
import json, pathlib
for path in pathlib.Path("results").glob("*/result.json"):
    json.loads(path.read_bytes())
"""


def cpu_seconds(command, folder):
    before = os.times()
    subprocess.run(command, cwd=folder, capture_output=True, check=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--boards", type=int, default=20)
    parser.add_argument("--nights", type=int, default=365)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_nights(folder / "results", arguments.boards, arguments.nights, ("detector", "pose"))
        sizes = [path.stat().st_size for path in folder.glob("results/*/result.json")]
        contenders = {
            "trend": lambda: cpu_seconds([DEPLOY, "report", "--trend", "results"], folder),
            "read": lambda: cpu_seconds([sys.executable, "-c", ONLY_READ], folder),
        }
        seconds = medians(contenders, arguments.rounds)
        page_bytes = (folder / "trend.html").stat().st_size
    print(f"{len(sizes)} runs of {sum(sizes) / 1e6:.0f} MB in all make a page of {page_bytes / 1e6:.1f} MB")
    print(
        f"report --trend {seconds['trend']:.2f} s of CPU time, only reading {seconds['read']:.2f} s: "
        f"{seconds['trend'] / seconds['read']:.2f} times as much"
    )


if __name__ == "__main__":
    main()
