"""The command group. A command's module loads only when it runs, so that `--help` is quick."""

from __future__ import annotations

import contextlib
import gc
import itertools
import os
import sys
from collections.abc import Sequence

import click

from npufleet.cli.commands import find_command
from npufleet.cli.signals import interrupt_on_signals, outlive_terminal
from npufleet.commands import COMMANDS, SECTIONS
from npufleet.errors import DeployError, UsageError, suggestion
from npufleet.version import __version__
from npufleet_agent.telemetry import turn_off_telemetry

_HELP = ("-h", "--help")
_ORDER = "Options follow the command: deploy run --board imx8mp-01 model.tflite photo.jpg"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as fault:
            raise UsageError(f"'{fault.option_name}' cannot come before the command", _ORDER) from None

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            hint = suggestion(cmd_name, COMMANDS) or "`deploy --help` lists them."
            raise UsageError(f"'{cmd_name}' is not a command", hint)
        command = find_command(cmd_name)
        if ctx.resilient_parsing:
            # In shell completion a text parameter would offer nothing, not even file names.
            for parameter in command.params:
                parameter.type = click.Path() if parameter.type is click.STRING else parameter.type
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, section in SECTIONS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:<12}", entry.summary) for name, entry in section.items()])


@click.group(
    "deploy",
    cls=_Commands,
    context_settings={"help_option_names": _HELP, "max_content_width": 110},
    epilog=_ORDER,
)
@click.version_option(__version__, prog_name="deploy")
def deploy() -> None:
    """Run TFLite and ONNX models on a fleet of i.MX and Genio boards."""


def program() -> int:
    """`main`, for a process that does nothing else. Collecting garbage would only slow its start and end."""
    gc.set_threshold(100_000)
    # A service manager may start us with a stream closed.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: SIM115
    outlive_terminal()
    turn_off_telemetry()
    interrupt_on_signals()
    try:
        return main()
    finally:
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    """Every exit passes here, so that `--json` always gets one document and nobody gets a traceback."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    command = next((word for word in words[:1] if word in COMMANDS), None)
    options = set(itertools.takewhile(lambda word: word != "--", words))
    try:
        if command and "--json" in options and not options.isdisjoint(_HELP):
            return _help_beside_a_document(command)
        code = deploy.main(words or ["--help"], "deploy", standalone_mode=False)
        return code if isinstance(code, int) else 0
    except click.ClickException as fault:
        context = getattr(fault, "ctx", None)
        usage = f"See `{context.command_path if context else 'deploy'} --help`."
        error: DeployError = UsageError(fault.format_message(), usage)
    except (click.Abort, KeyboardInterrupt):
        error = DeployError("interrupted")
        error.exit_code = 130
    except DeployError as fault:
        error = fault
    except OSError as fault:
        where = fault.filename or "the output"
        error = DeployError(
            f"{where}: {fault.strerror or fault}", "This is on this computer, not on a board."
        )
    except Exception as fault:
        if os.environ.get("DEPLOY_DEBUG"):
            raise
        error = DeployError(
            f"deploy met {type(fault).__name__}: {fault}",
            "Please report this as a bug, with the traceback that DEPLOY_DEBUG=1 gives.",
        )
    from npufleet.cli.terminal import show_failure

    with contextlib.suppress(OSError):
        show_failure(command, error, as_json="--json" in options)
    return error.exit_code


def _help_beside_a_document(command: str) -> int:
    from npufleet.cli.terminal import show_json
    from npufleet.results.document import Run

    with contextlib.redirect_stdout(sys.stderr):
        deploy.main([command, "--help"], "deploy", standalone_mode=False)
    show_json(Run(command=command))
    return 0
