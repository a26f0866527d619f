"""Options that mean the same in every command. Each decorator gathers its own into one parameter."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from npufleet.cli.completion import complete_boards
from npufleet.cli.invocation import Invocation
from npufleet.errors import UsageError
from npufleet.text.durations import parse_duration

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

# In older clicks the class takes no type argument.
if TYPE_CHECKING:
    _FloatType = click.ParamType[float]
else:
    _FloatType = click.ParamType


class Duration(_FloatType):
    """`30ms`, `2s` or `5m`; a bare number is in `unit`, and so is the value."""

    name = "duration"

    def __init__(self, unit: str) -> None:
        self._unit = unit

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            return parse_duration(value, self._unit)
        except UsageError as fault:
            self.fail(f"{fault.message}. {fault.hint}", param, ctx)


json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON document, and nothing else."
)
lock_timeout_option = click.option(
    "--lock-timeout",
    "lock_timeout_s",
    type=Duration("s"),
    help="How long to wait while someone else measures on a board (10m).",
)
_OUT = click.option("--out", metavar="DIR", help="The run's folder. An earlier run is never overwritten.")
_FLEET = [
    click.option("-i", "--inventory", multiple=True, metavar="PATH", help="An inventory file or folder."),
    click.option(
        "-b",
        "--board",
        multiple=True,
        metavar="PATTERN",
        shell_complete=complete_boards,
        help="Names, groups, patterns or user@host.",
    ),
    click.option("--become", is_flag=True, help="Run the agent under sudo."),
    click.option("-k", "--ask-pass", is_flag=True, help="Ask for the SSH password."),
    click.option("-K", "--ask-become-pass", is_flag=True, help="Ask for sudo's password."),
    click.option(
        "-f", "--forks", type=click.IntRange(1), default=32, metavar="N", help="Boards at once (32)."
    ),
]
_GATES: dict[str, Decorator] = {
    "require": click.option(
        "--require", type=click.Choice(["delegated", "proven"]), help="The least NPU verdict that passes."
    ),
    "min_delegated": click.option(
        "--min-delegated", metavar="SHARE", help="The least share of ops on the accelerator: 0.9 or 90%."
    ),
    "max_latency_ms": click.option(
        "--max-latency", "max_latency_ms", type=Duration("ms"), help="The slowest median inference, as 30ms."
    ),
    "min_speedup": click.option(
        "--min-speedup", type=float, metavar="RATIO", help="The least speed-up over the board's CPU."
    ),
}
_MODEL = {
    "backend": click.option(
        "--backend", metavar="NAME", help="auto (the default), npu, gpu, cpu or a backend's name."
    ),
    "threads": click.option(
        "--threads", type=click.IntRange(1, 1024), metavar="N", help="CPU threads (all cores)."
    ),
    "source": click.option("--source", metavar="FILE", help="The original of a compiled or converted model."),
    "labels": click.option("--labels", metavar="FILE", help="Class names: text, JSON or a dataset's YAML."),
    "conf": click.option("--conf", type=float, metavar="SCORE", help="The lowest score to report."),
    "iou": click.option("--iou", type=float, metavar="RATIO", help="The overlap above which boxes merge."),
    "force": click.option("--force", is_flag=True, help="Go on although a check finds an error."),
    "timeout_s": click.option(
        "--timeout",
        "timeout_s",
        type=Duration("s"),
        help="The deadline for loading, and for each inference (10m).",
    ),
}


def output_options(command: Command) -> Command:
    """For a command that needs no board. It gets `call`, an Invocation."""
    return _with_invocation(command, [json_option, _OUT], must_be_told=False)


def fleet_options(must_be_told: bool = False) -> Decorator:
    """The command gets `call`, an Invocation. One that changes boards must be told which."""
    return lambda command: _with_invocation(command, [*_FLEET, json_option, _OUT], must_be_told)


def gate_options(command: Command) -> Command:
    """The command gets `gates`, the GateOptions."""

    @functools.wraps(command)
    def gathering(**values: Any) -> Any:
        return command(gates={name: values.pop(name) for name in _GATES}, **values)

    return _decorated(gathering, list(_GATES.values()))


def model_options(*without: str) -> Decorator:
    """The command gets `options`, the ModelOptions but for those named."""
    from npufleet.models.description.settings import OVERRIDES

    names = [name for name in _MODEL if name not in without]
    flags: list[Decorator] = [_MODEL[name] for name in names]
    for override in OVERRIDES:
        flag = "--" + override.name.replace("_", "-")
        if override.type is bool:
            flags.append(click.option(f"{flag}/--no-{flag[2:]}", default=None, help=override.help))
        else:
            flags.append(
                click.option(flag, metavar="|".join(override.choices) or "VALUE", help=override.help)
            )

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathering(**values: Any) -> Any:
            layout = {override.name: values.pop(override.name) for override in OVERRIDES}
            options = {name: values.pop(name) for name in names}
            options["layout"] = {key: value for key, value in layout.items() if value is not None}
            return command(options=options, **values)

        return _decorated(gathering, flags)

    return decorate


def _with_invocation(command: Command, flags: list[Decorator], must_be_told: bool) -> Command:
    @functools.wraps(command)
    def gathering(**values: Any) -> Any:
        shared = [field.name for field in dataclasses.fields(Invocation) if field.name in values]
        call = Invocation(**{name: values.pop(name) for name in shared})
        if must_be_told and not call.board:
            name = click.get_current_context().command.name
            raise UsageError(f"`{name}` must be told which boards", "Add --board NAME, or --board all.")
        return command(call=call, **values)

    return _decorated(gathering, flags)


def _decorated(command: Command, flags: list[Decorator]) -> Command:
    for flag in reversed(flags):
        command = flag(command)
    return command
