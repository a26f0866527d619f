"""`-q`, `-v` and `--open`: how much the running command shows, and where."""

from __future__ import annotations

from dataclasses import dataclass

import click


@dataclass
class Display:
    quiet: bool = False
    verbose: bool = False
    open_report: bool = False


def display() -> Display:
    """The choices of the running command. click keeps them, for its main thread alone."""
    context = click.get_current_context(silent=True)
    return context.ensure_object(Display) if context else Display()


def quiet_option() -> click.Option:
    return _switch(["-q", "--quiet", "quiet"], "Show only errors, warnings and the summary.")


def verbose_option() -> click.Option:
    return _switch(["-v", "--verbose", "verbose"], "Show every board, step and column.")


def open_option() -> click.Option:
    return _switch(["--open", "open_report"], "Open the report in a browser.")


def _switch(names: list[str], help: str) -> click.Option:
    def keep(context: click.Context, parameter: click.Parameter, value: bool) -> None:
        setattr(context.ensure_object(Display), names[-1], value)

    return click.Option(names, is_flag=True, expose_value=False, callback=keep, help=help)
