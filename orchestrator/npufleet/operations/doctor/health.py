"""A board's health, from its facts: one check a row, each failure with its fix."""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from npufleet.inventory import Settings
from npufleet.platforms import compilers
from npufleet.platforms.availability import (
    RUNTIMES,
    board_backends,
    compiler_of,
    library_of,
    obstacle,
    runtime_obstacle,
    takes_plain,
)
from npufleet.platforms.catalogue import BackendSpec, read_table, socs
from npufleet.platforms.identity import questions
from npufleet.platforms.logs import UNEXPLAINED, explain
from npufleet.results.boards import Facts
from npufleet.results.diagnosis import Check
from npufleet.results.encoding import from_data
from npufleet_agent.system import interrupts

INTERRUPTS = interrupts.PATH
ZONES = "/sys/class/thermal/thermal_zone*"
POLICIES = "/sys/devices/system/cpu/cpufreq/policy*"

_ZONE_FILES = ("type", "temp", "trip_point_*_type", "trip_point_*_temp")
_POLICY_FILES = ("scaling_governor", "scaling_cur_freq", "scaling_max_freq", "cpuinfo_max_freq")
_DEBUGFS = "/sys/kernel/debug"
_KERNEL_WORDS = re.compile(
    r"galcore|vipsi|ethos|neutron|apusys|mdla|remoteproc|\bcma|thermal|too hot|out of memory", re.I
)
_FULL_BYTES, _LOW_BYTES = 5_000_000, 200_000_000
_CLOCK_SLACK_S = 300
# For a zone that names no point of its own at which it throttles.
_HOT_C = 85.0
_MARGIN_C = 5.0


@dataclass(frozen=True)
class Expected:
    firmware: str | None = None
    debugfs: str | None = None
    no_device: str | None = None
    files: tuple[str, ...] = ()
    no_files: str | None = None
    extra: tuple[str, ...] = ()


@functools.cache
def _table() -> dict[str, Expected]:
    return from_data(dict[str, Expected], read_table("health"))


def health_questions(settings: Settings) -> dict[str, list[str]]:
    """Those of `identity`, and what the checks and a bundle need beside them."""
    asked, known = questions(settings), _table().values()
    texts = [f"{ZONES}/{name}" for name in _ZONE_FILES] + [f"{POLICIES}/{name}" for name in _POLICY_FILES]
    texts += ["/sys/devices/soc0/family", "/sys/devices/soc0/revision"]
    texts += [path for expected in known for path in expected.extra]
    paths = [
        _DEBUGFS,
        *(
            path
            for expected in known
            for path in (expected.firmware, expected.debugfs, *expected.files)
            if path
        ),
    ]
    return {**asked, "texts": [*asked["texts"], *texts], "paths": [*asked["paths"], *paths]}


def python_checks(facts: Facts) -> Iterator[Check]:
    """Either format's runtime will do for a board, so the lack of one is only a warning."""
    yield Check("python", "ok", f"Python {facts.python}")
    lacks = {
        kind: runtime_obstacle(BackendSpec(id="cpu", format=kind, accelerator="cpu"), facts)
        for kind in RUNTIMES
    }
    numpy = _versions(facts, "numpy")
    yield Check("numpy", "ok", numpy) if numpy else Check("numpy", "failed", *lacks["tflite"] or ("", None))
    for kind, lack in lacks.items():
        if not numpy:
            yield Check(kind, "skipped", "it needs numpy")
        elif lack is None:
            yield Check(kind, "ok", _versions(facts, *RUNTIMES[kind]))
        else:
            yield Check(kind, "failed" if all(lacks.values()) else "warning", *lack)
    pillow = _versions(facts, "PIL").replace("PIL", "Pillow")
    yield Check("pillow", "ok", pillow or "no Pillow, so photos are prepared on this computer")


def npu_checks(facts: Facts, settings: Settings) -> Iterator[Check]:
    expected = _table().get(facts.soc or "", Expected())
    yield _soc(facts)
    specs = accelerator_specs(facts, settings)
    if specs:
        yield _delegate(specs, facts)
    for device in dict.fromkeys(spec.device for spec in specs if spec.device):
        lack = obstacle(BackendSpec(id="", format="tflite", accelerator=None, device=device), facts)
        if lack is None:
            yield Check("device", "ok", f"{device} can be opened (mode {facts.paths[device].mode:04o})")
        else:
            hint = lack[1] if device in facts.paths else expected.no_device or lack[1]
            yield Check("device", "failed", lack[0], hint)
    if expected.firmware:
        yield _firmware(expected.firmware, facts, settings)
    if expected.files and not settings.launcher:
        yield _firmware_files(expected, facts)
    if expected.debugfs:
        yield _debugfs(expected.debugfs, facts)
    yield from _compiler(specs, facts, settings)
    yield from _onnx_provider(facts)


def accelerator_specs(facts: Facts, settings: Settings) -> list[BackendSpec]:
    """The ways in which a TFLite model reaches the board's best accelerator."""
    specs = [spec for spec in board_backends(facts, settings) if spec.format == "tflite" and spec.libraries]
    usual = [spec for spec in specs if not spec.experimental or spec.id == settings.backend]
    own = [spec for spec in usual if spec.accelerator is None]
    return own or [spec for spec in usual if spec.accelerator == ("npu" if facts.npu else "gpu")]


def system_checks(facts: Facts) -> Iterator[Check]:
    yield _space(facts)
    yield _clock(facts.clock_offset_s)
    yield _governor(facts.texts)
    yield _temperature(facts.texts)


def kernel_lines(log: str) -> str:
    """The lines of the kernel's log that concern an NPU, its memory or its heat."""
    lines = (line[:500] for line in log.splitlines() if "command line" not in line)
    return "".join(line + "\n" for line in filter(_KERNEL_WORDS.search, lines))


def kernel_check(lines: str | None) -> Check:
    if lines is None:
        return Check("kernel-log", "skipped", "this login cannot run dmesg", "Use --become.")
    for finding in explain(lines):
        # A healthy kernel's log is full of failed probes.
        if finding.severity != "info" and finding.code != UNEXPLAINED:
            return Check("kernel-log", "warning", f"since the last boot, {finding.message}", finding.hint)
    return Check("kernel-log", "ok", "no known fault of an NPU")


def numbered_files(texts: Mapping[str, str | None], folders: str) -> dict[str, dict[str, str]]:
    """Folder -> file name -> content, for the folders that match a glob."""
    found: dict[str, dict[str, str]] = {}
    for path, text in texts.items():
        folder, name = posixpath.split(path)
        if text is not None and fnmatchcase(folder, folders):
            found.setdefault(folder, {})[name] = text.strip()
    return found


def _versions(facts: Facts, *names: str) -> str:
    working = {
        name: package for name, package in facts.packages.items() if name in names and not package.error
    }
    return ", ".join(f"{name} {package.version or ''}".strip() for name, package in working.items())


def _soc(facts: Facts) -> Check:
    if facts.soc is None:
        hint = "If it is an i.MX or a Genio, set `soc` in the inventory, and send us the --bundle."
        return Check("soc", "warning", f"not a known SoC: {facts.model or facts.machine}", hint)
    parts = [facts.soc_name, facts.npu or "no NPU", facts.bsp and f"BSP {facts.bsp}", facts.model]
    if facts.npu is None and socs()[facts.soc].npu:
        hint = "The Lite and UltraLite parts have none. On others, enable the NPU in the device tree."
        return Check("soc", "warning", ", ".join(filter(None, parts)), hint)
    return Check("soc", "ok", ", ".join(filter(None, parts)))


def _delegate(specs: list[BackendSpec], facts: Facts) -> Check:
    libraries = [path for spec in specs if (path := library_of(spec, facts))]
    usable = [path for path in libraries if facts.paths[path].readable and facts.paths[path].size]
    if usable:
        return Check("delegate", "ok", ", ".join(dict.fromkeys(usable)))
    if libraries:
        return Check(
            "delegate", "failed", f"{libraries[0]} is empty or unreadable", "Install its package again."
        )
    lack = obstacle(replace(specs[0], device=None), facts) or ("no library was found", None)
    return Check("delegate", "failed" if facts.npu or specs[0].accelerator is None else "warning", *lack)


def _firmware(path: str, facts: Facts, settings: Settings) -> Check:
    if path in facts.paths and facts.paths[path].size:
        return Check("firmware", "ok", path)
    if settings.launcher:
        return Check("firmware", "skipped", f"the kernel loads {path} from outside the container")
    message = f"{path} is {'empty' if path in facts.paths else 'missing'}"
    return Check("firmware", "failed", message, "Install the NPU's firmware from the same BSP as the kernel.")


def _firmware_files(expected: Expected, facts: Facts) -> Check:
    """Never a failure: their places are known from few images, and the model's check shows what works."""
    if missing := [path for path in expected.files if path not in facts.paths]:
        return Check("firmware", "warning", f"missing: {', '.join(missing)}", expected.no_files)
    return Check("firmware", "ok", ", ".join(expected.files))


def _debugfs(path: str, facts: Facts) -> Check:
    """Never a failure: the verdict rests on interrupts, and these files serve the vendor's own tools."""
    folder = posixpath.dirname(path)
    if path in facts.paths and facts.paths[path].readable:
        return Check("debugfs", "ok", f"{folder} can be read")
    if path in facts.paths or (_DEBUGFS in facts.paths and not facts.paths[_DEBUGFS].readable):
        return Check(
            "debugfs",
            "warning",
            f"this login cannot read {folder}",
            "Use --become. The verdict does not need it.",
        )
    hint = f"Run `mount -t debugfs none {_DEBUGFS}`. The verdict does not need it."
    return Check("debugfs", "warning", f"{folder}, which shows the NPU's load, is missing", hint)


def _compiler(specs: list[BackendSpec], facts: Facts, settings: Settings) -> Iterator[Check]:
    """A board is healthy without one: it runs models that were compiled elsewhere."""
    for spec in specs[:1]:
        compiler = compiler_of(spec)
        if compiler is None:
            return
        lack = compilers.lack(compiler, facts, settings)
        if lack is None:
            yield Check("compiler", "ok", compilers.tools(compiler, facts, settings)[0].title)
        elif takes_plain(spec, facts):
            yield Check(
                "compiler", "ok", f"no {compiler.name}, but this BSP's delegate converts a model at load"
            )
        else:
            yield Check("compiler", "warning", f"only compiled models can use the NPU: {lack}", compiler.hint)


def _onnx_provider(facts: Facts) -> Iterator[Check]:
    offers = [offer for offer in facts.backends if offer.format == "onnx" and offer.accelerator == "npu"]
    usable = [offer.name for offer in offers if offer.available]
    if usable:
        yield Check("onnx-provider", "ok", ", ".join(usable))
    elif offers and _versions(facts, "onnxruntime"):
        yield Check(
            "onnx-provider", "warning", f"ONNX models cannot use the NPU: {offers[0].reason}", offers[0].hint
        )


def _space(facts: Facts) -> Check:
    if facts.free_bytes is None:
        return Check("space", "skipped", "the free space could not be read")
    message = f"{facts.free_bytes / 1e6:,.0f} MB free in {facts.deploy_dir}"
    if facts.free_bytes >= _LOW_BYTES:
        return Check("space", "ok", message)
    hint = "Free some space, or set deploy_dir in the inventory to a folder on a larger disk."
    return Check("space", "failed" if facts.free_bytes < _FULL_BYTES else "warning", message, hint)


def _clock(offset_s: float | None) -> Check:
    if offset_s is None:
        return Check("clock", "skipped", "the date could not be read")
    if abs(offset_s) <= _CLOCK_SLACK_S:
        return Check("clock", "ok", "within 5 minutes of this computer's")
    span = (
        f"{abs(offset_s) / 86400:.0f} days"
        if abs(offset_s) > 2 * 86400
        else f"{abs(offset_s) / 60:.0f} minutes"
    )
    hint = "Set it with NTP or `date -s`. Timings and releases do not depend on it, but TLS does."
    return Check(
        "clock", "warning", f"{span} {'ahead of' if offset_s > 0 else 'behind'} this computer's", hint
    )


def _governor(texts: Mapping[str, str | None]) -> Check:
    policies = numbered_files(texts, POLICIES).values()
    names = list(
        dict.fromkeys(policy["scaling_governor"] for policy in policies if "scaling_governor" in policy)
    )
    if not names:
        return Check("governor", "ok", "the CPU has no frequency scaling")
    for policy in policies:
        allowed, best = _thousands(policy.get("scaling_max_freq")), _thousands(policy.get("cpuinfo_max_freq"))
        if allowed and best and allowed < best:
            message = f"the CPU is held to {allowed:.0f} of {best:.0f} MHz"
            return Check(
                "governor", "warning", message, "Heat or scaling_max_freq does that. Timings will be slow."
            )
    if {"powersave", "userspace"}.intersection(names):
        hint = f"Write `performance` to each {POLICIES}/scaling_governor."
        return Check("governor", "warning", f"{', '.join(names)}: the CPU does not speed up under load", hint)
    note = "" if names == ["performance"] else "; `performance` gives steadier timings"
    return Check("governor", "ok", ", ".join(names) + note)


def _temperature(texts: Mapping[str, str | None]) -> Check:
    zones = []
    for folder, files in numbered_files(texts, ZONES).items():
        trips = [
            _thousands(files.get(name[:-4] + "temp")) for name, kind in files.items() if kind == "passive"
        ]
        now_c, limit_c = _thousands(files.get("temp")), min(filter(None, trips), default=_HOT_C)
        if now_c is not None:
            zones.append((limit_c - now_c, now_c, files.get("type", posixpath.basename(folder))))
    if not zones:
        return Check("temperature", "skipped", "the board has no sensor that can be read")
    margin_c, now_c, name = min(zones)
    if margin_c > _MARGIN_C:
        return Check("temperature", "ok", f"{now_c:.0f} C at {name}")
    message = f"{now_c:.0f} C at {name}, where throttling is expected from {now_c + margin_c:.0f} C"
    return Check("temperature", "warning", message, "Fit a heat sink or a fan before you measure.")


def _thousands(text: str | None) -> float | None:
    return int(text) / 1000 if text and re.fullmatch(r"-?[0-9]{1,12}", text) else None
