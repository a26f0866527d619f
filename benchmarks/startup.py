"""`deploy --help` against a bare interpreter's start."""

import sys

from rig import DEPLOY, medians, report, rig

if __name__ == "__main__":
    with rig() as bench:
        commands = {"help": [DEPLOY, "--help"], "bare": [sys.executable, "-c", "pass"]}
        times = medians(
            {name: lambda words=words: bench.seconds(words) for name, words in commands.items()}, 31
        )
    ratio = times["help"] / times["bare"]
    figure = f"{times['help'] * 1000:.0f} ms against {times['bare'] * 1000:.0f} ms, {ratio:.1f}x"
    report("deploy --help", figure, "within 6x", ratio <= 6)
