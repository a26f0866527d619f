"""`python3 agent.pyz run NAME photo.jpg`: a release, run on the board with no laptop."""

from __future__ import annotations

import argparse
import os
import sys

from npufleet_agent.calls import Failure, as_failure
from npufleet_agent.loaded_release import LoadedRelease
from npufleet_agent.protocol import Message
from npufleet_agent.session import Session
from npufleet_agent.worker import runner

_PICTURE = "img_vis.jpg"


def run(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="agent.pyz", description="Run a release that deploy pushed.")
    parser.add_argument("command", choices=["run"])
    parser.add_argument("name", help="the release's name")
    parser.add_argument("input", help="a photo, or tensors as .npy or .npz")
    parser.add_argument("--conf", type=float, help="the lowest score to report")
    options = parser.parse_args(arguments)
    folder = os.path.dirname(os.path.realpath(sys.argv[0]))
    folder = os.path.dirname(folder) if os.path.basename(folder) == "agents" else folder
    try:
        _run(Session(folder, sys.argv[0]), options.name, options.input, options.conf)
    except Exception as fault:
        failure = as_failure(fault)
        sys.stderr.write(f"error: {failure.message}\n" + (f"{failure.hint}\n" if failure.hint else ""))
        return 1
    return 0


def _run(session: Session, name: str, source: str, conf: float | None) -> None:
    os.stat(source)
    release = LoadedRelease(session, name, conf, source)
    _say(f"Backend: {release.plan['backend']} ({_share(release.plan, release.partitions)})")
    try:
        result, picture = runner.infer(
            release.runner, source, runs=None, picture=True, raw=False, path=source
        )
    except ImportError as fault:
        raise Failure(str(fault), "Install Pillow here, or use `deploy run`, which does without.") from None
    samples = sorted(result["samples_ms"])
    _say(f"Time: {samples[len(samples) // 2]:.1f} ms (the first inference took {release.first_ms:.1f} ms)")
    for line in _lines(result["decoded"]):
        _say(line)
    if picture:
        with open(_PICTURE, "wb") as file:
            file.write(picture)
        _say(f"Saved {_PICTURE}")


def _share(plan: Message, partitions: int | None) -> str:
    if plan["accelerator"] == "cpu":
        return "on the CPU"
    if partitions is None:
        return "what it took is unknown"
    return f"it holds {partitions} part(s) of the graph" if partitions else "it took nothing: ran on the CPU"


def _lines(decoded: Message) -> list[str]:
    if "tensors" in decoded:
        why = [f"Not decoded: {decoded['undecoded']}."] if "undecoded" in decoded else []
        why += [f"Extra: {decoded['extra']}"] if "extra" in decoded else []
        return [*why, *(f"  {tensor['name']} {tensor['shape']}" for tensor in decoded["tensors"])]
    found = decoded.get("detections") or decoded.get("classes") or decoded.get("segments") or []
    columns = ("class_id", "label", "score", "box", "mask_area")
    rows = ["  " + " ".join(str(item[key]) for key in columns if item.get(key) is not None) for item in found]
    return ["Found objects:" if rows else "Found nothing.", *rows]


def _say(line: str) -> None:
    sys.stdout.write("".join(letter if letter.isprintable() else "?" for letter in line) + "\n")
