"""What a simulated board looks like from inside, read from fixtures/NAME.yml."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import yaml

from npufleet.errors import UsageError, suggestion

_FOLDER = Path(__file__).parent / "fixtures"


@dataclass(frozen=True)
class Fixture:
    """The description of a simulated board. Paths are the board's own, such as /dev/galcore."""

    model: str
    compatible: Sequence[str]
    kernel: str
    os_release: str
    groups: Sequence[str] = ()
    cpus: int = 4
    # File name under /sys/devices/soc0 -> content.
    soc0: Mapping[str, str] = field(default_factory=dict)
    # Zone type -> millidegrees.
    thermal: Mapping[str, int] = field(default_factory=dict)
    # Number of a policy's first CPU -> file name -> content.
    cpufreq: Mapping[int, Mapping[str, object]] = field(default_factory=dict)
    # Name in /proc/interrupts -> hardware IRQ.
    interrupts: Mapping[str, int] = field(default_factory=dict)
    devices: Sequence[str] = ()
    # Path -> content.
    files: Mapping[str, object] = field(default_factory=dict)
    # Path -> script.
    programs: Mapping[str, str] = field(default_factory=dict)
    # Path -> the module in tools/ that stands in for the vendor's program there.
    tools: Mapping[str, str] = field(default_factory=dict)
    # Path -> name in personalities.yml.
    delegates: Mapping[str, str] = field(default_factory=dict)
    # Files and folders to leave out.
    without: Sequence[str] = ()


def fixture_names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.yml"))


def load_fixture(name: str, **changes: Any) -> Fixture:
    """Read a fixture. A change replaces a key's value; mappings are merged, and None drops an entry."""
    data = _merged(_read(name), changes)
    known = [item.name for item in fields(Fixture)]
    for key in data:
        if key not in known:
            raise UsageError(f"fixture '{name}': unknown key '{key}'", suggestion(key, known))
    return Fixture(**data)


def _read(name: str) -> dict[str, Any]:
    names = fixture_names()
    if name not in names:
        hint = suggestion(name, names) or f"It has: {', '.join(names)}."
        raise UsageError(f"the lab has no fixture '{name}'", hint)
    data: dict[str, Any] = yaml.safe_load((_FOLDER / f"{name}.yml").read_text(encoding="utf-8"))
    return _merged(_read(data.pop("extends")), data) if "extends" in data else data


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key, {}), value) if isinstance(value, Mapping) else value
    return merged


def fixture_files(fixture: Fixture) -> dict[str, object]:
    """Path -> content, for every plain file but /proc/interrupts."""
    files: dict[str, object] = {
        "/proc/device-tree/model": fixture.model.encode() + b"\0",
        "/proc/device-tree/compatible": "".join(entry + "\0" for entry in fixture.compatible).encode(),
        "/proc/sys/kernel/osrelease": fixture.kernel,
        "/etc/os-release": fixture.os_release,
        **dict.fromkeys(fixture.devices, b""),
    }
    if fixture.soc0:
        soc0 = {"machine": fixture.model, **fixture.soc0}
        files.update({f"/sys/devices/soc0/{name}": value for name, value in soc0.items()})
    for number, (zone, millidegrees) in enumerate(fixture.thermal.items()):
        files[f"/sys/class/thermal/thermal_zone{number}/type"] = zone
        files[f"/sys/class/thermal/thermal_zone{number}/temp"] = millidegrees
    for policy, values in fixture.cpufreq.items():
        files.update({f"/sys/devices/system/cpu/cpufreq/policy{policy}/{n}": v for n, v in values.items()})
    return {**files, **fixture.files}
