"""The plan: how one board is to run one model. A pure function of facts and tables."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

from npufleet.errors import UsageError, suggestion
from npufleet.inventory import Settings
from npufleet.models import ModelFile
from npufleet.platforms import catalogue
from npufleet.platforms.availability import (
    EXTERNAL,
    RUNTIMES,
    board_backends,
    library_of,
    obstacle,
    provider_of,
    runtime_obstacle,
    soc_of,
    working_runtimes,
)
from npufleet.platforms.catalogue import BackendSpec
from npufleet.results import codes
from npufleet.results.boards import Facts
from npufleet.results.findings import Finding

AUTO = "auto"
_KINDS = ("npu", "gpu", "cpu")


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What the agent is told, and what a release's manifest stores: add fields only with defaults."""

    backend: str
    accelerator: str | None
    # The module of the agent's `runtimes` that loads the model, and the Python package that it uses.
    engine: str
    runtime: str | None
    threads: int
    library: str | None = None
    provider: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    cache_key: str | None = None
    cache_env: dict[str, str] = field(default_factory=dict)
    hides_device: bool = False
    # deploy compiled the model to write its outputs in the NPU's own form.
    padded_outputs: bool = False
    # The compiler, its version and its target, where deploy compiled the model.
    compiled_by: str | None = None

    def serves(self, wanted: str) -> bool:
        return wanted in (AUTO, self.backend, self.accelerator)


def check_backend_name(wanted: str) -> None:
    known = [AUTO, *_KINDS, EXTERNAL, *catalogue.backends()]
    if wanted not in known:
        hint = suggestion(wanted, known) or f"Known: {', '.join(known)}."
        raise UsageError(f"'{wanted}' is not a backend", hint)


def specs_for(file: ModelFile, facts: Facts, settings: Settings) -> list[BackendSpec]:
    kind = "tflite" if file.format == "dla" else file.format
    return [spec for spec in board_backends(facts, settings) if spec.format == kind]


def npu_wanted(facts: Facts, settings: Settings, wanted: str) -> bool:
    named = [spec.accelerator for spec in board_backends(facts, settings) if spec.id == wanted]
    return wanted == "npu" or "npu" in named or (wanted == AUTO and facts.npu is not None)


def plans(
    file: ModelFile,
    facts: Facts,
    settings: Settings,
    wanted: str,
    threads: int | None = None,
    *,
    to_run: bool = True,
) -> list[Plan | Finding]:
    """Each backend that answers to `wanted`, best first: its plan, or the finding that rules it out.

    `file` gives the format; a .dla counts as TFLite, from which it is compiled.

    A model that is only to be installed needs no runtime in the agent's Python: the user's
    application may bring its own.
    """
    soc = soc_of(facts)
    specs = specs_for(file, facts, settings)
    chosen = [spec for spec in specs if answers_to(spec, wanted, soc.on_request)]
    found: list[Plan | Finding] = []
    if not chosen or (
        wanted == AUTO and soc.npu and all(spec.accelerator in ("gpu", "cpu") for spec in chosen)
    ):
        found.append(_no_backend(file, facts, "npu" if wanted == AUTO else wanted, specs))
    for spec in chosen:
        blocked = obstacle(spec, facts) or (runtime_obstacle(spec, facts) if to_run else None)
        if blocked:
            found.append(
                Finding(codes.BACKEND_UNAVAILABLE, "warning", f"{spec.id}: {blocked[0]}", blocked[1])
            )
            continue
        runtimes = working_runtimes(spec, facts) or list(RUNTIMES[spec.format][:1])
        # The other TFLite package may have a kernel that the first lacks; a delegate is built for one.
        for runtime in runtimes if spec.accelerator == "cpu" else runtimes[:1]:
            found.append(_plan(spec, file, facts, runtime, threads or settings.threads or facts.cpus or 1))
    return found


def answers_to(spec: BackendSpec, wanted: str, on_request: tuple[str, ...]) -> bool:
    if spec.experimental:
        return wanted == spec.id
    if wanted == AUTO:
        return spec.id not in on_request
    return wanted in (spec.id, spec.accelerator) or (spec.accelerator is None and wanted in ("npu", "gpu"))


def _no_backend(file: ModelFile, facts: Facts, wanted: str, specs: list[BackendSpec]) -> Finding:
    kind = wanted.upper() if wanted in _KINDS else f"'{wanted}'"
    hint = f"For this file it has: {', '.join(spec.id for spec in specs) or 'nothing'}."
    if facts.soc is None:
        hint += " Its SoC was not recognised: set `soc`, `delegate` or `provider` in the inventory."
    elif wanted == "npu" and facts.npu and file.format == "onnx":
        hint = "Export the model as full-integer TFLite."
    board = f"the {facts.soc_name}" if facts.soc_name else "this board"
    return Finding(
        codes.BACKEND_UNAVAILABLE, "warning", f"{board} has no {kind} backend for .{file.format} files", hint
    )


def _plan(spec: BackendSpec, file: ModelFile, facts: Facts, runtime: str, threads: int) -> Plan:
    library = library_of(spec, facts)
    # A driver loads whatever graph it finds in its cache, so the key covers the model and the driver.
    driver = repr((facts.kernel, facts.os, library, library and facts.paths[library].size, spec.options))
    return Plan(
        backend=spec.id,
        accelerator=spec.accelerator,
        engine=spec.engine or spec.format,
        runtime=runtime,
        threads=threads,
        library=library,
        provider=provider_of(spec, facts),
        options=spec.options,
        env=spec.env,
        cache_key=f"{file.sha256}-{hashlib.sha256(driver.encode()).hexdigest()[:16]}"
        if spec.cache_env
        else None,
        cache_env=spec.cache_env,
        hides_device=spec.hides_device,
    )
