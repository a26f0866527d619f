"""Turns declared options into click's parameters, and click's values back into an OptionSet."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any, TypeVar

import click

from npufleet.cli.completion import complete_boards
from npufleet.cli.display import open_option, quiet_option, verbose_option
from npufleet.errors import UsageError
from npufleet.operations.options import Option, OptionSet

Options = TypeVar("Options", bound=OptionSet)

# Stands for a flag that was given with no value. No argument can hold this character.
_BARE = "\0"


def json_option() -> click.Option:
    return click.Option(
        ["--json", "as_json"], is_flag=True, help="Print one JSON document, and nothing else."
    )


def output_options(has_own_verbose: bool = False) -> list[click.Parameter]:
    help = "The run's folder. An earlier run is never overwritten."
    tag = click.Option(
        ["--tag", "run_tags"],
        metavar="KEY=VALUE",
        multiple=True,
        callback=_tags,
        help="Store this with the run, as commit=3f2a1c.",
    )
    shown = [open_option(), quiet_option(), *([] if has_own_verbose else [verbose_option()])]
    return [json_option(), click.Option(["--out"], metavar="DIR", help=help), tag, *shown]


def _tags(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    tags: dict[str, str] = {}
    for pair in () if context.resilient_parsing else pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not (key and value):
            tasks = " To choose tasks, use --tags." if context.info_name == "play" else ""
            raise UsageError(f"--tag is {pair!r}", f"Write KEY=VALUE, such as build=412.{tasks}")
        if tags.setdefault(key, value) != value:
            raise UsageError(f"--tag gives {key!r} two values", "Give each key once.")
    return tags


def parameters(
    kind: type[OptionSet], prefix: str = "", without: Collection[str] = ()
) -> list[click.Parameter]:
    """Derive the parameters. `prefix` keeps their names apart from those of a command's other options."""
    return [_parameter(option, prefix) for option in kind.offered("cli") if option.name not in without]


def take(kind: type[Options], values: dict[str, Any], prefix: str = "") -> Options:
    """Build an OptionSet from the values of its `parameters`, which are removed from `values`."""
    offered = list(kind.offered("cli"))
    given = {option.name: values.pop(prefix + option.name, None) for option in offered}
    spellings = {option.key: option.key.upper() if option.positional else option.flag for option in offered}
    keys = [option.key for option in offered if given[option.name] not in (None, option.default)]
    kind.relate(keys, spellings.__getitem__)
    return kind.from_offered(given)


def _parameter(option: Option[Any], prefix: str) -> click.Parameter:
    shared: dict[str, Any] = {"callback": functools.partial(_parsed, option), "metavar": option.metavar}
    name = prefix + option.name
    if option.positional:
        if option.repeats and not option.metavar:
            word = option.key.removesuffix("s").upper()
            shared["metavar"] = f"{word}..." if option.required else f"[{word}]..."
        return click.Argument([name], nargs=-1 if option.repeats else 1, required=option.required, **shared)
    flags = [*option.flags] or [option.flag]
    if option.kind == "counter":
        shared["count"] = True
    elif option.kind == "switch":
        # One that may be on without being asked for needs a way to turn it off.
        flags = flags if option.default is False else [f"{option.flag}/--no-{option.flag[2:]}"]
        shared |= {"is_flag": True, "default": option.default}
    else:
        shared |= {
            "multiple": option.repeats,
            "metavar": option.metavar or "|".join(option.choices) or "VALUE",
        }
        shared |= {} if option.bare is None else {"is_flag": False, "flag_value": _BARE}
        if option.choices:
            shared["type"] = click.Choice(option.choices, case_sensitive=False)
        elif option.flag == "--board":
            shared["shell_complete"] = complete_boards
    return click.Option([*flags, name], help=option.help, **shared)


def _parsed(option: Option[Any], context: click.Context, parameter: click.Parameter, value: Any) -> Any:
    if value in (None, ()) or context.resilient_parsing:
        return value or None
    return option.parse(
        option.bare if value == _BARE else value, option.key if option.positional else option.flag
    )
