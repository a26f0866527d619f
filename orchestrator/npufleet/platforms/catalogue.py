"""The tables of SoCs and backends in `data/`, as records."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import yaml

from npufleet.errors import UsageError, suggestion
from npufleet.results.encoding import from_data

GENERIC = "generic"


@dataclass(frozen=True, kw_only=True)
class Soc:
    id: str
    name: str
    family: str
    compatible: tuple[str, ...] = ()
    fallback: tuple[str, ...] = ()
    soc_id: str | None = None
    npu: str | None = None
    backends: tuple[str, ...] = ()
    on_request: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class BackendSpec:
    id: str
    format: str
    # None where the user named the delegate or provider, so that we cannot know.
    accelerator: Literal["npu", "gpu", "cpu"] | None
    # Alternatives, best first. Libraries may be globs.
    libraries: tuple[str, ...] = ()
    providers: tuple[str, ...] = ()
    device: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # Turns on the driver's cache of compiled graphs; "{cache}" stands for its folder.
    cache_env: dict[str, str] = field(default_factory=dict)
    # It chooses a device by itself and does not say which, so its verdict is `unknown`.
    hides_device: bool = False
    # What to do about a missing library or provider.
    hint: str | None = None


@dataclass(frozen=True)
class BspRule:
    os: str
    source: Literal["kernel", "os_version"]
    pattern: str


@dataclass(frozen=True)
class Family:
    id: str
    bsp: tuple[BspRule, ...]


def read_table(name: str) -> Any:
    text = (Path(__file__).parent / "data" / f"{name}.yml").read_text(encoding="utf-8")
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def _entries(name: str) -> dict[str, Any]:
    return {key: {**entry, "id": key} for key, entry in read_table(name).items()}


@functools.cache
def socs() -> dict[str, Soc]:
    return from_data(dict[str, Soc], _entries("socs"))


@functools.cache
def backends() -> dict[str, BackendSpec]:
    return from_data(dict[str, BackendSpec], _entries("backends"))


@functools.cache
def families() -> dict[str, Family]:
    return from_data(dict[str, Family], _entries("families"))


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
