"""Which backends a board can use, and why each other one is out."""

from __future__ import annotations

import posixpath
from dataclasses import replace
from fnmatch import fnmatchcase

from npufleet.inventory import Settings
from npufleet.platforms import catalogue, compilers
from npufleet.platforms.catalogue import GENERIC, BackendSpec, CompilerSpec, Soc
from npufleet.platforms.stdlib import stdlib_hint
from npufleet.results.boards import Facts, Offer, PathFacts

# The packages that run each format, best first. Vendors build their delegates for tflite_runtime.
RUNTIMES = {"tflite": ("tflite_runtime", "ai_edge_litert"), "onnx": ("onnxruntime",)}
EXTERNAL = "external"
# Drivers that have further nodes, which their runtime opens too.
_NODE_PATTERNS = {"apusys": "apusys*"}

Obstacle = tuple[str, str | None]


def soc_of(facts: Facts) -> Soc:
    return catalogue.socs()[facts.soc or GENERIC].as_fitted(facts.interrupts)


def board_backends(facts: Facts, settings: Settings) -> list[BackendSpec]:
    """The SoC's backends, best first, with the inventory's changes; the CPU's come last."""
    soc = soc_of(facts)
    specs = [catalogue.backends()[name] for name in (*soc.backends, *soc.on_request)]
    specs = _with_provider(_with_delegate(specs, settings), settings)
    return [*specs, *(BackendSpec(id="cpu", format=kind, accelerator="cpu") for kind in RUNTIMES)]


def backend_availability(facts: Facts, settings: Settings) -> tuple[Offer, ...]:
    """Say of each of the board's backends whether it can be used and, if not, why."""
    found = []
    for spec in board_backends(facts, settings):
        blocked = obstacle(spec, facts) or runtime_obstacle(spec, facts)
        reason, hint = blocked or _limit(spec, facts, settings) or (None, None)
        found.append(Offer(spec.id, spec.format, spec.accelerator, not blocked, reason, hint))
    return tuple(found)


def compiler_of(spec: BackendSpec) -> CompilerSpec | None:
    return catalogue.compilers()[spec.compiler] if spec.compiler else None


def takes_plain(spec: BackendSpec, facts: Facts) -> bool:
    """Whether it can load a model that was not compiled for it."""
    return not spec.compiler or bool(spec.plain_on_bsp and fnmatchcase(facts.bsp or "", spec.plain_on_bsp))


def runtime_major(compiler: CompilerSpec, facts: Facts) -> str | None:
    """The major version that the compiler must have, where the board's libraries tell it."""
    paths = [path for path in facts.paths for glob in compiler.runtime_libraries if fnmatchcase(path, glob)]
    majors = {path.rpartition(".so.")[2].partition(".")[0] for path in paths}
    return majors.pop() if len(majors) == 1 else None


def working_runtimes(spec: BackendSpec, facts: Facts) -> list[str]:
    if spec.runtime:
        return [spec.runtime]
    return [
        name for name in RUNTIMES[spec.format] if name in facts.packages and not facts.packages[name].error
    ]


def library_of(spec: BackendSpec, facts: Facts) -> str | None:
    return next(
        (path for glob in spec.libraries for path in facts.paths if path == glob or fnmatchcase(path, glob)),
        None,
    )


def provider_of(spec: BackendSpec, facts: Facts) -> str | None:
    if spec.libraries:
        return next(iter(spec.providers), None)
    built_in = facts.packages["onnxruntime"].providers if "onnxruntime" in facts.packages else ()
    return next((name for name in spec.providers if name in built_in), None)


def obstacle(spec: BackendSpec, facts: Facts) -> Obstacle | None:
    """What the BSP lacks for this backend, with the fix."""
    if spec.libraries and not library_of(spec, facts):
        return f"{spec.libraries[0].rstrip('*')} is missing", spec.hint
    if spec.providers and not provider_of(spec, facts):
        return runtime_obstacle(spec, facts) or (
            f"this build of ONNX Runtime has no {' or '.join(spec.providers)}",
            spec.hint,
        )
    if spec.device is None:
        return None
    node = facts.paths.get(spec.device)
    if node is None:
        return f"{spec.device} is missing", "Check that the device tree enables it and its driver is loaded."
    if not (node.readable and node.writable):
        return f"this login cannot open {spec.device}", _access_hint(spec.device, node)
    return None


def _access_hint(device: str, node: PathFacts) -> str:
    if node.group not in (None, "root") and node.mode & 0o060 == 0o060:
        return f"Use --become; or run `sudo usermod -aG {node.group} $USER` on the board, and log in again."
    name = posixpath.basename(device)
    rule = f'KERNEL=="{_NODE_PATTERNS.get(name, name)}", GROUP="video", MODE="0660"'
    return (
        f"Use --become; or put {rule} in /etc/udev/rules.d/99-npu.rules, add the login to the group "
        "video, and reboot."
    )


def runtime_obstacle(spec: BackendSpec, facts: Facts) -> Obstacle | None:
    """What the board's Python lacks for this backend, with the fix."""
    hint = "Add it to the image. If it is in a container or another Python, set deploy_launcher or `python`."
    for needed in [("numpy",)] if spec.runtime else [("numpy",), RUNTIMES[spec.format]]:
        errors = {name: facts.packages[name].error for name in needed if name in facts.packages}
        if not errors:
            return f"the board's Python has no {' or '.join(needed)}", hint
        if all(errors.values()):
            name, error = next(iter(errors.items()))
            return (
                f"{name} is installed but does not work: {error}",
                stdlib_hint(error or "") or "Check that it was built for this numpy.",
            )
    return None


def _limit(spec: BackendSpec, facts: Facts, settings: Settings) -> Obstacle | None:
    """What narrows the use of a backend that is there."""
    if spec.experimental:
        return "experimental", f"It runs only with --backend {spec.id}."
    compiler = compiler_of(spec)
    if compiler and not takes_plain(spec, facts) and (lack := compilers.lack(compiler, facts, settings)):
        return f"only for files that are compiled already: {lack}", compiler.hint
    return None


def _with_delegate(specs: list[BackendSpec], settings: Settings) -> list[BackendSpec]:
    """Apply the inventory's delegate and its options.

    A named library counts as a known backend's only if it bears its file name, or `backend` says so.
    """
    delegates = [spec for spec in specs if spec.format == "tflite" and spec.libraries]
    named = [spec for spec in delegates if spec.id == settings.backend]
    if settings.delegate:
        stem = _stem(settings.delegate)
        named = [spec for spec in delegates if stem in map(_stem, spec.libraries)] or named
        if not named:
            own = BackendSpec(id=EXTERNAL, format="tflite", accelerator=None, libraries=(settings.delegate,))
            return [replace(own, options=dict(settings.delegate_options)), *specs]
    chosen = (named or [spec for spec in delegates if not spec.runtime])[:1]
    return [
        replace(
            spec,
            libraries=(settings.delegate,) if settings.delegate else spec.libraries,
            options={**spec.options, **settings.delegate_options},
        )
        if chosen and spec.libraries == chosen[0].libraries
        else spec
        for spec in specs
    ]


def _with_provider(specs: list[BackendSpec], settings: Settings) -> list[BackendSpec]:
    specs = [
        replace(spec, options={**spec.options, **settings.provider_options}) if spec.providers else spec
        for spec in specs
    ]
    if not settings.provider:
        return specs
    name = settings.provider.removesuffix("ExecutionProvider") + "ExecutionProvider"
    others = [spec for spec in specs if not spec.providers]
    if name == "CPUExecutionProvider":
        return others
    own = BackendSpec(id=EXTERNAL, format="onnx", accelerator=None, options=dict(settings.provider_options))
    known = [spec for spec in specs if name in spec.providers]
    return [*(replace(spec, providers=(name,)) for spec in known or [own]), *others]


def _stem(library: str) -> str:
    return posixpath.basename(library).partition(".")[0]
