"""What to ask a board, and what its answers say it is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from npufleet.inventory import Settings
from npufleet.platforms import catalogue
from npufleet.platforms.availability import backend_availability
from npufleet.platforms.catalogue import GENERIC, Soc
from npufleet.results.boards import Facts, Package, PathFacts

_COMPATIBLE = "/proc/device-tree/compatible"
_MODEL = "/proc/device-tree/model"
_SOC_ID = "/sys/devices/soc0/soc_id"
_OS_RELEASE = "/etc/os-release"
_MEMORY = "/proc/meminfo"
_PACKAGES = ("numpy", "PIL", "onnxruntime", "tflite_runtime", "ai_edge_litert")


@dataclass(frozen=True)
class Probed:
    """The agent's answer to `questions`."""

    hostname: str
    machine: str
    kernel: str
    cpus: int | None
    clock_s: float
    free_bytes: int
    texts: dict[str, str | None]
    paths: dict[str, PathFacts]
    packages: dict[str, Package]
    interrupts: dict[str, int] = field(default_factory=dict)


def questions(settings: Settings) -> dict[str, list[str]]:
    """List the files and packages to probe: those of every backend, since the SoC is not known yet."""
    paths = [path for spec in catalogue.backends().values() for path in (*spec.libraries, spec.device)]
    paths += [
        path for spec in catalogue.compilers().values() for path in spec.on_board + spec.runtime_libraries
    ]
    return {
        "texts": [_COMPATIBLE, _MODEL, _SOC_ID, _OS_RELEASE, _MEMORY],
        "paths": list(dict.fromkeys(filter(None, [*paths, settings.delegate]))),
        "packages": list(_PACKAGES),
    }


def identify(probed: Probed, settings: Settings) -> Facts:
    """Work out a board's SoC, BSP and backends from the probe's answer."""
    soc = catalogue.find_soc(settings.soc) if settings.soc else _match_soc(probed.texts)
    release = parse_os_release(probed.texts.get(_OS_RELEASE) or "")
    memory = re.search(r"MemTotal:\s*(\d{1,15}) kB", probed.texts.get(_MEMORY) or "")
    facts = Facts(
        soc=None if soc.id == GENERIC else soc.id,
        soc_name=None if soc.id == GENERIC else soc.name,
        npu=soc.as_fitted(probed.interrupts).npu,
        bsp=settings.bsp or _bsp(soc, probed.kernel, release),
        model=(probed.texts.get(_MODEL) or "").strip("\0\n ") or None,
        os=release.get("PRETTY_NAME")
        or f"{release.get('NAME', '')} {release.get('VERSION_ID', '')}".strip()
        or None,
        kernel=probed.kernel,
        machine=probed.machine,
        hostname=probed.hostname,
        cpus=probed.cpus,
        memory_bytes=int(memory[1]) * 1024 if memory else None,
        free_bytes=probed.free_bytes,
        packages=probed.packages,
        texts=probed.texts,
        paths=probed.paths,
        interrupts=probed.interrupts,
    )
    return replace(facts, backends=backend_availability(facts, settings))


def _match_soc(texts: Mapping[str, str | None]) -> Soc:
    entries = set((texts.get(_COMPATIBLE) or "").split("\0"))
    soc_id = (texts.get(_SOC_ID) or "").strip()
    known = catalogue.socs().values()
    found = (
        [soc for soc in known if entries.intersection(soc.compatible)]
        or [soc for soc in known if soc.soc_id == soc_id]
        or [soc for soc in known if entries.intersection(soc.fallback)]
    )
    return found[0] if found else catalogue.socs()[GENERIC]


def parse_os_release(text: str) -> dict[str, str]:
    """The variables of an os-release file, without their quotes or stray spaces."""
    lines = (re.fullmatch(r"(\w+)=(.*)", line.strip()) for line in text.splitlines())
    return {line[1]: line[2].strip("\"' ") for line in lines if line}


def _bsp(soc: Soc, kernel: str, release: Mapping[str, str]) -> str | None:
    sources = {"kernel": kernel, "os_version": release.get("VERSION_ID", "")}
    for rule in catalogue.families()[soc.family].bsp:
        if fnmatchcase(release.get("ID", ""), rule.os):
            found = re.match(rule.pattern, sources[rule.source])
            return found[0] if found else None
    return None
