"""Describes the commands and the Python API as plain data, for the release and for today's code alike."""

import dataclasses
import importlib
import inspect
import pkgutil
import re
import typing

import click

import npufleet
from npufleet.cli.app import deploy


def commands():
    context = click.Context(deploy)
    found = {name: deploy.get_command(context, name) for name in deploy.list_commands(context)}
    return {name: _command(command, context) for name, command in {"": deploy, **found}.items()}


def _command(command, context):
    options, arguments = {}, []
    for parameter in command.get_params(click.Context(command, context)):
        if isinstance(parameter, click.Argument):
            arguments.append({"repeats": parameter.nargs == -1, "required": parameter.required})
            continue
        traits = ["flag" if parameter.is_flag or parameter.count else "value"]
        traits += ["repeats"] * (parameter.multiple or parameter.count)
        traits += ["optional"] * (not parameter.required)
        traits += ["value-optional"] * parameter._flag_needs_value
        traits += [f"choice:{choice}" for choice in getattr(parameter.type, "choices", ())]
        options.update(dict.fromkeys([*parameter.opts, *parameter.secondary_opts], " ".join(traits)))
    return {"options": options, "arguments": arguments}


def signature(function):
    """The names that can be given by position, in order; all that can be given by name; those required."""
    parameters = [value for name, value in inspect.signature(function).parameters.items() if name != "self"]
    named = [value for value in parameters if value.kind in (value.POSITIONAL_OR_KEYWORD, value.KEYWORD_ONLY)]
    by_position = [value for value in parameters if value.kind <= value.VAR_POSITIONAL]
    return {
        "positional": ["*" if value.kind == value.VAR_POSITIONAL else value.name for value in by_position],
        "keywords": [value.name for value in named],
        "required": [value.name for value in named if value.default is value.empty],
    }


def result_classes():
    """Every kind of result, by its class's name."""
    for module in pkgutil.walk_packages(importlib.import_module("npufleet.results").__path__):
        importlib.import_module(f"npufleet.results.{module.name}")
    classes = [npufleet.Result]
    for parent in classes:
        classes += parent.__subclasses__()
    return {kind.__name__: kind for kind in classes}


def result_class(method):
    """The class of the results in the Run that a method of Fleet returns, if it returns one."""
    match = re.search(r"Run\[(?:\w+\.)*(\w+)\]", str(inspect.signature(method).return_annotation))
    return match and result_classes()[match[1]]


def attributes(kind):
    """The dotted path of each field and property of a record, and of the records inside it."""
    if not dataclasses.is_dataclass(kind):
        return sorted({path for inner in typing.get_args(kind) for path in attributes(inner)})
    hints = typing.get_type_hints(kind)
    paths = [name for name, _ in inspect.getmembers(kind, lambda member: isinstance(member, property))]
    for field in dataclasses.fields(kind):
        paths += [field.name, *(f"{field.name}.{path}" for path in attributes(hints[field.name]))]
    return sorted(path for path in paths if not path.startswith("_"))
