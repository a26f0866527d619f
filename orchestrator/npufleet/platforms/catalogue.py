"""The tables of SoCs and backends in `data/`, as records."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from npufleet.caching import once
from npufleet.errors import UsageError, suggestion
from npufleet.results.encoding import from_data

GENERIC = "generic"


@dataclass(frozen=True)
class Cores:
    """The hardware interrupts of an NPU and a GPU whose shared driver names them by which are enabled."""

    driver: str
    npu: int
    gpu: int
    backends_without_npu: tuple[str, ...]

    def names(self, interrupts: Mapping[str, int]) -> dict[int, str]:
        return {number: name for name, number in interrupts.items() if name.startswith(self.driver)}


@dataclass(frozen=True)
class CompilerRecipe:
    target: str
    flags: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Soc:
    """One entry of socs.yml."""

    id: str
    name: str
    family: str
    compatible: tuple[str, ...] = ()
    fallback: tuple[str, ...] = ()
    soc_id: str | None = None
    npu: str | None = None
    # What its NPU's compiler calls it, and that compiler's further flags.
    compiler_target: str | None = None
    compiler_flags: tuple[str, ...] = ()
    # What is tried if the compiler fails with those.
    second_try: CompilerRecipe | None = None
    backends: tuple[str, ...] = ()
    on_request: tuple[str, ...] = ()
    cores: Cores | None = None

    def as_fitted(self, interrupts: Mapping[str, int]) -> Soc:
        """This SoC, without its NPU if a board's interrupts show that the board lacks it."""
        names = self.cores.names(interrupts) if self.cores else {}
        if self.cores and names and self.cores.npu not in names:
            return replace(self, npu=None, backends=self.cores.backends_without_npu, on_request=())
        return self


@dataclass(frozen=True, kw_only=True)
class BackendSpec:
    """One entry of backends.yml."""

    id: str
    format: str
    # None where the user named the delegate or provider, so that we cannot know.
    accelerator: Literal["npu", "gpu", "cpu"] | None
    # Alternatives, best first. Libraries may be globs.
    libraries: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    device: str | None = None
    # The key in compilers.yml of what compiles a model for it, and the BSPs (a glob) that can do without.
    compiler: str | None = None
    plain_on_bsp: str | None = None
    # The module of the agent's `runtimes`, where it is not the format's; and the runtime's name, where
    # it is the library itself and no Python package.
    engine: str | None = None
    runtime: str | None = None
    # It runs only when named.
    experimental: bool = False
    options: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # Turns on the driver's cache of compiled graphs; "{cache}" stands for its folder.
    cache_env: dict[str, str] = field(default_factory=dict)
    # It chooses a device by itself and does not say which, so its verdict is `unknown`.
    hides_device: bool = False
    # What to do about a missing library or provider.
    hint: str | None = None


@dataclass(frozen=True, kw_only=True)
class CompilerSpec:
    """One entry of compilers.yml."""

    id: str
    name: str
    # The `compiled_for` of its output, and how a message names that NPU.
    makes: str
    npu_name: str
    # Where to find it, best first: the inventory's variable, the board, then this computer.
    setting: str | None = None
    on_board: tuple[str, ...] = ()
    host_programs: tuple[str, ...] = ()
    host_module: str | None = None
    host_package: str | None = None
    # "{target}" stands for the SoC's `compiler_target`.
    flags: tuple[str, ...]
    host_flags: tuple[str, ...] = ()
    float_flags: tuple[str, ...] = ()
    # With this flag, the model writes its outputs in the NPU's own form.
    padding_flag: str | None = None
    # It trades speed for accuracy, so it is worth a try after a wrong answer.
    accuracy_flag: str | None = None
    # The board's package whose version the compiler should have.
    board_package: str | None = None
    # Globs of a library whose suffix is the runtime's version, where the majors of both must be equal.
    runtime_libraries: tuple[str, ...] = ()
    # It runs in a folder that holds model.tflite, and writes `output` there.
    files: tuple[str, ...]
    output: str
    hint: str


@dataclass(frozen=True)
class BspRule:
    os: str
    source: Literal["kernel", "os_version"]
    pattern: str


@dataclass(frozen=True)
class Family:
    id: str
    bsp: tuple[BspRule, ...]
    gpu_counters: tuple[str, ...] = ()


def read_table(name: str) -> Any:
    text = (Path(__file__).parent / "data" / f"{name}.yml").read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _entries(name: str) -> dict[str, Any]:
    return {key: {**entry, "id": key} for key, entry in read_table(name).items()}


@once
def socs() -> dict[str, Soc]:
    return from_data(dict[str, Soc], _entries("socs"))


@once
def backends() -> dict[str, BackendSpec]:
    return from_data(dict[str, BackendSpec], _entries("backends"))


@once
def compilers() -> dict[str, CompilerSpec]:
    return from_data(dict[str, CompilerSpec], _entries("compilers"))


@once
def families() -> dict[str, Family]:
    return from_data(dict[str, Family], _entries("families"))


def npu_name(compiled_for: str) -> str:
    """How a message names the NPU that a file is compiled for, such as "the Ethos-U NPU"."""
    return {spec.makes: spec.npu_name for spec in compilers().values()}[compiled_for]


def find_soc(word: str) -> Soc:
    """The SoC that a user named, as `imx8mp` or as `i.MX 8M Plus`."""
    for soc in socs().values():
        if _bare(word) in (_bare(soc.id), _bare(soc.name)):
            return soc
    known = f"Known: {', '.join(socs())}."
    raise UsageError(
        f"'{word}' is not a known SoC", " ".join(filter(None, [suggestion(word, socs()), known]))
    )


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
