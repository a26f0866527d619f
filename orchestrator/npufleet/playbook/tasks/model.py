"""The model tasks. Each is the command of its name, with the options' names as keys."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from npufleet.errors import UsageError
from npufleet.fleet import Fleet
from npufleet.inference.request import check_release_name, is_model_file
from npufleet.models.description.settings import OVERRIDES
from npufleet.operations.releases.rollout import Push
from npufleet.platforms.plan import check_backend_name
from npufleet.playbook.action import Action, Arguments, TaskCall
from npufleet.playbook.values import Converter, anything, comma_list, count, flag, number, one_of, text, texts
from npufleet.results.document import Run, exit_code_of
from npufleet.results.records import Problem
from npufleet.results.releases import PushResult, StatusResult
from npufleet.text.durations import parse_duration

Operation = Callable[[Fleet, TaskCall, Path | None], Run[Any]]

# Where Fleet's keyword is not the option's name.
_KEYWORDS = {
    **{
        name: f"{name}_s"
        for name in ("timeout", "lock_timeout", "health_timeout", "min_time", "cooldown", "duration")
    },
    "max_latency": "max_latency_ms",
    "cool_to": "cool_to_c",
}
_FILES = ("source", "labels", "dataset", "images", "video")


def _seconds(value: Any) -> float:
    return parse_duration(text(value), "s")


def _backend(value: Any) -> str:
    check_backend_name(text(value))
    return text(value)


def _backends(value: Any) -> list[str]:
    return [_backend(name) for name in comma_list(value)]


def _ranges(value: Any) -> list[int]:
    spans = [re.fullmatch(r"([0-9]{1,3})(?:-([0-9]{1,3}))?", word) for word in comma_list(value)]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0) for span in spans]
    if not all(ranges):
        raise ValueError("must be numbers or ranges", "Such as [1, 4] or 4-7.")
    return [found for span in ranges for found in span]


def _release(value: Any) -> str:
    return check_release_name(text(value))


def _options(call: TaskCall) -> dict[str, Any]:
    """A task's arguments as Fleet's keywords, with its files found."""
    options: dict[str, Any] = {}
    for name, value in call.arguments.items():
        if name in _LAYOUT:
            options.setdefault("layout", {})[name] = value
        elif name in _FILES:
            options[name] = call.find(value, cwd_too=True)
        elif name in ("inputs", "verify"):
            options[name] = [_input(call, pattern) for pattern in value]
        elif name in ("model", "models"):
            found = [
                call.find(model, cwd_too=True) if is_model_file(model) else model for model in texts(value)
            ]
            options[name] = found if name == "models" else found[0]
        else:
            options[_KEYWORDS.get(name, name)] = value
    return options


def _input(call: TaskCall, name: str) -> str:
    for folder in call.folders("files", cwd_too=True) if re.search(r"[*?[]", name) else ():
        pattern = os.path.join(glob.escape(str(folder)), os.path.expanduser(name))
        if not (folder / name).exists() and glob.glob(pattern, recursive=True):
            return pattern
    return call.find(name, cwd_too=True)


def _push(fleet: Fleet, call: TaskCall, out: Path | None) -> Run[Any]:
    return fleet.push(**_options(call), check=call.check, out=out)


def is_rollout(call: TaskCall) -> bool:
    return call.action.name == "push" and bool(call.arguments.keys() & _ROLLING)


def operate(fleet: Fleet, calls: Sequence[TaskCall], out: Path | None) -> Run[Any]:
    """Run a model task as one operation. Only in a rollout may the calls differ in their arguments."""
    first = calls[0]
    if any(map(is_rollout, calls)):
        pushes = {call.login.board.name: Push.of(**_options(call)) for call in calls}
        return first.connections.roll_out(fleet, pushes, first.check, out)
    assert first.action.on_fleet is not None
    return first.action.on_fleet(fleet, first, out)


def leaves_files(call: TaskCall) -> bool:
    verifies = call.arguments.keys() & {"verify", *_GATES} or (is_rollout(call) and call.login.settings.gates)
    return call.action.measures or (bool(verifies) and not call.check)


def _rollback(fleet: Fleet, call: TaskCall, out: Path | None) -> Run[Any]:
    if not call.check:
        return fleet.rollback(**call.arguments, out=out)
    run = fleet.status(out=None)
    results = tuple(
        _forecast(result, call.arguments["name"], call.arguments.get("to")) for result in run.results
    )
    return Run(command="rollback", results=results, exit_code=exit_code_of(results))


def _forecast(found: StatusResult, name: str, to: str | None) -> PushResult:
    result = PushResult(
        board=found.board, status=found.status, error=found.error, simulated=found.simulated, check=True
    )
    release = next((model for model in found.models if model.name == name), None)
    if found.status != "ok":
        return result
    if release and to and (release.sha256 or "").startswith(to.lower()):
        return replace(result, changed=False, path=release.path)
    if release and any(digest.startswith((to or "").lower()) for digest in release.history):
        return replace(result, changed=True, path=release.path)
    return replace(result, status="failed", error=Problem(f"'{name}' has no such release to go back to"))


def _verify(fleet: Fleet, call: TaskCall, out: Path | None) -> Run[Any]:
    operation: Callable[..., Run[Any]] = fleet.verify_command if "command" in call.arguments else fleet.verify
    return operation(**_options(call), out=out)


def _model_or_command(given: Arguments) -> None:
    if ("model" in given) == ("command" in given):
        raise UsageError("verify needs either `model` or `command`")
    idle = [name for name in given if name not in ("command", "require", "timeout", "lock_timeout")]
    if "command" in given and idle:
        raise UsageError(f"`{idle[0]}` needs a model", "With `command`, only require and the timeouts apply.")


def _bench(fleet: Fleet, call: TaskCall, out: Path | None) -> Run[Any]:
    options = _options(call)
    axes = {"backends": options.pop("backend", ()), "thread_counts": options.pop("threads", ())}
    return fleet.bench(**axes, **options, out=out)


def _eval(fleet: Fleet, call: TaskCall, out: Path | None) -> Run[Any]:
    options = _options(call)
    return fleet.eval(backends=options.pop("backend", ()), **options, out=out)


def _action(name: str, operation: Operation, parameters: Mapping[str, Converter], **rest: Any) -> Action:
    def check_files(call: TaskCall) -> None:
        found = _options(call)
        if "serial" in found and call.cache.once("serial", lambda: found["serial"]) != found["serial"]:
            raise UsageError("a rollout has one `serial`, and the boards differ in it", "Give all the same.")
        # The operation would miss an argument that is not known yet, such as the name of a rollout.
        if not call.unknown:
            key = repr(
                (found, call.login.settings.gates, call.login.settings.stop, call.login.settings.start)
            )
            call.cache.once(
                key,
                lambda: call.connections.rehearse(call.login, lambda fleet, out: operation(fleet, call, out)),
            )

    return Action(name=name, parameters=parameters, on_fleet=operation, check_files=check_files, **rest)


_LAYOUT: Mapping[str, Converter] = {
    option.name: flag if option.type is bool else one_of(*option.choices) if option.choices else anything
    for option in OVERRIDES
}
_LOADING: Mapping[str, Converter] = {
    "backend": _backend,
    "threads": count,
    "source": text,
    "force": flag,
    "timeout": _seconds,
    **_LAYOUT,
}
_DECODING: Mapping[str, Converter] = {**_LOADING, "labels": text, "conf": number, "iou": number}
_LOCKED: Mapping[str, Converter] = {"lock_timeout": _seconds}
_GATES: Mapping[str, Converter] = {
    "require": one_of("delegated", "proven"),
    "min_delegated": text,
    "max_latency": lambda value: parse_duration(text(value), "ms"),
    "min_speedup": number,
}
_ROLLOUT: Mapping[str, Converter] = {
    "serial": comma_list,
    "verify": texts,
    **dict.fromkeys(("stop", "start", "health"), text),
    "health_timeout": _seconds,
}
_METHOD: Mapping[str, Converter] = {
    "backend": _backends,
    "threads": _ranges,
    "runs": count,
    "min_runs": count,
    "min_time": _seconds,
    "profile": flag,
    "cooldown": _seconds,
    "cool_to": number,
    "cores": _ranges,
    "governor": text,
}
_SCORING: Mapping[str, Converter] = {
    "dataset": text,
    "backend": _backends,
    "images": text,
    "limit": count,
    "cpu": flag,
    **dict.fromkeys(("min_map", "min_top1", "max_drop"), number),
}

_ROLLING = {*_ROLLOUT, *_GATES} - {"health_timeout"}
# A result may quote these.
SHELL_LINES = ("stop", "start", "health", "command", "launch")

ACTIONS = (
    _action(
        "push",
        _push,
        {"model": text, "name": _release, **_ROLLOUT, **_GATES, **_LOCKED, **_DECODING},
        required=("model",),
    ),
    _action("rollback", _rollback, {"name": _release, "to": text}, required=("name",)),
    _action(
        "run",
        lambda fleet, call, out: fleet.run(**_options(call), out=out),
        {"model": text, "inputs": texts, "runs": count, "raw": flag, **_DECODING},
        required=("model", "inputs"),
        aliases={"input": "inputs"},
        measures=True,
    ),
    _action(
        "verify",
        _verify,
        {"model": text, "inputs": texts, "command": text, **_GATES, **_LOCKED, **_DECODING},
        aliases={"input": "inputs"},
        check_arguments=_model_or_command,
        measures=True,
    ),
    _action(
        "bench",
        _bench,
        {"models": texts, "inputs": texts, **_DECODING, **_METHOD, **_LOCKED},
        required=("models",),
        aliases={"model": "models", "input": "inputs"},
        measures=True,
        plural="cells",
    ),
    _action(
        "eval",
        _eval,
        {"model": text, **_DECODING, **_SCORING, **_LOCKED},
        required=("model", "dataset"),
        measures=True,
        plural="cells",
    ),
    _action(
        "pipeline",
        lambda fleet, call, out: fleet.pipeline(**_options(call), out=out),
        {
            **dict.fromkeys(("model", "launch", "video", "camera"), text),
            "duration": _seconds,
            **_LOCKED,
            **_LOADING,
        },
        measures=True,
    ),
)
