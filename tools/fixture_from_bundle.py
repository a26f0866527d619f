"""Turn a board in a support bundle into a lab fixture.

    python tools/fixture_from_bundle.py bundle.zip > orchestrator/npufleet/lab/fixtures/NAME.yml

A bundle comes from a stranger, so only paths that `deploy doctor` asks about reach the fixture.
"""

import argparse
import json
import posixpath
import re
import sys
import zipfile
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import yaml

from npufleet.inventory import Settings
from npufleet.lab.fixture import fixture_names, load_fixture
from npufleet.operations.doctor import health
from npufleet.operations.doctor.bundle import FORMAT, INDEX
from npufleet.platforms import catalogue
from npufleet.results.boards import PathFacts
from npufleet.results.encoding import from_data
from npufleet.transport.endpoint import Endpoint

_INDEX_LIMIT_BYTES = 64 << 20
_NPU_INTERRUPT = re.compile(
    r"(\d+) +(?:Level|Edge) +(\S*(?:galcore|neutron|ethos|apu|mdla)\S*)$", re.MULTILINE
)
# The lab makes these from other keys, or takes them from its host.
_MADE = ("/proc/*", "/etc/os-release", "/sys/devices/soc0/*", f"{health.ZONES}/type", f"{health.ZONES}/temp")


@dataclass(frozen=True)
class _Facts:
    kernel: str
    soc: str | None
    cpus: int | None


@dataclass(frozen=True)
class _Board:
    board: str
    facts: _Facts | None
    texts: dict[str, str | None] = field(default_factory=dict)
    paths: dict[str, PathFacts] = field(default_factory=dict)


def read_board(path: str, name: str | None) -> _Board:
    with zipfile.ZipFile(path) as archive, archive.open(INDEX) as file:
        index = from_data(dict[str, Any], json.loads(file.read(_INDEX_LIMIT_BYTES)))
    if index.get("format") != FORMAT:
        raise ValueError(f"its format is {index.get('format')!r}, and this tool reads {FORMAT}")
    boards = {board.board: board for board in from_data(list[_Board], index.get("boards")) if board.facts}
    if not boards:
        raise ValueError("none of its boards was reached")
    if name is None and len(boards) == 1:
        (name,) = boards
    if name not in boards:
        raise ValueError(f"choose a board with --board: {', '.join(map(ascii, boards))}")
    return boards[name]


def fixture_of(board: _Board) -> dict[str, Any]:
    assert board.facts
    asked = health.health_questions(Settings(Endpoint("bundle", "localhost", local=True)))
    texts = {path: text for path, text in board.texts.items() if text and _among(path, asked["texts"])}
    paths = [path for path in board.paths if _among(path, asked["paths"])]
    zones = health.numbered_files(texts, health.ZONES)
    policies = health.numbered_files(texts, health.POLICIES)
    soc = catalogue.socs().get(board.facts.soc or "")
    stand_ins = _stand_ins(paths, soc)
    devices = [path for path in paths if path.startswith("/dev/")]
    placed = {"/sys/kernel/debug", *devices, *stand_ins["delegates"], *stand_ins["tools"]}
    fixture = {
        "model": texts.get("/proc/device-tree/model", "").strip("\0\n "),
        "compatible": [entry for entry in texts.get("/proc/device-tree/compatible", "").split("\0") if entry],
        "kernel": board.facts.kernel,
        "os_release": texts.get("/etc/os-release", ""),
        "groups": [soc.family] if soc else [],
        "cpus": min(board.facts.cpus or 4, 64),
        "soc0": health.numbered_files(texts, "/sys/devices/soc0").get("/sys/devices/soc0", {}),
        "thermal": {
            zone["type"]: int(zone["temp"]) for zone in zones.values() if "type" in zone and "temp" in zone
        },
        "cpufreq": {int(folder.rpartition("policy")[2]): files for folder, files in policies.items()},
        "interrupts": {
            name: int(irq) for irq, name in _NPU_INTERRUPT.findall(board.texts.get(health.INTERRUPTS) or "")
        },
        "devices": devices,
        **stand_ins,
        "files": {
            **stand_ins["files"],
            **{path: "simulated" for path in paths if path not in placed},
            **{
                path: text
                for path, text in texts.items()
                if not _among(path, [*_MADE, f"{health.POLICIES}/*", f"{health.ZONES}/*"])
            },
        },
    }
    return {
        key: value for key, value in fixture.items() if value or key in ("model", "compatible", "os_release")
    }


def _among(path: str, globs: list[str]) -> bool:
    return posixpath.normpath(path) == path and any(fnmatchcase(path, glob) for glob in globs)


def _stand_ins(paths: list[str], soc: catalogue.Soc | None) -> dict[str, dict[str, Any]]:
    """What the lab has for those paths, by fixture key. A fixture of the same SoC has the last word."""
    fixtures = [load_fixture(name) for name in fixture_names()]
    alike = [other for other in fixtures if soc and set(soc.compatible) & set(other.compatible)][:1]
    found = {
        key: {
            path: what
            for other in [*fixtures, *alike]
            for path, what in getattr(other, key).items()
            if path in paths
        }
        for key in ("delegates", "tools")
    }
    # The stand-ins read their own settings there.
    settings = {
        path: text for other in alike for path, text in other.files.items() if path.startswith("/lab/")
    }
    return {**found, "files": settings}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Turn a board in a support bundle into a lab fixture.")
    parser.add_argument("bundle", help="the archive that `deploy doctor --bundle` wrote")
    parser.add_argument("--board", help="such as board-2, where the bundle holds several")
    given = parser.parse_args(arguments)
    try:
        fixture = fixture_of(read_board(given.bundle, given.board))
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as fault:
        sys.exit(f"{given.bundle}: cannot make a fixture of it: {fault}")
    print("# Made from a support bundle. Libraries and firmware are the lab's stand-ins.")
    print(yaml.safe_dump(fixture, sort_keys=False, width=110), end="")


if __name__ == "__main__":
    main()
